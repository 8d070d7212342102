"""A trainer process: it keeps data and kernels warm, and carries out orders from its pipes."""

import gc
import os
import signal
import sys
import threading
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle

from initlab_shared.errors import Unavailable
from initlab_shared.logs import configure_logging
from initlab_shared.settings import Settings
from initlab_shared.versions import NUMERICS
from initlab_worker.messages import Hello


def main() -> None:
    """Each slot's pipe arrives on standard input. The process ends when the supervisor does."""
    # systemd and Slurm signal every process of a service. Ending by that would look like a crash.
    signal.signal(signal.SIGTERM, lambda *_: None)
    configure_logging("trainer")
    # Collecting garbage takes a quarter of these imports' time, and finds next to none.
    gc.disable()
    from initlab_worker.trainer.tasks import Desk, load_dataset
    from initlab_worker.training import hardware, plugins
    from initlab_worker.training.trainer import Trainer

    gc.freeze()
    gc.enable()
    settings = Settings()
    found = hardware.detect(settings.device)
    hello = Hello(
        found.device,
        found.name,
        found.native_bf16,
        found.memory_bytes,
        found.torch_version,
        NUMERICS,
        plugins.discover(),
    )
    trainer = Trainer(found.device, lambda name: load_dataset(name, settings))
    supervisor = Connection(os.dup(sys.stdin.fileno()))
    try:
        while True:
            pipe = Connection(recv_handle(supervisor))
            pipe.send(hello)
            threading.Thread(target=Desk(pipe, trainer, settings).serve, daemon=True).start()
    finally:
        # The whole group: compilers run as our children.
        os.killpg(0, signal.SIGKILL)


if __name__ == "__main__":
    try:
        main()
    except Unavailable as error:
        sys.exit(str(error))
