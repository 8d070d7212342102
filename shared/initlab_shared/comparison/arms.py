"""Each arm's result on the metric, at its own best learning rate if that is asked for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from sqlalchemy import Connection

from initlab_shared.comparison import scores
from initlab_shared.comparison.intervals import Floats, mean_of
from initlab_shared.comparison.metrics import Metric
from initlab_shared.comparison.runs import Group
from initlab_shared.comparison.samples import Sample, has_spread, mean
from initlab_shared.comparison.scores import Trajectories
from initlab_shared.schemas.comparisons import ArmResult, SeedValue


@dataclass(frozen=True)
class Measured:
    trajectories: Trajectories
    learning_rate: float
    sample: Sample
    train_loss: Floats
    """At the epoch compared, in the order of the sample."""
    merit: tuple[float, float]
    """To choose a rate by: the share of runs with a validation value, then their signed mean."""


def span_to_load(group: Group, metric: Metric) -> range:
    return group.epochs if metric.question.curves else metric.span(group.spec.recipe)


def measure(db: Connection, group: Group, metric: Metric) -> list[Measured]:
    needed = (metric.question.metric, metric.validation, "train_loss")
    names = [name for name in scores.measured(group) if metric.question.curves or name in needed]
    loaded = scores.load(db, group, names, span_to_load(group, metric))
    return [_measure(each, group, metric) for each in loaded]


def at_best_rates(arms: Sequence[Measured]) -> tuple[list[Measured], list[str]]:
    """Of each label the best on validation, whose verdict waits for every rate; and any notes."""
    by_label: dict[str, list[Measured]] = {}
    for each in arms:
        by_label.setdefault(each.sample.label, []).append(each)
    chosen, notes = [], []
    for label, tried in by_label.items():
        tried.sort(key=lambda each: each.learning_rate)
        best = max(tried, key=lambda each: each.merit)
        states = Counter(state for each in tried for state in each.sample.states.elements())
        chosen.append(replace(best, sample=replace(best.sample, states=states)))
        if len(best.sample.values) and (best is tried[0] or best is tried[-1]):
            notes.append(
                f"The best rate of {label}, {best.learning_rate:g}, is at the edge of those tried, "
                "so a better one may lie beyond."
            )
    return chosen, notes


def result(measured: Measured, metric: Metric) -> ArmResult:
    arm, sample = measured.trajectories.arm, measured.sample
    values, spread = sample.values, has_spread(sample.values)
    by_seed = dict(zip(sample.seeds.tolist(), values.tolist(), strict=True))
    return ArmResult(
        **arm.heading,
        learning_rate=measured.learning_rate,
        n=len(values),
        diverged=int(sample.diverged.sum()),
        failed=sample.states["failed"],
        cancelled=sample.states["cancelled"],
        unfinished=sample.unfinished,
        never_reached=int(np.isinf(values).sum()) if metric.question.reach else None,
        mean=mean(values),
        std=float(values.std(ddof=1)) if spread else None,
        ci=mean_of(values).interval() if spread else None,
        survivors_mean=mean(values[sample.sound]),
        train_loss=mean(measured.train_loss[~sample.diverged]),
        values=[
            SeedValue(
                seed=run.seed, job_id=run.job_id, state=run.state, value=by_seed.get(run.seed)
            )
            for run in arm.runs
        ],
    )


def _measure(loaded: Trajectories, group: Group, metric: Metric) -> Measured:
    runs, span = loaded.arm.runs, metric.span(group.spec.recipe)
    ended = np.array([run.has_result for run in runs])
    sample = Sample(
        loaded.arm.label,
        seeds=np.array(loaded.arm.seeds)[ended],
        values=metric.values(loaded, metric.question.metric, span)[ended],
        diverged=np.array([run.diverged_by(span[-1]) for run in runs])[ended],
        resolution=metric.resolution(group),
        states=Counter(run.state for run in runs),
    )
    sample = replace(sample, collapsed=metric.collapsed(sample.values[sample.sound]))
    merit = (-1.0, 0.0)
    if metric.question.best_rate and ended.any():
        held_out = metric.values(loaded, metric.validation, span)[ended]
        finite = np.isfinite(held_out)
        merit = (float(finite.mean()), metric.sign * (mean(held_out[finite]) or 0))
    train_loss = loaded.scores["train_loss"][ended, loaded.epochs.index(span[-1])]
    return Measured(loaded, group.spec.recipe.learning_rate, sample, train_loss, merit)
