"""`Idempotency-Key`: a retried POST gets the first one's outcome, and does nothing again."""

from collections.abc import Callable

from sqlalchemy import Connection, delete, insert, select

from initlab_shared.errors import Invalid
from initlab_shared.store.db.dialects import Lock, advisory_lock, now
from initlab_shared.store.db.tables import idempotency_keys as keys
from initlab_shared.store.jobs.submissions import Receipt

KEPT_SECONDS = 7 * 86_400


def idempotent(
    db: Connection, owner: str, key: str | None, fingerprint: str, act: Callable[[], Receipt]
) -> Receipt:
    """Call `act` unless the key is known. Its receipt is stored in the same transaction."""
    if key is None:
        return act()
    advisory_lock(db, Lock.REQUESTS)
    earlier = db.execute(select(keys).where(keys.c.owner == owner, keys.c.key == key)).first()
    if earlier is None:
        receipt = act()
        row = {"owner": owner, "key": key, "fingerprint": fingerprint, "outcome": [*receipt]}
        db.execute(insert(keys), row)
        return receipt
    # Keys from before schema 0002 have an empty fingerprint.
    if earlier.fingerprint not in (fingerprint, ""):
        raise Invalid("This key was already used for a different request.", field="Idempotency-Key")
    return Receipt(*earlier.outcome)


def forget_old(db: Connection) -> None:
    db.execute(delete(keys).where(keys.c.created_at < now(-KEPT_SECONDS)))
