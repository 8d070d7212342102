"""The supervisor's end of the trainer processes."""

import os
import signal
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from initlab_shared.settings import Settings
from initlab_worker.environment import trainer_environment
from initlab_worker.messages import Hello, Order, Report, Stop, Threads


class TrainerGone(Exception):
    """The trainer process has ended. The message says how."""


class TrainerProcess:
    """A child that serves one slot on a CPU, and all the slots on a GPU."""

    def __init__(self, settings: Settings) -> None:
        cache = {"TORCHINDUCTOR_CACHE_DIR": str(settings.home / "kernels")}
        # Plug-ins run in the child, and have no business with the services' passwords.
        secret = (
            "INITLAB_DATABASE_URL",
            "INITLAB_BROKER_URL",
            "INITLAB_ARTIFACTS",
            "INITLAB_TOKEN",
        )
        inherited = {name: value for name, value in os.environ.items() if name not in secret}
        self._control, theirs = socket.socketpair()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-m", "initlab_worker.trainer_main"],
                stdin=theirs,
                env=cache | trainer_environment() | inherited,
                process_group=0,
            )
        self._lock = threading.Lock()
        self.killed = False
        """Whether the supervisor ended it, so that its other jobs are not to blame."""

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    def open_pipe(self) -> Connection:
        ours, theirs = Pipe()
        # A child that has died already shows as the end of the pipe.
        with theirs, self._lock, suppress(OSError):
            socket.send_fds(self._control, [b"\1"], [theirs.fileno()])
        return ours

    def kill(self) -> None:
        self.killed = self.killed or self.alive
        self.reap()

    def reap(self) -> str:
        """Make sure that nothing is left of it, and say how it ended."""
        with self._lock:
            if self._control.fileno() >= 0:
                if not self.killed:  # Its pipes close a moment before its own status is known.
                    with suppress(subprocess.TimeoutExpired):
                        self._child.wait(timeout=2)
                with suppress(ProcessLookupError):
                    os.killpg(self._child.pid, signal.SIGKILL)
                self._control.close()
        status = self._child.wait()
        if status >= 0:
            return f"The trainer process exited with status {status}."
        hint = " The node may be out of memory." if status == -signal.SIGKILL else ""
        return f"The trainer process died of signal {-status} ({signal.strsignal(-status)}).{hint}"


class Slot:
    """A pipe to a trainer process, for one job at a time."""

    def __init__(self, process: TrainerProcess) -> None:
        self.process = process
        self.hello: Hello | None = None
        self._pipe = process.open_pipe()

    def ready(self, timeout: float) -> bool:
        """Whether the process has started. Raises `TrainerGone`."""
        if self.hello is None:
            self.receive(timeout)
        return self.hello is not None

    def send(self, message: Order | Threads | Stop) -> None:
        try:
            self._pipe.send(message)
        except OSError:
            raise TrainerGone(self.process.reap()) from None

    def receive(self, timeout: float) -> Report | None:
        try:
            message: Hello | Report | None = self._pipe.recv() if self._pipe.poll(timeout) else None
        except (EOFError, OSError):
            raise TrainerGone(self.process.reap()) from None
        if isinstance(message, Hello):
            self.hello = message
            return None
        return message
