"""What a grid would cost: the jobs that it needs, and their time going by past runs."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from sqlalchemy import Connection, Row, func, select

from initlab_shared.schemas.experiments import Plan
from initlab_shared.store import workers
from initlab_shared.store.db.dialects import among
from initlab_shared.store.db.tables import epochs, jobs
from initlab_shared.store.experiments.cells import Cell
from initlab_shared.store.jobs import submissions
from initlab_shared.store.jobs.identity import Columns, SpecDict

_RECENT_RUNS = 200


def plan(db: Connection, cells: Sequence[Cell], labels: list[str], force: bool) -> Plan:
    wanted = [cell.columns for cell in cells]
    old = {} if force else submissions.reusable(db, wanted)
    new = [columns for columns in wanted if columns["identity"] not in old]
    seconds, basis = _estimate(db, new)
    return Plan(
        job_count=len(wanted),
        new_count=len(new),
        reused_count=len(old),
        reused_job_ids=sorted(old.values()),
        labels=labels,
        device=wanted[0]["device"],
        precision=wanted[0]["precision"],
        estimated_seconds=seconds,
        estimate_basis=basis,
    )


def _estimate(db: Connection, new: Sequence[Columns]) -> tuple[float | None, str]:
    if not new:
        return 0, "Every job would be reused."
    device, precision = new[0]["device"], new[0]["precision"]
    past = {name: _recent(db, name, device, precision) for name in {job["network"] for job in new}}
    seconds, used = {}, set[int]()
    for arm, spec in {job["arm"]: job["spec"] for job in new}.items():
        alike = _most_alike(spec, past[spec["network"]["name"]])
        if not alike:
            return None, (
                f"No past run has trained this {spec['network']['name']} at batch size "
                f"{spec['recipe']['batch_size']} with this device and precision."
            )
        pace = median(run.seconds / _work(run.spec) for run in alike)
        seconds[arm] = pace * _work(spec) * spec["recipe"]["epochs"] + pace * _test_work(spec)
        used.update(run.id for run in alike)
    each = [seconds[job["arm"]] for job in new]
    slots = sum(w.slots for w in workers.live(db) if w.device == device and not w.paused)
    room = (
        f"Live slots: {slots}, taken to be free." if slots else "No worker is live: for one slot."
    )
    basis = f"Past runs of the same network and batch size: {len(used)}. {room}"
    return round(max(sum(each) / max(slots, 1), *each), 2), basis


def _recent(
    db: Connection, network: str, device: str, precision: str
) -> Sequence[Row[int, Any, float]]:
    """The latest runs, each with the mean time of its epochs."""
    like = (jobs.c.network == network, jobs.c.device == device, jobs.c.precision == precision)
    latest = select(jobs.c.id).where(*like, jobs.c.state == "succeeded", jobs.c.epoch > 0)
    ids = db.scalars(latest.order_by(jobs.c.id.desc()).limit(_RECENT_RUNS)).all()
    trained = (epochs.c.job_id == jobs.c.id, epochs.c.epoch > 0)
    seconds = select(func.avg(epochs.c.seconds)).where(*trained).scalar_subquery()
    query = select(jobs.c.id, jobs.c.spec, seconds.label("seconds")).where(among(jobs.c.id, ids))
    return [run for run in db.execute(query) if run.seconds is not None]


def _most_alike(spec: SpecDict, runs: Sequence[Row[int, Any, float]]) -> list[Row[int, Any, float]]:
    """Runs on as many images where there are any, since an epoch also has a fixed cost."""
    alike = [
        run
        for run in runs
        if run.spec["network"] == spec["network"]
        and run.spec["recipe"]["batch_size"] == spec["recipe"]["batch_size"]
    ]
    return [run for run in alike if _work(run.spec) == _work(spec)] or alike


def _work(spec: SpecDict) -> float:
    """An epoch, counted in training images."""
    trained: int = spec["dataset"]["train_size"] - spec["recipe"]["validation_size"]
    return trained + _test_work(spec)


def _test_work(spec: SpecDict) -> float:
    """A forward pass is about a third of a training step's arithmetic."""
    tested: int = spec["dataset"]["test_size"] + spec["recipe"]["validation_size"]
    return tested / 3
