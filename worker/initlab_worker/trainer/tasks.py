"""Inside a trainer process: carrying out one slot's orders, and reporting on them."""

import logging
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection

from initlab_shared.datasets import provide
from initlab_shared.datasets.images import Images
from initlab_shared.errors import InitlabError, Unavailable
from initlab_shared.settings import Settings
from initlab_shared.specs.datasets import DatasetName
from initlab_worker.environment import release_free_memory
from initlab_worker.messages import (
    OUT_OF_MEMORY,
    Analyse,
    Analysed,
    EpochDone,
    Failed,
    Order,
    Outcome,
    Progress,
    Stop,
    Stopped,
    Threads,
    Train,
    Trained,
)
from initlab_worker.training.trainer import DamagedCheckpoint, Trainer

log = logging.getLogger(__name__)

_REPORT_SECONDS = 0.1
_thread = threading.local()


class _Stop(BaseException):
    """Not an Exception, so that no library or plug-in on the way out swallows it."""


class _NoData(Exception):
    pass


def load_dataset(name: DatasetName, settings: Settings) -> Images:
    """Load for the desk of this thread, which shows signs of life while the data downloads."""
    logged = 0

    def progress(done: int, total: int | None) -> None:
        nonlocal logged
        _thread.desk.report(None)
        if done - logged >= 10_000_000:
            logged = done
            log.info("CIFAR-10: %d of %s MB", done // 10**6, total // 10**6 if total else "?")

    try:
        return provide.load(name, settings, progress)
    except Unavailable as error:
        raise _NoData(str(error)) from error


class Desk:
    def __init__(self, pipe: Connection, trainer: Trainer, settings: Settings) -> None:
        self._pipe = pipe
        self._trainer = trainer
        self._settings = settings
        self._threads = 1
        self._reported = 0.0

    def serve(self) -> None:
        _thread.desk = self
        with suppress(EOFError, ConnectionError):
            while True:
                # Anything else was meant for an order that ended before it arrived.
                if isinstance(order := self._pipe.recv(), Order):
                    self._pipe.send(self._carry_out(order))
                del order
                release_free_memory()

    def report(self, share: float | None) -> int:
        """Show progress and take in what the supervisor has said. Returns the threads to use."""
        if time.monotonic() - self._reported >= _REPORT_SECONDS:
            self._send(Progress(share))
            self._reported = time.monotonic()
            while self._pipe.poll():
                match self._pipe.recv():
                    case Threads(count):
                        self._threads = count
                    case Stop():
                        raise _Stop
        return self._threads

    def _send(self, message: Progress | EpochDone) -> None:
        try:
            self._pipe.send(message)
        except ConnectionError:  # The supervisor is gone, which is no crash of this job.
            raise _Stop from None

    def _carry_out(self, order: Order) -> Outcome:
        self._threads, self._reported = order.threads, 0
        try:
            return self._analyse(order) if isinstance(order, Analyse) else self._resume(order)
        except _Stop:
            return Stopped()
        except _NoData as error:
            return Failed("no_data", str(error))
        except InitlabError as error:
            return Failed("refused", str(error))
        except MemoryError:
            return OUT_OF_MEMORY
        except BaseException as error:  # A plug-in may even call sys.exit().
            log.exception("job=%d crashed", order.job_id)
            return Failed("crash", f"{type(error).__name__}: {error}")

    def _resume(self, order: Train) -> Trained:
        try:
            return self._train(order, order.checkpoint)
        except DamagedCheckpoint:
            log.warning("job=%d starts again: its checkpoint is damaged", order.job_id)
        return self._train(order, None)

    def _train(self, order: Train, checkpoint: bytes | None) -> Trained:
        epochs = order.spec.recipe.epochs
        done: int | None = None

        def tick(step: int, steps: int) -> int:
            return self.report(None if done is None else (done + step / max(steps, 1)) / epochs)

        with self._trainer.start(
            order.spec,
            checkpoint=checkpoint,
            quantiles=order.quantiles,
            threads=self._threads,
            queued_alike=order.queued_alike,
        ) as run:
            saved = time.monotonic()
            for result in run.epochs(tick):
                layers = run.layers if done is None else None
                done, state = result.metrics.epoch, None
                due = time.monotonic() - saved >= self._settings.checkpoint_seconds
                if due and 0 < done < epochs and not result.diverged:
                    state, saved = run.checkpoint(), time.monotonic()
                self._send(EpochDone(result, run.provenance, layers, state))
                if result.diverged:
                    return Trained(diverged=True, weights=None)
            keep = self._settings.weights_days and self._settings.weights_gigabytes
            return Trained(diverged=False, weights=run.weights() if keep else None)

    def _analyse(self, order: Analyse) -> Analysed:
        # SciPy and the Hub's client would add half a second to every trainer's start.
        from initlab_worker.trainer import weight_sources
        from initlab_worker.training.analysis import analyse

        def downloading() -> None:
            self.report(None)

        path = order.path
        if order.spec.source.hub is not None:
            path = weight_sources.fetch(order.spec.source, downloading)
        return Analysed(analyse(order.spec, path, lambda done, of: self.report(done / max(of, 1))))
