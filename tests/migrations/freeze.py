"""Freeze a database of the current schema on both engines, with all that the API reads from it.

Run it once for each new schema: `python -m tests.migrations.freeze`. Never rewrite an older one.
"""

import gzip
import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from initlab_shared.store.db.revision import REVISION
from tests.support.servers import Postgres, program
from tests.support.stack import TINY, Stack


def fill(stack):
    stack.start_api()
    ann = stack.token("ann")
    worker = stack.start_worker()
    grid = {
        "name": "größe",
        "networks": [TINY["network"]],
        "initializers": ["he_normal", {"name": "nspl", "alpha": 1.5}, "zeros"],
        "seeds": 3,
        **{part: TINY[part] for part in ("recipe", "dataset")},
    }
    stack.http.post("/v1/experiments", json=grid, headers=ann).raise_for_status()
    stack.submit(name="shared", tags=["a", "b"], notes="Reused from the experiment.")
    stack.wait(stack.submit(network={"name": "mlp", "depth": 4}, recipe={"learning_rate": 1e6}))
    stack.wait(stack.submit(dataset="cifar10"))
    analysis = stack.http.post("/v1/analyses", json={"source": {"job": 1}, "bins": 20}).json()
    stack.wait(analysis, at="analyses")
    worker.stop()
    stack.http.post(f"/v1/jobs/{stack.submit(seed=7)['id']}/cancel").raise_for_status()

    jobs = [f"/v1/jobs/{job['id']}" for job in stack.get("/v1/jobs")["items"]]
    paths = [
        *(f"{job}{part}" for job in jobs for part in ("", "/epochs", "/layers")),
        *(f"/v1/experiments/1{part}" for part in ("", "/comparison", "/curves", "/layers")),
        f"/v1/analyses/{analysis['id']}",
    ]
    return {path: stack.get(path) for path in paths}


def freeze(engine, postgres):
    with (
        TemporaryDirectory() as folder,
        Stack(Path(folder), postgres, require_tokens=False, data_dir=Path(folder, "data")) as stack,
    ):
        replies = fill(stack)
        if postgres:
            command = [program("pg_dump"), "--inserts", "--no-owner", stack.settings.database_url]
            lines = subprocess.check_output(command, text=True).splitlines()
        else:
            with closing(sqlite3.connect(stack.settings.home / "initlab.db")) as db:
                lines = list(db.iterdump())
    sql = "\n".join(line for line in lines if not line.startswith(("\\", "--")))
    with gzip.open(
        Path(__file__).with_name("frozen") / f"{REVISION}-{engine}.json.gz", "xt"
    ) as file:
        json.dump({"sql": sql, "replies": replies}, file)


if __name__ == "__main__":
    freeze("sqlite", None)
    with closing(Postgres()) as server:
        freeze("postgres", server)
