"""`Idempotency-Key`: a retried POST gets the first one's outcome, and does nothing again."""

from collections.abc import Callable
from typing import Any

from sqlalchemy import Connection, delete, insert, select

from initlab_shared.errors import Invalid
from initlab_shared.store.db.dialects import Lock, advisory_lock, now
from initlab_shared.store.db.tables import idempotency_keys as keys
from initlab_shared.store.jobs.identity import digest

KEPT_SECONDS = 7 * 86_400


def once(
    db: Connection, owner: str, key: str | None, request: object, act: Callable[[], Any]
) -> Any:
    """The outcome of `act`, which must be JSON, stored in the same transaction as its effects."""
    if key is None:
        return act()
    advisory_lock(db, Lock.REQUESTS)
    # A plug-in's options are not checked yet, and may hold what JSON cannot.
    fingerprint = digest(repr(request))
    earlier = db.execute(select(keys).where(keys.c.owner == owner, keys.c.key == key)).first()
    if earlier is None:
        outcome = act()
        db.execute(
            insert(keys).values(owner=owner, key=key, fingerprint=fingerprint, outcome=outcome)
        )
        return outcome
    if earlier.fingerprint != fingerprint:
        raise Invalid("This key was already used for a different request.", field="Idempotency-Key")
    return earlier.outcome


def forget_old(db: Connection) -> None:
    db.execute(delete(keys).where(keys.c.created_at < now(-KEPT_SECONDS)))
