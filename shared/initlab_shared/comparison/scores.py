"""A group's curves as arrays, with diverged runs carried on at their worst."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from sqlalchemy import Connection, select

from initlab_shared.comparison.intervals import Floats
from initlab_shared.comparison.runs import Arm, Group, Run
from initlab_shared.errors import Invalid
from initlab_shared.schemas.results import SCORES
from initlab_shared.specs.datasets import CLASSES
from initlab_shared.store.db.dialects import among
from initlab_shared.store.db.tables import epochs

CHANCE = 1 / CLASSES
MAX_POINTS = 1_000_000
_ROWS_AT_ONCE = 20_000


@dataclass(frozen=True)
class Trajectories:
    """An arm's scores over a span of epochs."""

    arm: Arm
    epochs: range
    scores: dict[str, Floats]
    """By name, a row for each of the arm's runs: NaN where it has no figure, infinite for a loss
    that ranks worst."""


def measured(group: Group) -> list[str]:
    held_out = group.recipe["validation_size"]
    return [name for name in SCORES if held_out or not name.startswith("validation")]


def check_size(spans: Iterable[tuple[Group, range]]) -> None:
    points = sum(len(span) * len(arm.runs) for group, span in spans for arm in group.arms)
    if points > MAX_POINTS:
        raise Invalid(
            f"Runs × epochs is {points:,}, past the limit of {MAX_POINTS:,} for one request. "
            "Ask /v1/comparisons for a part of the jobs."
        )


def load(db: Connection, group: Group, names: Sequence[str], span: range) -> list[Trajectories]:
    runs = [run for arm in group.arms for run in arm.runs]
    values = _read(db, runs, names, span)
    ends = np.cumsum([len(arm.runs) for arm in group.arms])
    return [
        Trajectories(arm, span, {name: part[:, :, column] for column, name in enumerate(names)})
        for arm, part in zip(group.arms, np.split(values, ends[:-1]), strict=True)
    ]


def _read(db: Connection, runs: Sequence[Run], names: Sequence[str], span: range) -> Floats:
    """Runs × epochs × scores."""
    values = np.full((len(runs), len(span), len(names)), np.nan)
    worst = np.array([CHANCE if name.endswith("accuracy") else np.inf for name in names])
    rows = {run.job_id: row for row, run in enumerate(runs) if run.has_epochs}
    query = select(epochs.c.job_id, epochs.c.epoch, *epochs.c[tuple(names)])
    query = query.where(epochs.c.epoch.between(span.start, span.stop - 1))
    ids, step = list(rows), max(1, _ROWS_AT_ONCE // len(span))
    for start in range(0, len(ids), step):
        if found := db.execute(
            query.where(among(epochs.c.job_id, ids[start : start + step]))
        ).all():
            job_ids, numbers, *columns = zip(*found, strict=True)
            stored = np.array(columns, dtype=float).T
            place = [rows[job_id] for job_id in job_ids], np.array(numbers) - span.start
            values[place] = np.where(np.isnan(stored), worst, stored)
    for row, run in enumerate(runs):
        if run.state == "diverged":
            values[row, max((run.epoch or 0) - span.start, 0) :] = worst
    if span.start == 0:
        values[:, 0, [name.startswith("train") for name in names]] = np.nan
    return values
