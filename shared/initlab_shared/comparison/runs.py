"""Runs, sorted into arms and into groups that share a network, a recipe and a dataset."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from initlab_shared.schemas.results import ACTIVE, WITH_RESULT, Finding, State
from initlab_shared.specs.identity import group_key
from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.labels import choose_baseline
from initlab_shared.specs.questions import Question
from initlab_shared.store.experiments.queries import StoredExperiment


@dataclass(frozen=True)
class Run:
    job_id: int
    seed: int
    state: State
    epoch: int | None
    """The last that is stored."""
    environment: dict[str, Any] = field(default_factory=dict)
    """What it ran on, under the names that notes use."""
    findings: Sequence[Finding] = ()
    lacks_averaged: bool = False
    """Whether 0.1.0 stored its scores, and so without the averaged read-out."""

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
    spec: JobSpec
    """Of any of its runs."""
    runs: list[Run]
    """One for each seed, in the order of the seeds."""

    @property
    def seeds(self) -> list[int]:
        return [run.seed for run in self.runs]

    @property
    def heading(self) -> dict[str, Any]:
        """The fields of `ArmHeading`."""
        return {"label": self.label, "initializer": self.spec.initializer.model_dump()}


@dataclass(frozen=True)
class Group:
    spec: JobSpec
    """Of any of its runs."""
    arms: list[Arm]

    @property
    def runs(self) -> list[Run]:
        return [run for arm in self.arms for run in arm.runs]

    @property
    def lacks_averaged(self) -> bool:
        return any(run.lacks_averaged and run.has_epochs for run in self.runs)

    @property
    def epochs(self) -> range:
        return range(self.spec.recipe.epochs + 1)


@dataclass(frozen=True)
class Selection:
    """The runs that a request is about."""

    groups: list[Group]
    experiment: StoredExperiment | None = None
    planned: Sequence[JobSpec] = ()
    """A spec of each of the experiment's groups, including any that a filter has left out."""
    notes: Sequence[str] = ()

    @property
    def question(self) -> Question:
        """The one that is answered unless the request changes it."""
        if self.experiment:
            return self.experiment.question
        is_old = any(group.lacks_averaged for group in self.groups)
        return Question(metric="test_accuracy") if is_old else Question()

    def choose_baseline(self, asked: str | None) -> str | None:
        if self.experiment:
            return self.experiment.grid.choose_baseline(asked or self.experiment.baseline)
        names = {a.label: a.spec.initializer.name for group in self.groups for a in group.arms}
        return choose_baseline(asked, names) if names else None


def grouped(arms: Iterable[Arm]) -> list[Group]:
    """Arms of one group with the same label are merged."""
    found: dict[str, dict[str, list[Arm]]] = {}
    for arm in arms:
        found.setdefault(group_key(arm.spec), {}).setdefault(arm.label, []).append(arm)
    merged = ([_merged(parts) for parts in by_label.values()] for by_label in found.values())
    return [Group(arms[0].spec, arms) for arms in merged]


def _merged(parts: Sequence[Arm]) -> Arm:
    """A seed keeps its earliest result, so running it again cannot replace an unwelcome one.

    Only a result with the averaged read-out replaces one without.
    """
    chosen: dict[int, Run] = {}
    runs = (run for part in parts for run in part.runs)
    for run in sorted(runs, key=_preference):
        chosen.setdefault(run.seed, run)
    return Arm(parts[0].label, parts[0].spec, [chosen[seed] for seed in sorted(chosen)])


def _preference(run: Run) -> tuple[bool, bool, bool, int]:
    return not run.has_result, run.state not in ACTIVE, run.lacks_averaged, run.job_id
