"""Alembic's entry point. Run by the `alembic` command, it uses INITLAB_DATABASE_URL."""

from alembic import context
from sqlalchemy import Connection

from initlab_shared.settings import Settings
from initlab_shared.store.db.database import Database
from initlab_shared.store.db.tables import metadata


def _run(db: Connection) -> None:
    context.configure(connection=db, target_metadata=metadata)
    context.run_migrations()


if given := context.config.attributes.get("connection"):
    _run(given)
else:
    with Database(Settings()).write() as opened:
        _run(opened)
