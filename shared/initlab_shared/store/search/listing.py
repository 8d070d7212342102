"""Reading jobs and analyses in the shapes of `initlab_shared.views`.

They are plain dicts: building and checking a model for each would take longer than the query.
"""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, select

from initlab_shared.errors import NotFound
from initlab_shared.schemas.jobs import Named, Request
from initlab_shared.schemas.results import SCORES
from initlab_shared.store.db.dialects import among
from initlab_shared.store.db.tables import jobs, requests
from initlab_shared.store.jobs import queue
from initlab_shared.store.search.filters import JobFilter
from initlab_shared.store.search.paging import Paging, page

View = dict[str, Any]

NOUNS = {"training": "job", "analysis": "analysis"}
_STATUS = jobs.c["id", "state", "progress", "attempt", "error"]
_WORK: list[ColumnElement[Any]] = [
    *_STATUS,
    *jobs.c["spec", "created_at", "started_at", "finished_at"],
    jobs.c.worker_id.label("worker"),
]
_COLUMNS: dict[str, list[ColumnElement[Any]]] = {
    "analysis": _WORK,
    "training": [
        *_WORK,
        *jobs.c["epoch", *SCORES, "findings", "provenance"],
        jobs.c.weights.is_not(None).label("has_weights"),
    ],
}
_REQUEST = tuple(Request.model_fields)
_NAMED = tuple(Named.model_fields)


def find(
    db: Connection, kind: str, job_id: int, *columns: ColumnElement[Any]
) -> Row[*tuple[Any, ...]]:
    query = select(*(columns or jobs.c)).where(jobs.c.id == job_id, jobs.c.kind == kind)
    if (job := db.execute(query).first()) is None:
        raise NotFound(f"There is no {NOUNS[kind]} {job_id}.")
    return job


def one(db: Connection, kind: str, job_id: int, viewer: str) -> View:
    if views := _complete(db, kind, [find(db, kind, job_id, *_COLUMNS[kind])], viewer):
        return views[0]
    raise NotFound(f"There is no {NOUNS[kind]} {job_id}.")


def many(db: Connection, chosen: JobFilter, paging: Paging, viewer: str) -> View:
    rows, cursor = page(db, _COLUMNS[chosen.kind], chosen, paging)
    return {"items": _complete(db, chosen.kind, rows, viewer), "next_cursor": cursor}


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
    db: Connection, kind: str, rows: Sequence[Row[*tuple[Any, ...]]], viewer: str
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
        own = min(view["requests"], key=lambda r: (r["owner"] != viewer, bool(r["experiment_id"])))
        view.update({name: own[name] for name in _NAMED})
    return _with_waiting(db, kept)
