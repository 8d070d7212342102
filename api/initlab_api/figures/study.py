"""The runs behind a figure: an experiment's, or one job."""

from dataclasses import dataclass, replace
from typing import Self, TypeVar

from sqlalchemy import Connection

from initlab_api.figures.chart import chosen
from initlab_api.figures.options import ExperimentOptions, JobOptions
from initlab_shared.comparison import loading
from initlab_shared.comparison.compare import compare
from initlab_shared.comparison.curves import mean_curves
from initlab_shared.comparison.groups import headings
from initlab_shared.comparison.layers import mean_layers
from initlab_shared.comparison.runs import Arm, Group, Run, Selection
from initlab_shared.schemas.comparisons import (
    ArmCurves,
    ArmResult,
    Comparison,
    GroupHeading,
    GroupLayers,
    MeanCurves,
)
from initlab_shared.schemas.queries import CurvesQuery, LayersQuery
from initlab_shared.schemas.results import WITH_RESULT, State
from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.stored import read_spec
from initlab_shared.store.experiments import queries
from initlab_shared.store.search import listing

AnyArm = TypeVar("AnyArm", Arm, ArmResult, ArmCurves)
AnyGroup = TypeVar("AnyGroup", bound=GroupHeading)


@dataclass(frozen=True)
class Study:
    db: Connection
    selection: Selection
    labels: list[str]
    """Of all its arms. An arm's position here is its colour, whatever is shown."""
    options: ExperimentOptions

    @classmethod
    def of_experiment(cls, db: Connection, id: int, options: ExperimentOptions) -> Self:
        selection = loading.of_experiment(db, id)
        labels = queries.find(db, id).grid.labels
        chosen(labels, options.arm, "arm")
        return cls(db, selection, labels, options)

    @classmethod
    def of_job(cls, db: Connection, id: int, options: JobOptions) -> Self:
        """A job in an experiment has the label and colour of its arm there."""
        job = listing.find(db, "training", id)
        spec = read_spec(JobSpec, job.spec)
        label, labels = queries.arm_of(db, id) or (job.label, [job.label])
        # A comparison ignores the epochs of a failed or cancelled job. Its own figures show them.
        state: State = job.state if job.state in WITH_RESULT else "running"
        group = Group(spec, [Arm(label, spec, [Run(id, spec.seed, state, job.epoch)])])
        return cls(db, Selection([group]), labels, ExperimentOptions(**dict(options)))

    @property
    def metric(self) -> str:
        return self.selection.question.changed_by(self.options).metric

    def group_labels(self) -> list[str]:
        return [heading.label for heading in headings(self.selection.groups)]

    def comparison(self) -> Comparison:
        found = compare(self.db, self.selection, self.options)
        found.groups = self._chosen(found.groups)
        return found

    def curves(self) -> MeanCurves:
        found = mean_curves(self.db, self.selection, CurvesQuery(baseline=self.options.baseline))
        found.groups = self._chosen(found.groups)
        return found

    def first_group(self) -> tuple[str, Group]:
        """The label and the shown arms of the group that figures by layer describe."""
        labels = self.group_labels()
        first = chosen(labels, self.options.group, "group")[0]
        group = self.selection.groups[first]
        return labels[first], replace(group, arms=self.shown(group.arms))

    def layers(self, statistic: str, epochs: list[int]) -> GroupLayers:
        label, group = self.first_group()
        query = LayersQuery(statistic=[statistic], epoch=epochs)
        (found,) = mean_layers(self.db, Selection([group]), query).groups
        found.label = label
        return found

    def _chosen(self, groups: list[AnyGroup]) -> list[AnyGroup]:
        labels = [group.label for group in groups]
        return [groups[position] for position in chosen(labels, self.options.group, "group")]

    def shown(self, arms: list[AnyArm]) -> list[AnyArm]:
        return [arm for arm in arms if not self.options.arm or arm.label in self.options.arm]
