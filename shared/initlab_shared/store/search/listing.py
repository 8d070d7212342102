"""Reading jobs and analyses in the shapes of `initlab_shared.schemas.jobs`.

They are plain dicts: building and checking a model for each would take longer than the query.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import orjson
from sqlalchemy import ColumnElement, Connection, Row, select

from initlab_shared.errors import NotFound
from initlab_shared.schemas.jobs import Named, Request
from initlab_shared.schemas.results import SCORES
from initlab_shared.specs.stored import read_spec
from initlab_shared.store.db.dialects import among
from initlab_shared.store.db.tables import jobs, requests
from initlab_shared.store.jobs import queue
from initlab_shared.store.jobs.identity import SPECS, JobKind
from initlab_shared.store.search.filters import JobFilter
from initlab_shared.store.search.paging import Paging, page
from initlab_shared.store.tokens import Caller

View = dict[str, Any]

NOUNS: dict[JobKind, str] = {"training": "job", "analysis": "analysis"}
_STATUS = jobs.c["id", "state", "progress", "attempt", "error"]
_WORK: list[ColumnElement[Any]] = [
    *_STATUS,
    *jobs.c["spec", "created_at", "started_at", "finished_at"],
    jobs.c.worker_id.label("worker"),
]
_COLUMNS: dict[JobKind, list[ColumnElement[Any]]] = {
    "analysis": _WORK,
    "training": [
        *_WORK,
        *jobs.c["label", "epoch", *SCORES, "findings", "provenance"],
        jobs.c.weights.is_not(None).label("has_weights"),
    ],
}
_REQUEST = tuple(Request.model_fields)
_NAMED = tuple(Named.model_fields)


def find(
    db: Connection, kind: JobKind, job_id: int, *columns: ColumnElement[Any]
) -> Row[*tuple[Any, ...]]:
    query = select(*(columns or jobs.c)).where(jobs.c.id == job_id, jobs.c.kind == kind)
    if (job := db.execute(query).first()) is None:
        raise NotFound(f"There is no {NOUNS[kind]} {job_id}.")
    return job


def one(db: Connection, kind: JobKind, job_id: int, viewer: Caller) -> View:
    if views := _complete(db, kind, [find(db, kind, job_id, *_COLUMNS[kind])], viewer):
        return views[0]
    raise NotFound(f"There is no {NOUNS[kind]} {job_id}.")


def many(db: Connection, chosen: JobFilter, paging: Paging, viewer: Caller) -> View:
    rows, cursor = page(db, _COLUMNS[chosen.kind], chosen, paging)
    views = _complete(db, chosen.kind, rows, viewer)
    if experiment_id := chosen.experiment_id:
        for view in views:
            labels = (r["label"] for r in view["requests"] if r["experiment_id"] == experiment_id)
            view["label"] = next(labels, view["label"])
    return {"items": views, "next_cursor": cursor}


def statuses(db: Connection, job_ids: Sequence[int]) -> list[View]:
    """`Status`, with the latest epoch."""
    query = select(*_STATUS, jobs.c.epoch).where(among(jobs.c.id, job_ids))
    return _with_waiting(db, [row._asdict() for row in db.execute(query)])


def _with_waiting(db: Connection, views: list[View]) -> list[View]:
    reasons = queue.waiting_reasons(db, [view["id"] for view in views if view["state"] == "queued"])
    for view in views:
        view["waiting"] = reasons.get(view["id"])
    return views


def _complete(
    db: Connection, kind: JobKind, rows: Sequence[Row[*tuple[Any, ...]]], viewer: Caller
) -> list[View]:
    names = [str(column.key) for column in _COLUMNS[kind]]
    views: dict[int, View] = {
        row.id: dict(zip(names, row, strict=False), requests=[]) for row in rows
    }
    asked = select(requests.c.job_id, *requests.c[_REQUEST]).where(among(requests.c.job_id, views))
    for job_id, *request in db.execute(asked.order_by(requests.c.id)).all():
        views[job_id]["requests"].append(dict(zip(_REQUEST, request, strict=True)))
    # One without requests was deleted between the two queries.
    kept = [view for view in views.values() if view["requests"]]
    for view in kept:
        own = min(
            view["requests"], key=lambda r: (r["owner"] != viewer.owner, bool(r["experiment_id"]))
        )
        view.update({name: own[name] for name in _NAMED})
        view["can_change"] = viewer.may_change(*(request["owner"] for request in view["requests"]))
        seed = {"seed": view["spec"].pop("seed")} if kind == "training" else {}
        view["spec"] = _current_spec(kind, orjson.dumps(view["spec"])) | seed
    return _with_waiting(db, kept)


@lru_cache(maxsize=4096)
def _current_spec(kind: JobKind, stored: bytes) -> dict[str, Any]:
    """With the options that were added since. Reading one takes as long as the rest of its view."""
    return read_spec(SPECS[kind], orjson.loads(stored)).model_dump()
