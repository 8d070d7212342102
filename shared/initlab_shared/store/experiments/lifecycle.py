"""Creating and changing experiments. Each function belongs inside one write transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection, delete, exists, insert, select, update

from initlab_shared.errors import Conflict, Invalid
from initlab_shared.schemas.experiments import Plan
from initlab_shared.schemas.results import WITH_RESULT
from initlab_shared.specs.experiments import ExperimentEdit, ExperimentRequest, Extension, Grid
from initlab_shared.specs.jobs import Personal
from initlab_shared.store import workers
from initlab_shared.store.db import tables
from initlab_shared.store.db.dialects import Lock, advisory_lock
from initlab_shared.store.db.tables import experiments
from initlab_shared.store.experiments import cells, estimates, queries
from initlab_shared.store.experiments.queries import StoredExperiment, requests_of
from initlab_shared.store.jobs import requests, submissions
from initlab_shared.store.jobs.submissions import Placement, Receipt
from initlab_shared.store.tokens import Caller

_SHARED_WITH_JOBS = {"name", "tags", "priority"}


def create(db: Connection, owner: str, request: ExperimentRequest) -> Receipt:
    grid, baseline, wanted = _expanded(db, owner, request)
    personal = request.model_dump(include=set(Personal.model_fields))
    row = insert(experiments).values(owner=owner, grid=grid.stored(), baseline=baseline, **personal)
    experiment = queries.find(db, db.execute(row.returning(experiments.c.id)).scalar_one())
    return _add_cells(db, experiment, wanted, request.force)


def plan(db: Connection, owner: str, request: ExperimentRequest) -> Plan:
    """What `create` would do."""
    with _rolled_back(db):
        grid, _, wanted = _expanded(db, owner, request)
    return estimates.plan(db, wanted, grid.labels, request.force)


def extend(db: Connection, caller: Caller, id: int, more: Extension) -> Receipt:
    experiment = _changeable(db, caller, id)
    grid, wanted = _extended(db, experiment, more)
    seen = exists().where(queries.cells_of(id), requests.REQUEST_STATE.in_(WITH_RESULT))
    another_look = bool(more.seeds and db.scalar(select(seen)))
    asked = experiment.grid.model_dump(include={"device", "precision"})
    _update(db, id, grid=grid.stored() | asked, looks=experiment.looks + another_look)
    return _add_cells(db, experiment, wanted, more.force)


def plan_extension(db: Connection, caller: Caller, id: int, more: Extension) -> Plan:
    """What `extend` would do."""
    experiment = _changeable(db, caller, id)
    with _rolled_back(db):
        grid, wanted = _extended(db, experiment, more)
    return estimates.plan(db, wanted, grid.labels, more.force)


def describe(db: Connection, caller: Caller, id: int) -> dict[str, Any]:
    return dict(queries.describe(db, caller, id))


def device(db: Connection, id: int) -> str | None:
    return str(requests.hardware_of(db, requests_of(id))["device"])


def edit(db: Connection, caller: Caller, id: int, changes: ExperimentEdit) -> None:
    _changeable(db, caller, id).grid.choose_baseline(changes.baseline)
    if values := changes.model_dump(exclude_none=True):
        _update(db, id, **values)
    if values := changes.model_dump(exclude_none=True, include=_SHARED_WITH_JOBS):
        db.execute(update(tables.requests).where(requests_of(id)).values(**values))


def cancel(db: Connection, caller: Caller, id: int) -> None:
    _changeable(db, caller, id)
    requests.cancel(db, requests_of(id))


def retry(db: Connection, caller: Caller, id: int) -> Receipt:
    _changeable(db, caller, id)
    if not (placed := requests.retry(db, requests_of(id))):
        raise Conflict(f"No job of experiment {id} failed or was cancelled.")
    return _receipt(id, placed)


def remove(db: Connection, caller: Caller, id: int) -> None:
    _changeable(db, caller, id)
    requests.remove(db, requests_of(id))
    db.execute(delete(experiments).where(experiments.c.id == id))


def _changeable(db: Connection, caller: Caller, id: int) -> StoredExperiment:
    advisory_lock(db, Lock.REQUESTS)
    experiment = queries.find(db, id)
    caller.require_may_change("experiment", experiment.owner)
    return experiment


def _update(db: Connection, id: int, **values: Any) -> None:
    db.execute(update(experiments).where(experiments.c.id == id).values(**values))


def _add_cells(
    db: Connection, experiment: StoredExperiment, wanted: Sequence[cells.Cell], force: bool
) -> Receipt:
    placed = submissions.place(db, experiment.owner, [cell.job for cell in wanted], force)
    shared = {name: getattr(experiment, name) for name in ("owner", *_SHARED_WITH_JOBS)}
    shared |= {"experiment_id": experiment.id, "notes": ""}
    rows = [
        {**shared, "job_id": job_id, "label": cell.label, "cell": cell.job.identity}
        for cell, (job_id, _) in zip(wanted, placed, strict=True)
    ]
    db.execute(insert(tables.requests), rows)
    return _receipt(experiment.id, placed)


def _receipt(id: int, placed: Sequence[Placement]) -> Receipt:
    new = [job_id for job_id, reused in placed if not reused]
    old = [job_id for job_id, reused in placed if reused]
    return Receipt(id, {"new_job_ids": new, "reused_job_ids": old})


@contextmanager
def _rolled_back(db: Connection) -> Iterator[None]:
    with db.begin_nested() as savepoint:
        yield
        savepoint.rollback()


def _expanded(
    db: Connection, owner: str, request: ExperimentRequest
) -> tuple[Grid, str, list[cells.Cell]]:
    """The labelled grid, its baseline and its cells."""
    grid = request.labelled(workers.plugins(workers.known(db)))
    baseline, wanted = grid.choose_baseline(request.baseline), cells.expand(db, grid)
    cells.keep_analyses(db, owner, grid)
    return grid, baseline, wanted


def _extended(
    db: Connection, experiment: StoredExperiment, more: Extension
) -> tuple[Grid, list[cells.Cell]]:
    """The larger grid and its new cells. Errors name positions in `more`, not in the grid."""
    old = experiment.grid
    seeds, used = more.seeds or [], set(old.seeds)
    if isinstance(seeds, int):
        seeds = list(islice((seed for seed in count() if seed not in used), seeds))
    arms = [arm.flat() for arm in old.initializers + more.initializers]
    larger = {"seeds": old.seeds + seeds, "initializers": arms}
    hardware = requests.hardware_of(db, requests_of(experiment.id))
    try:
        grid = Grid.model_validate(old.stored() | larger | hardware).checked()
        grid = grid.labelled(workers.plugins(workers.known(db)))
        cells.keep_analyses(db, experiment.owner, grid, len(old.initializers))
        return grid, cells.expand(db, grid, len(old.seeds), len(old.initializers))
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise Invalid(first["msg"], field=_among_added(field, old)) from None
    except Invalid as error:
        error.field = _among_added(error.field or "", old)
        raise


def _among_added(field: str, old: Grid) -> str | None:
    match field.split("."):
        case ["seeds" | "initializers" as axis, position, *rest]:
            shifted = int(position) - len(getattr(old, axis))
            return ".".join([axis, str(shifted), *rest]) if shifted >= 0 else None
    return field
