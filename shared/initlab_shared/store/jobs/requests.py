"""What an owner does with their request for a job. The job follows its last request."""

from typing import Any

from sqlalchemy import ColumnElement, Connection, Row, bindparam, delete, select, update

from initlab_shared.errors import Conflict, Forbidden
from initlab_shared.schemas.results import ACTIVE
from initlab_shared.specs.analyses import AnalysisSpec
from initlab_shared.specs.jobs import Edit, JobSpec, Personal
from initlab_shared.store.db.dialects import Lock, advisory_lock, among
from initlab_shared.store.db.tables import requests
from initlab_shared.store.jobs import submissions, transitions
from initlab_shared.store.search.listing import NOUNS, find
from initlab_shared.store.tokens import Caller


def edit(db: Connection, caller: Caller, kind: str, job_id: int, changes: Edit) -> None:
    _, mine = _callers(db, caller, kind, job_id)
    if values := changes.model_dump(exclude_none=True):
        db.execute(update(requests).where(_these(mine)).values(**values))


def cancel(db: Connection, caller: Caller, kind: str, job_id: int) -> None:
    job, mine = _callers(db, caller, kind, job_id)
    if job.state not in (*ACTIVE, "cancelled"):
        raise Conflict(f"It is too late to cancel: {NOUNS[kind]} {job_id} has {job.state}.")
    db.execute(update(requests).where(_these(mine)).values(cancelled=True))
    transitions.cancel_unwanted(db, [job_id])


def remove(db: Connection, caller: Caller, kind: str, job_id: int) -> None:
    _, mine = _callers(db, caller, kind, job_id)
    if pinned := [row.experiment_id for row in mine if row.experiment_id]:
        raise Conflict(
            f"Job {job_id} is part of experiment {pinned[0]}, whose verdict depends on it. "
            "Delete the experiment instead."
        )
    db.execute(delete(requests).where(_these(mine)))
    transitions.delete_unwanted(db, [job_id])


def retry(db: Connection, caller: Caller, kind: str, job_id: int) -> tuple[int, bool]:
    """Ask again for a job that failed or was cancelled. Returns the job that takes its place."""
    job, mine = _callers(db, caller, kind, job_id)
    if job.state not in ("failed", "cancelled") and not any(row.cancelled for row in mine):
        raise Conflict(f"Only what failed or was cancelled can be retried: this is {job.state}.")
    if kind == "analysis":
        columns = submissions.prepare_analysis(db, AnalysisSpec.model_validate(job.spec))
    else:
        spec = JobSpec.model_validate(job.spec)
        (columns,) = submissions.prepare(db, [spec])
        submissions.keep_analyses(db, mine[0].owner, [spec])
    placed = []
    for row in mine:
        if row.experiment_id:
            placed += submissions.place(db, row.owner, [columns], force=False)
            repin(db, {row.id: placed[-1][0]})
        else:
            personal = Personal(**{name: getattr(row, name) for name in Personal.model_fields})
            placed.append(submissions.submit(db, row.owner, columns, personal, force=False))
    transitions.delete_unwanted(db, [job_id])
    return placed[0]


def repin(db: Connection, job_ids: dict[int, int]) -> None:
    """Renew each request, by its id, as one for the job given."""
    renewed = update(requests).where(requests.c.id == bindparam("request")).values(cancelled=False)
    db.execute(renewed, [{"request": key, "job_id": job} for key, job in job_ids.items()])


def _callers(
    db: Connection, caller: Caller, kind: str, job_id: int
) -> tuple[Row[*tuple[Any, ...]], list[Row[*tuple[Any, ...]]]]:
    """The job, and the requests that the caller acts on.

    Those are the caller's own request or else their experiments'. An admin with neither acts on
    everyone's.
    """
    advisory_lock(db, Lock.REQUESTS)
    job = find(db, kind, job_id)
    every = list(db.execute(select(requests).where(requests.c.job_id == job_id)))
    mine = [row for row in every if row.owner == caller.owner]
    if not mine and caller.role != "admin":
        raise Forbidden(f"This {NOUNS[kind]} is someone else's, and members change only their own.")
    return job, [row for row in mine if row.experiment_id is None] or mine or every


def _these(rows: list[Row[*tuple[Any, ...]]]) -> ColumnElement[bool]:
    return among(requests.c.id, [row.id for row in rows])
