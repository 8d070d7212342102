"""`initlab worker`: a Celery worker whose one task runs the jobs that it can claim."""

import logging
import os
import signal
import threading

from celery import signals

from initlab_shared import broker
from initlab_shared.process import configure_logging, explained_exit
from initlab_shared.settings import Settings
from initlab_worker.worker import Worker


def main() -> None:
    configure_logging("worker")
    settings = Settings()
    worker = Worker(settings)
    app = broker.celery_app(settings, consumer=True)

    @app.task(name=broker.TASK)  # type: ignore[untyped-decorator]
    def work() -> None:
        worker.work()

    _stop_on_signal(worker)
    worker.start()
    app.Worker(
        hostname=worker.id,
        queues=[broker.CLASS_QUEUES[worker.slots.hello.device], worker.queue],
        # Prefork children may not have children of their own, and CUDA does not survive a fork.
        pool_cls="threads",
        concurrency=worker.slots.most,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
        quiet=True,
        redirect_stdouts=False,
    ).start()


def _stop_on_signal(worker: Worker) -> None:
    """Celery's own shutdown waits for its tasks, and then up to 16 s for a frozen broker.

    We need neither: jobs go back through the database, and messages may be lost.
    """
    asked = threading.Event()

    def stop() -> None:
        asked.wait()
        try:
            worker.stop()
            logging.shutdown()
        finally:
            os._exit(0)

    threading.Thread(target=stop, name="stop", daemon=True).start()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: asked.set())
    signals.worker_shutting_down.connect(lambda **_: asked.set(), weak=False)
    # With a receiver connected, Celery leaves our logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)


if __name__ == "__main__":
    with explained_exit():
        main()
