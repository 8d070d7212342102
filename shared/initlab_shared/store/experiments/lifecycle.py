"""Creating and changing experiments. Each function belongs inside one write transaction."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice
from typing import Any, NamedTuple

from pydantic import ValidationError
from sqlalchemy import Connection, Row, delete, exists, insert, select, update

from initlab_shared.errors import Conflict, Forbidden, Invalid, unknown
from initlab_shared.schemas.experiments import Plan
from initlab_shared.schemas.results import ACTIVE, WITH_RESULT
from initlab_shared.specs.experiments import ExperimentEdit, ExperimentRequest, Extension, Grid
from initlab_shared.specs.jobs import JobSpec, Personal
from initlab_shared.store.db.dialects import Lock, advisory_lock, among
from initlab_shared.store.db.tables import experiments, jobs, requests
from initlab_shared.store.experiments import cells, estimates
from initlab_shared.store.experiments.queries import CELL_STATE, find, job_ids, pinned_by, settled
from initlab_shared.store.jobs import submissions, transitions
from initlab_shared.store.jobs.requests import repin
from initlab_shared.store.tokens import Caller

_LOST = ("failed", "cancelled")


class Outcome(NamedTuple):
    experiment_id: int
    placed: list[tuple[int, bool]]
    """Each job that was asked for, and whether it was reused."""


def create(db: Connection, owner: str, request: ExperimentRequest) -> Outcome:
    wanted = cells.expand(db, request)
    cells.keep_analyses(db, owner, request)
    row = insert(experiments).values(
        owner=owner,
        grid=_stored(request),
        baseline=request.chosen_baseline(),
        **request.model_dump(include=set(Personal.model_fields)),
    )
    return _pin(db, db.execute(row.returning(experiments)).one(), wanted, request.force)


def plan(db: Connection, owner: str, request: ExperimentRequest) -> Plan:
    """What `create` would do."""
    wanted = cells.expand(db, request)
    with _undone(db):
        cells.keep_analyses(db, owner, request)
    return estimates.plan(db, wanted, request.labels, request.force)


def extend(db: Connection, caller: Caller, experiment_id: int, more: Extension) -> Outcome:
    experiment = _own(db, caller, experiment_id)
    grid, wanted = _extended(db, experiment, more)
    seen = exists().where(pinned_by(experiment_id), CELL_STATE.in_(WITH_RESULT))
    another_look = bool(more.seeds and db.scalar(select(seen)))
    asked = {name: experiment.grid[name] for name in ("device", "precision")}
    changes = {"grid": _stored(grid) | asked, "looks": experiment.looks + another_look}
    db.execute(update(experiments).where(experiments.c.id == experiment_id).values(**changes))
    return _pin(db, experiment, wanted, more.force)


def plan_extension(db: Connection, caller: Caller, experiment_id: int, more: Extension) -> Plan:
    """What `extend` would do."""
    experiment = _own(db, caller, experiment_id)
    with _undone(db):
        grid, wanted = _extended(db, experiment, more)
    return estimates.plan(db, wanted, grid.labels, more.force)


def retry(db: Connection, caller: Caller, experiment_id: int) -> Outcome:
    """Give the cells that failed or were cancelled new jobs, or theirs again if others kept it."""
    experiment = _own(db, caller, experiment_id)
    query = select(requests.c.id, requests.c.job_id, jobs.c.state, jobs.c.spec)
    query = query.where(pinned_by(experiment_id), CELL_STATE.in_(_LOST))
    lost = db.execute(query.order_by(requests.c.id)).all()
    if not lost:
        raise Conflict(f"No job of experiment {experiment_id} failed or was cancelled.")
    placed = {cell.id: (cell.job_id, True) for cell in lost}
    if gone := [cell for cell in lost if cell.state in _LOST]:
        fixed = settled(db, experiment_id)
        specs = [JobSpec.model_validate(cell.spec | fixed) for cell in gone]
        wanted = submissions.prepare(db, specs)
        submissions.keep_analyses(db, experiment.owner, specs)
        again = submissions.place(db, experiment.owner, wanted, force=False)
        placed.update(zip((cell.id for cell in gone), again, strict=True))
    repin(db, {key: job for key, (job, _) in placed.items()})
    transitions.delete_unwanted(db, [cell.job_id for cell in gone])
    return Outcome(experiment_id, list(placed.values()))


def edit(db: Connection, caller: Caller, experiment_id: int, changes: ExperimentEdit) -> None:
    experiment = _own(db, caller, experiment_id)
    labels = [arm["label"] for arm in experiment.grid["initializers"]]
    if changes.baseline is not None and changes.baseline not in labels:
        raise Invalid(unknown("arm", changes.baseline, labels), field="baseline")
    if values := changes.model_dump(exclude_none=True):
        db.execute(update(experiments).where(experiments.c.id == experiment_id).values(**values))
    if values := changes.model_dump(exclude_none=True, include={"name", "tags", "priority"}):
        db.execute(
            update(requests).where(requests.c.experiment_id == experiment_id).values(**values)
        )


def cancel(db: Connection, caller: Caller, experiment_id: int) -> None:
    """Withdraw from the jobs that have not ended. They stop unless someone else wants them."""
    _own(db, caller, experiment_id)
    # Locked, so that no job ends between being read here and being cancelled.
    query = select(jobs.c.id).where(pinned_by(experiment_id), jobs.c.state.in_(ACTIVE))
    active = db.scalars(query.with_for_update(of=jobs, key_share=True)).all()
    mine = (requests.c.experiment_id == experiment_id, among(requests.c.job_id, active))
    db.execute(update(requests).where(*mine).values(cancelled=True))
    transitions.cancel_unwanted(db, active)


def remove(db: Connection, caller: Caller, experiment_id: int) -> None:
    """Delete an experiment, and those of its jobs that nobody else has asked for."""
    _own(db, caller, experiment_id)
    pinned = job_ids(db, experiment_id)
    db.execute(delete(requests).where(requests.c.experiment_id == experiment_id))
    db.execute(delete(experiments).where(experiments.c.id == experiment_id))
    transitions.delete_unwanted(db, pinned)


def _pin(
    db: Connection, experiment: Row[Any], wanted: Sequence[cells.Cell], force: bool
) -> Outcome:
    placed = submissions.place(db, experiment.owner, [cell.columns for cell in wanted], force)
    shared = {name: getattr(experiment, name) for name in ("owner", "name", "tags", "priority")}
    shared |= {"experiment_id": experiment.id, "notes": ""}
    rows = [
        {**shared, "job_id": job_id, "label": cell.label, "cell": cell.key}
        for cell, (job_id, _) in zip(wanted, placed, strict=True)
    ]
    db.execute(insert(requests), rows)
    return Outcome(experiment.id, placed)


def _stored(grid: Grid) -> dict[str, Any]:
    recipe = grid.recipe.model_dump(exclude_none=True)
    return grid.model_dump(include=set(Grid.model_fields)) | {"recipe": recipe}


@contextmanager
def _undone(db: Connection) -> Iterator[None]:
    with db.begin_nested() as savepoint:
        yield
        savepoint.rollback()


def _extended(
    db: Connection, experiment: Row[Any], more: Extension
) -> tuple[Grid, list[cells.Cell]]:
    """The larger grid and its new cells. Errors name positions in `more`, not in the grid."""
    old = experiment.grid
    seeds, used = more.seeds or [], set(old["seeds"])
    if isinstance(seeds, int):
        seeds = list(islice((seed for seed in count() if seed not in used), seeds))
    added = {"seeds": seeds, "initializers": [arm.flat() for arm in more.initializers]}
    larger = {axis: old[axis] + new for axis, new in added.items()}
    try:
        grid = Grid.model_validate(old | larger | settled(db, experiment.id))
        cells.keep_analyses(db, experiment.owner, grid, len(old["initializers"]))
        return grid, cells.expand(db, grid, len(old["seeds"]), len(old["initializers"]))
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise Invalid(first["msg"], field=_among_added(field, old)) from None
    except Invalid as error:
        error.field = _among_added(error.field or "", old)
        raise


def _among_added(field: str, old: dict[str, Any]) -> str | None:
    match field.split("."):
        case ["seeds" | "initializers" as axis, position, *rest]:
            shifted = int(position) - len(old[axis])
            return ".".join([axis, str(shifted), *rest]) if shifted >= 0 else None
    return field


def _own(db: Connection, caller: Caller, experiment_id: int) -> Row[Any]:
    advisory_lock(db, Lock.REQUESTS)
    experiment = find(db, experiment_id)
    if experiment.owner != caller.owner and caller.role != "admin":
        raise Forbidden("This experiment is someone else's, and members change only their own.")
    return experiment
