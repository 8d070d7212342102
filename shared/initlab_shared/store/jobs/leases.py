"""Requeueing jobs whose lease has expired. Every worker and API process does this."""

import logging
import threading
import time

from initlab_shared.process import repeat
from initlab_shared.store.db.database import OUTAGES, Database
from initlab_shared.store.jobs import transitions

log = logging.getLogger(__name__)


class LeaseWatch:
    """Requeues expired jobs, but only after one lease of uninterrupted contact with the database.

    After an outage every lease has run out, and healthy workers must get the time to renew theirs.
    """

    def __init__(self, database: Database, lease_seconds: float) -> None:
        self._database = database
        self._lease_seconds = lease_seconds
        self._contact_since = self._last_contact = float("-inf")

    def start(self, stop: threading.Event) -> None:
        repeat(self.check_leases, min(0.5, self._lease_seconds / 6), stop)

    def check_leases(self) -> None:
        try:
            # Contact must be a write: while SQLite is locked, workers can read but not renew.
            with self._database.write() as db:
                expired = transitions.requeue_expired(db) if self._note_contact() else []
        except OUTAGES:
            self._last_contact = float("-inf")
            raise
        for job_id in expired:
            log.warning("job=%d lost its worker: the lease expired", job_id)

    def _note_contact(self) -> bool:
        """Whether contact has now lasted a lease."""
        moment = time.monotonic()
        # A call that hung, or a pause of this process, may have hidden an outage.
        if moment - self._last_contact > self._lease_seconds / 2:
            self._contact_since = moment
        self._last_contact = moment
        return moment - self._contact_since >= self._lease_seconds
