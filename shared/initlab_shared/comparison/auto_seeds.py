"""Automatic seeds: once a batch has ended, give the open contrasts their next one."""

import logging
import threading

from sqlalchemy import Connection

from initlab_shared.comparison import loading
from initlab_shared.comparison.compare import compare
from initlab_shared.comparison.groups import across_rates
from initlab_shared.comparison.runs import Selection
from initlab_shared.process import repeat
from initlab_shared.schemas.queries import ComparisonQuery
from initlab_shared.store.db.database import Database
from initlab_shared.store.experiments import batches

log = logging.getLogger(__name__)


def start(database: Database, stop: threading.Event) -> None:
    """Every API and worker process does this, so it goes on while any of them is up."""

    def add_automatic_seeds() -> None:
        add_batches(database)

    repeat(add_automatic_seeds, 0.5, stop)


def add_batches(database: Database) -> None:
    """One experiment's error delays no other. The first is raised at the end, for the log."""
    with database.read() as db:
        due = batches.due(db)
    errors = []
    for experiment_id in due:
        try:
            with database.read() as db:
                selection = loading.of_experiment(db, experiment_id)
                wanted = _seeds_wanted(db, selection)
            assert selection.experiment is not None
            with database.write() as db:
                added = batches.add(db, selection.experiment, wanted)
        except Exception as error:
            errors.append(error)
        else:
            if added:
                log.info("experiment=%d gets %d more runs", experiment_id, added)
    if errors:
        raise errors[0]


def _seeds_wanted(db: Connection, selection: Selection) -> dict[int, int]:
    """The number of seeds that each open arm and its baseline need, by one of the arm's jobs."""
    found = compare(db, selection, ComparisonQuery())
    groups = selection.groups
    parts = across_rates(groups) if selection.question.best_rate else [[group] for group in groups]
    wanted: dict[int, int] = {}
    for result, members in zip(found.groups, parts, strict=True):
        seeds = {
            arm.label: arm.vs_baseline.next_checkpoint or 0
            for arm in result.arms
            if arm.vs_baseline
        }
        seeds[str(found.baseline)] = max(seeds.values())
        wanted |= {arm.runs[0].job_id: seeds[arm.label] for group in members for arm in group.arms}
    return {job_id: seeds for job_id, seeds in wanted.items() if seeds}
