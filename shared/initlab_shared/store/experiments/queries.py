"""Reading experiments. Their state and progress follow from their jobs, and are never stored."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, get_args

from pydantic import BaseModel, ConfigDict, Field
from sqlalchemy import ColumnElement, Connection, Row, and_, case, func, select

from initlab_shared import limits
from initlab_shared.errors import NotFound
from initlab_shared.schemas.base import Page
from initlab_shared.schemas.experiments import (
    Experiment,
    ExperimentState,
    ExperimentSummary,
    Progress,
)
from initlab_shared.schemas.results import ACTIVE, State
from initlab_shared.specs.base import Title
from initlab_shared.specs.questions import COMMA_SEPARATED
from initlab_shared.store.db.dialects import among, holds_any
from initlab_shared.store.db.tables import experiments, jobs, requests

CELL_STATE = case((requests.c.cancelled, "cancelled"), else_=jobs.c.state)
"""A cancelled cell stays so when others keep its job going: their wishes change no verdict."""

_COUNTS = {state: func.count().filter(CELL_STATE == state) for state in get_args(State)}  # noqa: SIM300
_STATE = case(
    *((_COUNTS[state] > 0, state) for state in ("running", "queued", "cancelled")), else_="finished"
)


class ExperimentQuery(BaseModel):
    """Different fields must all match; of one field's values, any may."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    owner: list[Title] = Field([], max_length=100)
    """Its owner. Repeat the parameter for several."""
    name: list[Title] = Field([], max_length=100)
    """Its exact name. Repeat the parameter for several."""
    tag: list[Title] = Field([], max_length=100)
    """One of its tags. Repeat the parameter for several."""
    state: Annotated[list[ExperimentState], COMMA_SEPARATED] = Field([], max_length=100)
    """Its state, or several."""
    limit: int = Field(100, ge=1, le=limits.PAGE_SIZE)
    """Items on a page."""
    cursor: str | None = Field(None, pattern=r"^[0-9]{1,15}$")
    """The last page's `next_cursor`."""


def pinned_by(experiment_id: int | ColumnElement[int]) -> ColumnElement[bool]:
    """Joins `requests` and `jobs` into an experiment's cells."""
    return and_(requests.c.experiment_id == experiment_id, jobs.c.id == requests.c.job_id)


def find(db: Connection, experiment_id: int) -> Row[Any]:
    found = db.execute(select(experiments).where(experiments.c.id == experiment_id)).first()
    if found is None:
        raise _missing(experiment_id)
    return found


def job_ids(db: Connection, experiment_id: int) -> list[int]:
    query = select(requests.c.job_id).where(requests.c.experiment_id == experiment_id)
    return list(db.scalars(query.order_by(requests.c.id)))


def settled(db: Connection, experiment_id: int) -> dict[str, str]:
    """The device and precision that its jobs resolved to, which later jobs must share."""
    query = select(jobs.c.device, jobs.c.precision).where(pinned_by(experiment_id))
    query = query.order_by(jobs.c.device == "auto", jobs.c.precision == "auto", requests.c.id)
    return db.execute(query.limit(1)).one()._asdict()


def describe(db: Connection, experiment_id: int) -> Experiment:
    found = _summaries(db, [find(db, experiment_id)])
    if not found:
        raise _missing(experiment_id)
    return Experiment(**dict(found[0]), job_ids=job_ids(db, experiment_id))


def page(db: Connection, query: ExperimentQuery) -> Page[ExperimentSummary]:
    """Newest first. The cursor is the last id, so new experiments shift no page."""
    found = select(experiments).order_by(experiments.c.id.desc()).limit(query.limit + 1)
    rows = db.execute(found.where(*_conditions(db, query))).all()
    more = len(rows) > query.limit
    rows = rows[: query.limit]
    return Page(items=_summaries(db, rows), next_cursor=str(rows[-1].id) if more else None)


def _conditions(db: Connection, query: ExperimentQuery) -> Iterator[ColumnElement[bool]]:
    if query.cursor:
        yield experiments.c.id < int(query.cursor)
    if query.owner:
        yield among(experiments.c.owner, query.owner)
    if query.name:
        yield among(experiments.c.name, query.name)
    if query.tag:
        yield holds_any(db, experiments.c.tags, query.tag)
    if query.state:
        yield select(_STATE).where(pinned_by(experiments.c.id)).scalar_subquery().in_(query.state)


def _summaries(db: Connection, rows: Sequence[Row[Any]]) -> list[ExperimentSummary]:
    """Without any experiment that was deleted since its row was read."""
    fraction = func.avg(case((CELL_STATE.in_(ACTIVE), jobs.c.progress), else_=1.0))
    figures = {**_COUNTS, "total": func.count(), "fraction": fraction, "state": _STATE}
    query = (
        select(requests.c.experiment_id, *(each.label(name) for name, each in figures.items()))
        .join(jobs, jobs.c.id == requests.c.job_id)
        .where(among(requests.c.experiment_id, [row.id for row in rows]))
        .group_by(requests.c.experiment_id)
    )
    tallies = {tally.experiment_id: tally for tally in db.execute(query)}
    return [
        ExperimentSummary(
            **row._asdict(),
            state=tallies[row.id].state,
            progress=Progress(**tallies[row.id]._asdict()),
            labels=[arm["label"] for arm in row.grid["initializers"]],
        )
        for row in rows
        if row.id in tallies
    ]


def _missing(experiment_id: int) -> NotFound:
    return NotFound(f"There is no experiment {experiment_id}.")
