"""How an attempt ended decides what becomes of the job, and who is to blame."""

import logging

from initlab_shared.logs import redact
from initlab_shared.store.db.database import Database
from initlab_shared.store.jobs import queue, transitions
from initlab_worker.messages import Analysed, Failed, Outcome, Trained
from initlab_worker.supervisor.attempt import Attempt
from initlab_worker.supervisor.health import Health
from initlab_worker.supervisor.slots import Slots

log = logging.getLogger(__name__)


class Judge:
    def __init__(self, worker_id: str, database: Database, slots: Slots, health: Health) -> None:
        self._worker_id = worker_id
        self._database = database
        self._slots = slots
        self._health = health
        self.suspects: set[int] = set()
        """Jobs that run alone from now on, so that a crash has one cause and one victim."""

    def settle(self, attempt: Attempt, outcome: Outcome, running: int, shared: bool) -> str:
        """Store the outcome, and describe it for the log.

        `running` counts the worker's jobs, this one included; `shared` is whether its process had
        others.
        """
        match outcome:
            case Trained():
                attempt.store_end(outcome)
                return "diverged" if outcome.diverged else "succeeded"
            case Analysed(result):
                attempt.write(transitions.finish_analysis, result)
                return "succeeded"
            case Failed() if not self._excused(attempt, outcome, running, shared):
                again = outcome.cause in ("crash", "memory")
                charge = transitions.crash if again else transitions.fail
                attempt.write(charge, redact(outcome.message))
                return f"{'crashed' if again else 'failed'}: {outcome.message}"
        attempt.write(transitions.hand_back)
        return "was handed back" + (f": {outcome.message}" if isinstance(outcome, Failed) else "")

    def _excused(self, attempt: Attempt, failed: Failed, running: int, shared: bool) -> bool:
        held = attempt.held
        match failed.cause:
            case "memory" if running > 1:
                self._slots.count = min(self._slots.count, running - 1)
                log.warning("job=%d ran out of memory: %d slots", held.job_id, self._slots.count)
                return True
            case "memory":
                # It does not fit by itself, so the number of slots was not the trouble.
                self._slots.count = self._slots.most
                self.suspects.add(held.job_id)
            case "refused":
                return not self._health.sees_store()
            case "no_data":
                with self._database.read() as db:
                    others = queue.others_can_run(db, held.job_id, self._worker_id)
                return self._health.sets_aside(held.spec["dataset"]["name"], failed.message, others)
            case "crash" if shared:
                self.suspects.add(held.job_id)
                return True
        return not self._health.trainer_works()
