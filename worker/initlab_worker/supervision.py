"""Watching a trainer carry out one order."""

import threading
import time
from collections.abc import Callable

from initlab_worker.messages import (
    EpochDone,
    Failed,
    Order,
    Outcome,
    Progress,
    Stop,
    Stopped,
    Threads,
)
from initlab_worker.slots import Slots
from initlab_worker.trainers import Slot, TrainerGone

_POLL_SECONDS = 0.05
_STOP_SECONDS = 1
_SHARED_STOP_SECONDS = 30


class Supervision:
    """Another thread may set `interrupt` to end it, and read `progress`."""

    def __init__(self, slots: Slots, slot: Slot, stall_seconds: float) -> None:
        self._slots = slots
        self._slot = slot
        self._stall_seconds = stall_seconds
        self.interrupt = threading.Event()
        self.progress: float | None = None
        self.had_neighbours = False
        """Whether its process died under several jobs, so that the one to blame is unknown."""

    def run(self, order: Order, on_epoch: Callable[[EpochDone], None]) -> Outcome:
        """The slot is free for another order afterwards, or else its process is dead."""
        try:
            outcome = self._follow(order, on_epoch)
        except TrainerGone as error:
            return Stopped() if self._slot.process.killed else Failed("crash", str(error))
        except BaseException:
            self._stop()
            raise
        if isinstance(outcome, Failed) and outcome.cause == "crash":
            self._slot.process.kill()  # Its state is unknown, and a CUDA error never clears.
        return outcome

    def _follow(self, order: Order, on_epoch: Callable[[EpochDone], None]) -> Outcome:
        threads, sent, heard = order.threads, False, time.monotonic()
        while not self.interrupt.is_set():
            self.had_neighbours = self._slots.neighbours(self._slot) > 0
            if not sent and self._slot.hello:
                self._slot.send(order)
                sent = True
            if sent and threads != (threads := self._slots.threads()):
                self._slot.send(Threads(threads))
            match self._slot.receive(_POLL_SECONDS):
                case None if time.monotonic() - heard > self._stall_seconds:
                    self._slot.process.kill()
                    self.had_neighbours = False
                    return Failed("crash", f"It made no progress for {self._stall_seconds:g} s.")
                case None:
                    continue
                case Progress(share):
                    self.progress = self.progress if share is None else min(share, 1)
                case EpochDone() as epoch:
                    on_epoch(epoch)
                case outcome:
                    return outcome
            heard = time.monotonic()
        if sent:
            self._stop()
        return Stopped()

    def _stop(self) -> None:
        """Ask first, which keeps the process warm and spares its other jobs."""
        patience = _SHARED_STOP_SECONDS if self._slots.neighbours(self._slot) else _STOP_SECONDS
        deadline = time.monotonic() + patience
        try:
            self._slot.send(Stop())
            while time.monotonic() < deadline:
                if isinstance(self._slot.receive(_POLL_SECONDS), Outcome):
                    return
        except TrainerGone:
            return
        self._slot.process.kill()
