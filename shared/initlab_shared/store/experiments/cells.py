"""From a grid to its cells: the one job that each network, recipe, arm and seed asks for."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy import Connection

from initlab_shared.errors import Invalid
from initlab_shared.specs.experiments import Grid, readdress, repeated
from initlab_shared.specs.jobs import JobSpec
from initlab_shared.store import workers
from initlab_shared.store.jobs import identity, submissions
from initlab_shared.store.jobs.identity import PLUGIN_KINDS, Columns


@dataclass(frozen=True)
class Cell:
    label: str
    key: str
    columns: Columns


def expand(db: Connection, grid: Grid, old_seeds: int = 0, old_arms: int = 0) -> list[Cell]:
    """The cells seed by seed, without those that the first seeds and arms have between them."""
    _check_names(db, grid)
    places = grid.specs
    prepared = submissions.prepare(db, [spec for _, _, spec in places])
    _refuse_twins(places, prepared)
    labels = grid.labels
    return [
        Cell(labels[arm], f"{columns['arm']}-{seed}", _with_seed(columns, seed))
        for position, seed in enumerate(grid.seeds)
        for (_, arm, _), columns in zip(places, prepared, strict=True)
        if position >= old_seeds or arm >= old_arms
    ]


def keep_analyses(db: Connection, owner: str, grid: Grid, old_arms: int = 0) -> None:
    """Check the analyses that the new arms draw from, and make `owner` want them too."""
    for arm, spec in {arm: spec for _, arm, spec in grid.specs}.items():
        if arm >= old_arms and spec.initializer.analysis_id() is not None:
            with _blaming(arm):
                submissions.keep_analyses(db, owner, [spec])


def _with_seed(columns: Columns, seed: int) -> Columns:
    needs = {kind: columns[f"{kind}_plugin"] for kind in PLUGIN_KINDS}
    return identity.training_columns(columns["spec"] | {"seed": seed}, needs)


def _check_names(db: Connection, grid: Grid) -> None:
    """Check plug-ins one by one, since a whole submission's error does not say which it was."""
    plugins = workers.plugins(workers.known(db))
    for position, network in enumerate(grid.networks):
        with _blaming(position):
            identity.complete("network", network.model_dump(), plugins)
    for position, arm in enumerate(grid.initializers):
        with _blaming(position):
            identity.complete("initializer", arm.initializer.model_dump(), plugins)


def _refuse_twins(places: Sequence[tuple[int, int, JobSpec]], prepared: Sequence[Columns]) -> None:
    """Entries may differ as written, and be the same once presets and defaults are filled in."""
    seen: dict[str, tuple[int, int]] = {}
    for (network, arm, _), columns in zip(places, prepared, strict=True):
        if twin := seen.get(columns["arm"]):
            part = (
                "network" if twin[0] != network else "initializer" if twin[1] != arm else "recipe"
            )
            message = repeated(f"With its defaults filled in, this {part}")
            raise Invalid(message, field=readdress(part, network, arm))
        seen[columns["arm"]] = (network, arm)


@contextmanager
def _blaming(position: int) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        error.field = readdress(error.field or "", position, position)
        raise
