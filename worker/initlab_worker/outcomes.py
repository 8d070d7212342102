"""How an attempt ended decides what becomes of the job, and who is to blame."""

import logging

from initlab_shared.process import redact
from initlab_shared.store import queue, transitions
from initlab_shared.store.database import Database
from initlab_worker.attempt import Attempt
from initlab_worker.health import Health
from initlab_worker.messages import Analysed, Failed, Outcome, Stopped, Trained
from initlab_worker.slots import Slots

log = logging.getLogger(__name__)


class Judge:
    def __init__(self, worker_id: str, database: Database, slots: Slots, health: Health) -> None:
        self._worker_id = worker_id
        self._database = database
        self._slots = slots
        self._health = health
        self.suspects: set[int] = set()
        """Jobs whose shared process died. Each runs alone next, so a second crash has one cause."""

    def settle(self, attempt: Attempt, outcome: Outcome, running: int, shared: bool) -> str:
        """Store the outcome, and describe it for the log.

        `running` counts the worker's jobs, this one included; `shared` is whether its process had
        others.
        """
        if not isinstance(outcome, Stopped):
            self.suspects.discard(attempt.held.job_id)
        match outcome:
            case Trained():
                attempt.store_end(outcome)
                return "diverged" if outcome.diverged else "succeeded"
            case Analysed(result):
                attempt.write(transitions.finish_analysis, result)
                return "succeeded"
            case Failed() if not self._excused(attempt, outcome, running, shared):
                charge = transitions.crash if outcome.cause == "crash" else transitions.fail
                attempt.write(charge, redact(outcome.message))
                return f"{'crashed' if outcome.cause == 'crash' else 'failed'}: {outcome.message}"
        attempt.write(transitions.hand_back)
        return "was handed back"

    def _excused(self, attempt: Attempt, failed: Failed, running: int, shared: bool) -> bool:
        held = attempt.held
        match failed.cause:
            case "memory" if running > 1:
                self._slots.count = min(self._slots.count, running - 1)
                log.warning("job=%d ran out of memory: %d slots", held.job_id, self._slots.count)
                return True
            case "no_data":
                with self._database.read() as db:
                    others = queue.others_can_run(db, held.job_id, self._worker_id)
                return self._health.sets_aside(held.spec["dataset"]["name"], failed.message, others)
            case "crash" if shared:
                self.suspects.add(held.job_id)
                return True
            case "crash" | "memory":
                return not self._health.trainer_works()
        return False
