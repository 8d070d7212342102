"""Which runs are compared, sorted into groups and arms so that only like meets like."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Connection, Row, func, select

from initlab_shared import limits
from initlab_shared.errors import Invalid, unknown
from initlab_shared.schemas.results import ACTIVE, WITH_RESULT, State
from initlab_shared.specs.labels import arm_label, default_baseline
from initlab_shared.store.db.tables import experiments, jobs, requests
from initlab_shared.store.experiments import queries
from initlab_shared.store.experiments.queries import CELL_STATE, pinned_by
from initlab_shared.store.jobs.identity import digest, without_preset
from initlab_shared.store.search.filters import JobFilter

AnyRow = Row[*tuple[Any, ...]]

_COLUMNS = jobs.c[
    "id", "arm", "spec", "seed", "epoch", "precision", "provenance", "numerics",
    "network_plugin", "initializer_plugin",
]  # fmt: skip


@dataclass(frozen=True)
class Run:
    job_id: int
    seed: int
    state: State
    epoch: int | None
    """The last that is stored."""
    circumstances: dict[str, Any] = field(default_factory=dict)
    """What it ran on, by the name that a note gives it."""

    @property
    def has_result(self) -> bool:
        return self.state in WITH_RESULT

    @property
    def has_epochs(self) -> bool:
        return self.has_result or (self.state in ACTIVE and self.epoch is not None)

    def diverged_by(self, epoch: int) -> bool:
        return self.state == "diverged" and (self.epoch or 0) <= epoch


@dataclass(frozen=True)
class Arm:
    label: str
    initializer: dict[str, Any]
    runs: list[Run]
    """One for each seed, in the order of the seeds."""

    @property
    def seeds(self) -> list[int]:
        return [run.seed for run in self.runs]


@dataclass(frozen=True)
class Group:
    network: dict[str, Any]
    recipe: dict[str, Any]
    dataset: dict[str, Any]
    arms: list[Arm]


@dataclass(frozen=True)
class Selection:
    groups: list[Group]
    baseline: str | None
    """The one to use unless another is asked for."""
    looks: int = 1
    counts_looks: bool = False
    """Whether adding seeds would count as another look."""
    notes: Sequence[str] = ()

    def choose_baseline(self, asked: str | None) -> str | None:
        labels = {arm.label for group in self.groups for arm in group.arms}
        if asked is not None and labels and asked not in labels:
            raise Invalid(unknown("arm", asked, labels), field="baseline")
        return asked if asked is not None and labels else self.baseline


def of_experiment(db: Connection, experiment_id: int) -> Selection:
    query = select(*_COLUMNS, CELL_STATE.label("state"), requests.c.label)
    rows = db.execute(query.where(pinned_by(experiment_id)).order_by(requests.c.id)).all()
    # Read second, so that seeds which were added meanwhile never come without their look.
    experiment = queries.find(db, experiment_id)
    groups = _grouped(rows, [row.label for row in rows])
    return Selection(groups, experiment.baseline, experiment.looks, counts_looks=True)


def of_jobs(db: Connection, chosen: JobFilter) -> Selection:
    query = select(*_COLUMNS, jobs.c.state).where(chosen.where(db))
    most = limits.JOBS_PER_EXPERIMENT
    rows = db.execute(query.order_by(jobs.c.id).limit(most + 1)).all()
    if len(rows) > most:
        raise Invalid(f"More than {most} jobs match, which is past the limit. Narrow the filter.")
    # Anyone may queue a seed and cancel it, which must not take away everyone's verdict.
    cancelled = sum(row.state == "cancelled" for row in rows)
    rows = [row for row in rows if row.state != "cancelled"]
    specs = {row.arm: row.spec for row in rows}
    labels = {arm: arm_label(spec["initializer"]) for arm, spec in specs.items()}
    groups = _grouped(rows, [labels[row.arm] for row in rows])
    arms = [arm for group in groups for arm in group.arms]
    notes = [
        f"The filter on {name} picks runs by how they turned out, which biases every figure here."
        for name in chosen.on_results(db)
    ]
    if cancelled:
        notes.append(f"Jobs left out because they were cancelled: {cancelled}.")
    if repeats := len(rows) - sum(len(arm.runs) for arm in arms):
        rule = "The earliest job with a result stands for a seed"
        notes.append(f"Jobs left out because they repeat an arm's seed: {repeats}. {rule}.")
    names = {arm.label: arm.initializer["name"] for arm in arms}
    baseline = default_baseline(names) if names else None
    return Selection(groups, baseline, _looks(db, chosen), notes=notes)


def _looks(db: Connection, chosen: JobFilter) -> int:
    """Asking for an experiment's jobs by a filter does not undo its looks."""
    if "experiment" not in chosen.given:
        return 1
    named = chosen.matches(db, "experiment")
    return db.scalar(select(func.max(experiments.c.looks)).join(requests).where(named)) or 1


def _grouped(rows: Sequence[AnyRow], labels: Sequence[str]) -> list[Group]:
    specs = {row.arm: row.spec for row in rows}
    keys = {
        arm: digest([spec["network"], without_preset(spec["recipe"]), spec["dataset"]])
        for arm, spec in specs.items()
    }
    found: dict[str, dict[str, list[AnyRow]]] = {}
    for row, label in zip(rows, labels, strict=True):
        found.setdefault(keys[row.arm], {}).setdefault(label, []).append(row)
    return [_group(arms) for arms in found.values()]


def _group(arms: dict[str, list[AnyRow]]) -> Group:
    spec = next(iter(arms.values()))[0].spec
    return Group(
        spec["network"],
        spec["recipe"],
        spec["dataset"],
        [
            Arm(label, rows[0].spec["initializer"], _one_a_seed(rows))
            for label, rows in arms.items()
        ],
    )


def _one_a_seed(rows: Sequence[AnyRow]) -> list[Run]:
    """The earliest with a result, else under way: running a seed again must not replace it."""
    chosen: dict[int, Run] = {}
    for run in sorted(map(_run, rows), key=lambda r: (not r.has_result, r.state not in ACTIVE)):
        chosen.setdefault(run.seed, run)
    return [chosen[seed] for seed in sorted(chosen)]


def _run(row: AnyRow) -> Run:
    provenance = row.provenance or {}
    circumstances = {
        "precisions": row.precision,
        "hardware": provenance.get("device"),
        "code versions": provenance.get("code_version"),
        "PyTorch versions": provenance.get("torch_version"),
        "numerics versions": row.numerics,
        "versions of the network's plug-in": row.network_plugin,
        f"versions of the plug-in {row.spec['initializer']['name']}": row.initializer_plugin,
    }
    return Run(row.id, row.seed, row.state, row.epoch, circumstances)
