"""From a grid to its cells: the one job for each network, recipe, arm and seed."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from initlab_shared.errors import Invalid
from initlab_shared.specs.experiments import Grid, at_position, grid_field, repeated
from initlab_shared.specs.jobs import JobSpec
from initlab_shared.store.jobs import submissions
from initlab_shared.store.jobs.identity import JobRow


@dataclass(frozen=True)
class Cell:
    label: str
    job: JobRow[JobSpec]


def expand(db: Connection, grid: Grid, old_seeds: int = 0, old_arms: int = 0) -> list[Cell]:
    """The cells seed by seed. The first `old_seeds` of the first `old_arms` are left out."""
    rows = submissions.prepare(db, [spec for _, _, spec in grid.specs])
    _refuse_duplicates(grid, rows)
    labels = grid.labels
    return [
        Cell(labels[arm], row.with_seed(seed))
        for position, seed in enumerate(grid.seeds)
        for (_, arm, _), row in zip(grid.specs, rows, strict=True)
        if position >= old_seeds or arm >= old_arms
    ]


def keep_analyses(db: Connection, owner: str, grid: Grid, old_arms: int = 0) -> None:
    """Check the analyses that the new arms read, and give `owner` a request for each."""
    for arm, spec in {arm: spec for _, arm, spec in grid.specs}.items():
        if arm >= old_arms and spec.initializer.analysis_id() is not None:
            with at_position(arm):
                submissions.keep_analyses(db, owner, [spec])


def _refuse_duplicates(grid: Grid, rows: Sequence[JobRow[JobSpec]]) -> None:
    """Entries may differ as written, and be equal once presets and defaults are filled in."""
    seen: dict[str, tuple[int, int]] = {}
    for (network, arm, _), row in zip(grid.specs, rows, strict=True):
        if first := seen.get(row.arm):
            part = (
                "network" if first[0] != network else "initializer" if first[1] != arm else "recipe"
            )
            message = repeated(f"With its defaults filled in, this {part}")
            raise Invalid(message, field=grid_field(part, network, arm))
        seen[row.arm] = (network, arm)
