"""Watching a trainer carry out one order."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from initlab_worker.messages import (
    OUT_OF_MEMORY,
    EpochDone,
    Failed,
    Order,
    Outcome,
    Progress,
    Stop,
    Stopped,
    Threads,
)
from initlab_worker.supervisor import capacity
from initlab_worker.supervisor.processes import START_SECONDS, Slot, TrainerGone
from initlab_worker.supervisor.slots import Slots

_POLL_SECONDS = 0.05
_STOP_SECONDS = 1
_STUCK_SECONDS = 1800


class Supervision:
    """Another thread may set `interrupt` to end it, and read `progress` and `stuck`."""

    def __init__(self, slots: Slots, slot: Slot, stall_seconds: float) -> None:
        self._slots = slots
        self._slot = slot
        self._stall_seconds = stall_seconds
        self._watched_at = time.monotonic()
        self.interrupt = threading.Event()
        self.progress: float | None = None
        self.had_neighbours = False
        """Whether other jobs shared its process, so that a crash has no known cause."""

    @property
    def stuck(self) -> bool:
        """Whether its own thread hangs, as one does on a network disk that has gone away."""
        return time.monotonic() - self._watched_at > _STUCK_SECONDS

    def run(self, order: Order, on_epoch: Callable[[EpochDone], None]) -> Outcome:
        """The slot is free for another order afterwards, or else its process is dead."""
        process, kills = self._slot.process, capacity.memory_kills()
        try:
            outcome = self._await_start() or self._follow(order, on_epoch)
        except TrainerGone as error:
            if process.killed_externally and capacity.memory_kills() > kills:
                return OUT_OF_MEMORY
            return Stopped() if process.killed else Failed("crash", str(error))
        except TimeoutError:
            outcome = Failed("crash", f"It made no progress for {self._stall_seconds:g} s.")
        except BaseException:
            self._stop()
            raise
        match outcome:
            case Failed("crash"):
                process.kill()  # Its state is unknown, and a CUDA error never clears.
            case Failed("memory") if not self._slots.neighbours(self._slot):
                process.kill()  # It would keep what it has taken.
        return outcome

    def _watching(self) -> bool:
        self._watched_at = time.monotonic()
        self.had_neighbours |= self._slots.neighbours(self._slot) > 0
        return not self.interrupt.is_set()

    def _await_start(self) -> Stopped | Failed | None:
        deadline = time.monotonic() + START_SECONDS
        while self._slot.hello is None:
            if not self._watching():
                return Stopped()
            if time.monotonic() > deadline:
                return Failed("crash", "The trainer process hangs at start.")
            self._slot.receive(_POLL_SECONDS)
        if self._slot.hello != self._slots.hello:
            # It would store results under versions that did not produce them.
            return Failed("crash", "The worker's software or device has changed. Restart it.")
        return None

    def _follow(self, order: Order, on_epoch: Callable[[EpochDone], None]) -> Outcome:
        self._slot.send(order)
        threads, heard = order.threads, time.monotonic()
        while self._watching():
            if threads != (threads := self._slots.threads()):
                self._slot.send(Threads(threads))
            match self._slot.receive(_POLL_SECONDS):
                case None if time.monotonic() - heard > self._stall_seconds:
                    raise TimeoutError
                case None:
                    continue
                case Progress(share):
                    self.progress = self.progress if share is None else min(share, 1)
                case EpochDone() as epoch:
                    on_epoch(epoch)
                case outcome:
                    return outcome
            heard = time.monotonic()
        self._stop()
        return Stopped()

    def _stop(self) -> None:
        """Ask first, which keeps the process warm and spares its other jobs."""
        # On a GPU the answer can wait behind a neighbour that compiles.
        patience = self._stall_seconds if self._slots.neighbours(self._slot) else _STOP_SECONDS
        deadline = time.monotonic() + patience
        with suppress(TrainerGone, TimeoutError):
            self._slot.send(Stop())
            while time.monotonic() < deadline:
                if isinstance(self._slot.receive(_POLL_SECONDS), Outcome):
                    return
        self._slot.process.kill()
