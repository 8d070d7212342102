"""Starts and kills trainer processes, and holds the supervisor's end of their pipes."""

import math
import os
import signal
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection

from initlab_shared.settings import Settings
from initlab_worker.environment import trainer_environment
from initlab_worker.messages import DeviceInfo, Report, Stop, Task, Threads

START_SECONDS = 600
"""Loading torch from a cluster's shared disk can take minutes."""


class TrainerGone(Exception):
    """The trainer process has ended. The message says how."""


class TrainerProcess:
    """A child that serves one slot on a CPU, and all the slots on a GPU."""

    def __init__(self, settings: Settings) -> None:
        caches = ("TORCHINDUCTOR_CACHE_DIR", "NUMBA_CACHE_DIR")
        cache = dict.fromkeys(caches, str(settings.home / "kernels"))
        # Plug-ins run in the child, so it does not inherit credentials.
        secret = {f"INITLAB_{key}" for key in ("DATABASE_URL", "BROKER_URL", "ARTIFACTS", "TOKEN")}
        inherited = {name: value for name, value in os.environ.items() if name not in secret}
        self._control, theirs = socket.socketpair()
        with theirs:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", "initlab_worker.trainer"],
                stdin=theirs.fileno(),
                env=cache | trainer_environment() | inherited,
                process_group=0,
            )
        self._lock = threading.Lock()
        self._stall_seconds = math.ceil(min(settings.stall_seconds, 2**31 - 1))
        self.killed = False
        """Whether the supervisor killed it. If so, its other jobs did not crash."""

    @property
    def alive(self) -> bool:
        return self._child.poll() is None

    @property
    def killed_externally(self) -> bool:
        """Whether someone else ended it with SIGKILL."""
        return self._child.poll() == -signal.SIGKILL and not self.killed

    def open_pipe(self) -> Connection:
        ours, theirs = socket.socketpair()
        # A checkpoint is larger than the socket's buffer, so either end can block halfway.
        for option in (socket.SO_RCVTIMEO, socket.SO_SNDTIMEO):
            ours.setsockopt(socket.SOL_SOCKET, option, struct.pack("ll", self._stall_seconds, 0))
        # If the child is already dead, the first read from the pipe reports it.
        with theirs, self._lock, suppress(OSError):
            socket.send_fds(self._control, [b"\1"], [theirs.fileno()])
        return Connection(ours.detach())

    def kill(self) -> None:
        self.killed = self.killed or self.alive
        self.reap()

    def reap(self) -> str:
        """Kill its process group, and return a sentence on how it ended."""
        with self._lock:
            if self._control.fileno() >= 0:
                if not self.killed:  # Its pipes close just before its exit status is available.
                    with suppress(subprocess.TimeoutExpired):
                        self._child.wait(timeout=2)
                with suppress(ProcessLookupError):
                    os.killpg(self._child.pid, signal.SIGKILL)
                self._control.close()
        status = self._child.wait()
        if status >= 0:
            return f"The trainer process exited with status {status}."
        return f"The trainer process died of signal {-status} ({signal.strsignal(-status)})."


class Slot:
    """A pipe to a trainer process, for one job at a time.

    `send` and `receive` raise `TrainerGone`, or `TimeoutError` if the process freezes mid-message.
    """

    def __init__(self, process: TrainerProcess) -> None:
        self.process = process
        self.device_info: DeviceInfo | None = None
        """Set once the process has started."""
        self._pipe = process.open_pipe()

    def send(self, message: Task | Threads | Stop) -> None:
        with self._pipe_errors():
            self._pipe.send(message)

    def receive(self, timeout: float) -> Report | None:
        with self._pipe_errors():
            message: DeviceInfo | Report | None = (
                self._pipe.recv() if self._pipe.poll(timeout) else None
            )
        if isinstance(message, DeviceInfo):
            self.device_info = message
            return None
        return message

    @contextmanager
    def _pipe_errors(self) -> Iterator[None]:
        try:
            yield
        except BlockingIOError:
            raise TimeoutError from None
        except (EOFError, OSError):
            raise TrainerGone(self.process.reap()) from None
