"""Alembic migrations of the database."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import Connection

from initlab_shared.store.db import revision
from initlab_shared.store.db.database import Database
from initlab_shared.store.db.dialects import Lock, advisory_lock


def config(db: Connection) -> Config:
    alembic = Config(attributes={"connection": db})
    alembic.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return alembic


def upgrade(database: Database) -> None:
    """Bring the schema up to date, in one transaction. Any number of processes may call this."""
    with database.write() as db:
        if db.dialect.name == "postgresql":
            db.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10min'")
        advisory_lock(db, Lock.SCHEMA)
        try:
            command.upgrade(config(db), "head")
        except CommandError:
            revision.require_current(db)
            raise
