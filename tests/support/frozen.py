"""The databases that released versions made."""

import gzip
import json
import sqlite3
from contextlib import closing

import psycopg

from tests.support import ROOT

FROZEN = sorted(ROOT.glob("tests/migrations/frozen/*.json.gz"))


def read(path):
    """Its `sql`, and the `replies` that the API gave by address."""
    return json.loads(gzip.decompress(path.read_bytes()))


def restore(sql, folder, postgres=None):
    """Returns the database's URL."""
    if postgres:
        with psycopg.connect(url := postgres.new_database()) as db:
            db.execute(sql)
        return url
    with closing(sqlite3.connect(folder / "initlab.db")) as db:
        db.executescript(sql)
    return f"sqlite:///{folder / 'initlab.db'}"
