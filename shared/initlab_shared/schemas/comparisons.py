"""Comparisons as the API gives them."""

from typing import Any, Literal

from initlab_shared.schemas.base import FiniteFloat, Record
from initlab_shared.schemas.figures import Table
from initlab_shared.schemas.results import State

Verdict = Literal["better", "worse", "equivalent", "inconclusive", "pending"]
Test = Literal["paired_t", "welch_t", "signed_rank", "rank_sum"]
Series = list[float | None]


class Band(Record):
    """A mean over seeds at each epoch, with its 95% Student's t interval."""

    mean: Series
    """Null where there is no figure, as for a loss once a run has diverged."""
    low: Series
    """The interval's lower end. Null with fewer than two runs."""
    high: Series
    """The interval's upper end."""
    survivors_mean: Series | None = None
    """The mean of the runs that have not diverged by that epoch. Null if none diverges."""


class Curves(Record):
    """An arm's curves, in lists as long as `epochs`. Running jobs count as far as they have got."""

    epochs: list[int]
    """From 0 to the last that any of its runs has reached."""
    n: list[int]
    """The runs behind each point, diverged ones included."""
    diverged: list[int]
    """The runs that have diverged by each epoch."""
    scores: dict[str, Band]
    """By score, such as `test_accuracy`. Validation scores appear where there is a split."""
    differences: dict[str, Band] | None
    """By score: this arm less the baseline, over the seeds they share. Null for the baseline."""


class SeedValue(Record):
    """One run of an arm."""

    seed: int
    """Its seed."""
    job_id: int
    """Its job."""
    state: State
    """Its job's state."""
    value: FiniteFloat
    """Null without a result, and for what ranks worst: a diverged loss, a target never reached."""


class Contrast(Record):
    """An arm set against the baseline."""

    difference: FiniteFloat = None
    """The arm's mean less the baseline's, in the metric's units."""
    points: FiniteFloat = None
    """For an accuracy, the difference in percentage points."""
    ratio: FiniteFloat = None
    """The arm's mean over the baseline's."""
    ci: tuple[float, float] | None = None
    """The 95% Student's t interval of the difference, not corrected for other contrasts."""
    pairs: int
    """Seeds with a result in both arms."""
    wins: int
    """Of those, the seeds on which this arm did better."""
    losses: int
    """Of those, the seeds on which it did worse."""
    test: Test | None = None
    """The test that decides. Null with fewer than two results in either arm."""
    p_value: FiniteFloat = None
    """Its two-sided p-value."""
    p_adjusted: FiniteFloat = None
    """After Holm's correction over all contrasts, times the looks. 1 while seeds are missing."""
    tests: dict[Test, float] = {}  # noqa: RUF012
    """The p-values of the t-test, where it can be computed, and of the rank test."""
    p_equivalence: FiniteFloat = None
    """Given a margin: that of the two one-sided tests, corrected like `p_adjusted`."""
    seeds_needed: int | None = None
    """When inconclusive: the seeds an arm that would settle a difference of `gap` 4 times in 5."""
    gap: FiniteFloat = None
    """The difference that `seeds_needed` is for."""
    scale_ratio: FiniteFloat = None
    """Measured initial std over the baseline's: the median of the layers that differ, or of all."""
    scale_differs: bool = False
    """Whether any layer's differs beyond chance, so that this tests scale as well as shape."""
    verdict: Verdict
    """`pending` until the planned seeds of both arms have ended."""
    sentence: str
    """The verdict in plain words."""


class ArmHeading(Record):
    label: str
    """The arm's name."""
    initializer: dict[str, Any]
    """Its initializer, with every option."""


class ArmResult(ArmHeading):
    """An arm's results on the metric."""

    learning_rate: float
    """Its learning rate: with `best_rate`, the one chosen."""
    n: int
    """Runs with a result, diverged ones included."""
    diverged: int
    """Runs that had diverged by the epoch compared. They score chance, and rank worst on loss."""
    failed: int
    """Runs ended by an error."""
    cancelled: int
    """Runs withdrawn."""
    unfinished: int
    """Runs queued or running."""
    never_reached: int | None
    """With `reach`: the runs that never got there. They rank worst."""
    mean: FiniteFloat
    """Null without a result, or if a run ranks worst and so has no value."""
    std: FiniteFloat
    """Sample standard deviation over seeds."""
    ci: tuple[float, float] | None
    """The 95% Student's t interval of the mean."""
    survivors_mean: FiniteFloat
    """The mean without the runs that diverged or rank worst."""
    train_loss: FiniteFloat
    """Mean training loss at the epoch compared, of the runs that had not diverged."""
    values: list[SeedValue]
    """Each seed's run."""
    vs_baseline: Contrast | None = None
    """Null for the baseline itself, and in a group that lacks it."""
    curves: Curves | None = None
    """With `curves=true`: its mean curves."""


class GroupHeading(Record):
    label: str
    """The network, and what else sets this group apart from the others."""
    network: dict[str, Any]
    """The network, with every option."""
    recipe: dict[str, Any]
    """The recipe. With `best_rate`, its `learning_rate` is the list of those tried."""
    dataset: dict[str, Any]
    """The dataset and its sizes."""


class GroupResult(GroupHeading):
    """Arms that share a network, a recipe and a dataset."""

    epoch: int
    """The epoch compared, or the last of those that the metric covers."""
    arms: list[ArmResult]
    """Its arms, the baseline among them."""
    notes: list[str]
    """What else differs between its runs: precision, hardware, code, initial scale."""


class Verdicts(Record):
    baseline: str | None
    """The baseline's label. Null if no job matches."""
    metric: str
    """The score compared."""
    description: str
    """What was compared, in words."""
    unit: Literal["accuracy", "loss", "epochs"]
    """Of values, means and differences. Accuracy is a fraction. Of the others, lower is better."""
    contrasts: int
    """The size of the family that Holm's correction covers."""
    looks: int
    """What p-values are multiplied by, since seeds were added after results existed."""
    groups: list[GroupResult]
    """One for each network, recipe and dataset."""
    notes: list[str]
    """What bears on every verdict."""


class Comparison(Verdicts):
    """Arms set against a baseline, group by group."""

    table: Table
    """The same results as text, ready to print."""


class ArmCurves(Curves, ArmHeading):
    """An arm's mean curves."""


class GroupCurves(GroupHeading):
    """The mean curves of arms that share a network, a recipe and a dataset."""

    arms: list[ArmCurves]
    """Its arms, the baseline among them."""


class MeanCurves(Record):
    """Mean curves with bands, for each arm."""

    baseline: str | None
    """The label of the arm that `differences` are taken from. Null if no job matches."""
    groups: list[GroupCurves]
    """One for each network, recipe and dataset."""


class ArmLayers(ArmHeading):
    """An arm's layer statistics, averaged over its seeds."""

    epochs: list[int]
    """The epochs that have figures."""
    n: list[int]
    """The runs behind each epoch. A run that has diverged has no figures from then on."""
    statistics: dict[str, list[Series]]
    """By statistic: a row for each of `epochs`, with a mean for each of the group's `layers`."""


class GroupLayers(GroupHeading):
    """The layer statistics of arms that share a network, a recipe and a dataset."""

    layers: list[str]
    """The network's weight layers, in order. Empty until a job has started."""
    kinds: list[str]
    """For each layer: `conv`, `linear` or `norm`."""
    arms: list[ArmLayers]
    """Its arms."""


class MeanLayers(Record):
    """Layer statistics by layer and epoch, for each arm."""

    groups: list[GroupLayers]
    """One for each network, recipe and dataset."""
