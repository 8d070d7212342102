"""Whether a worker is fit to take jobs, so that a broken one does not fail the whole queue."""

import logging
import time

from initlab_shared.logs import redact
from initlab_shared.settings import Settings
from initlab_shared.specs.jobs import JobRequest
from initlab_shared.store.artifacts import Artifacts, StoreError
from initlab_shared.store.db.database import Database
from initlab_shared.store.jobs.transitions import storable
from initlab_worker.messages import Failed, Train
from initlab_worker.supervisor.slots import Slots
from initlab_worker.supervisor.supervision import Supervision

log = logging.getLogger(__name__)

_FAILURES_FOR_LACK_OF_DATA = 3
_TRIAL = {
    "network": "resnet20",
    "initializer": "he_normal",
    "recipe": {"epochs": 1},
    "dataset": {"name": "synthetic", "train_size": 10, "test_size": 10},
    "precision": "fp32",
}


class Health:
    def __init__(
        self, settings: Settings, database: Database, artifacts: Artifacts, slots: Slots
    ) -> None:
        self._settings = settings
        self._database = database
        self._artifacts = artifacts
        self._slots = slots
        self._faults: dict[str, str] = {}
        self._lacks: dict[str, tuple[str, float]] = {}
        self._failed_for_data = 0
        self._next_trial = 0.0

    @property
    def paused(self) -> str | None:
        return " ".join(self._faults.copy().values()) or None

    @property
    def lacks(self) -> dict[str, str]:
        """The datasets set aside for now."""
        lacks = self._lacks.copy().items()
        return {name: reason for name, (reason, until) in lacks if time.monotonic() < until}

    def check(self) -> None:
        """Check the store, and retest a trainer that was found broken. Call it periodically."""
        self.sees_store()
        if "trainer" in self._faults and time.monotonic() > self._next_trial:
            self.trainer_works()

    def sees_store(self) -> bool:
        try:
            with self._database.read() as db:
                self._artifacts.require_mark(db)
        except StoreError as error:
            return self._note("store", str(error))
        return self._note("store", None)

    def trainer_works(self) -> bool:
        """Train a tiny job that is known to be good. If it fails twice, the worker pauses."""
        order = Train(0, JobRequest.model_validate(_TRIAL).spec(), threads=1)
        for _ in range(2):
            with self._slots.take() as slot:
                supervision = Supervision(self._slots, slot, max(self._settings.stall_seconds, 60))
                outcome = supervision.run(order, lambda epoch: None)
            if not isinstance(outcome, Failed):
                return self._note("trainer", None)
            reason = outcome.message
        self._next_trial = self._time_to_retry()
        return self._note("trainer", f"Its trainer fails a known good job. {reason}")

    def sets_aside(self, dataset: str, reason: str, others_can_run: bool) -> bool:
        """Whether a job whose data cannot be had should wait.

        The first few fail, which tells their owners at once, unless another worker can run them.
        """
        if not others_can_run and self._failed_for_data < _FAILURES_FOR_LACK_OF_DATA:
            self._failed_for_data += 1
            return False
        log.error("Jobs on %s are left in the queue. %s", dataset, reason)
        self._lacks[dataset] = (storable(redact(reason)), self._time_to_retry())
        return True

    def _time_to_retry(self) -> float:
        return time.monotonic() + 2 * self._settings.lease_seconds

    def _note(self, part: str, fault: str | None) -> bool:
        """Returns whether the part works."""
        if fault:
            fault = storable(redact(fault))
            if self._faults.get(part) != fault:
                log.error("This worker takes no jobs. %s", fault)
            self._faults[part] = fault
        elif self._faults.pop(part, None):
            log.info("The %s works again", part)
        return not fault
