"""Each arm's result on the metric, at its own best learning rate if that is asked for."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite, isinf, nan

import numpy as np
from sqlalchemy import Connection

from initlab_shared.comparison import scores
from initlab_shared.comparison.findings import summarize
from initlab_shared.comparison.intervals import mean_of
from initlab_shared.comparison.metrics import Metric
from initlab_shared.comparison.runs import Group
from initlab_shared.comparison.samples import Outcome, Sample, best_rate, mean
from initlab_shared.comparison.scores import Trajectories
from initlab_shared.schemas.comparisons import ArmResult, SeedValue


@dataclass(frozen=True)
class MeasuredArm:
    """One label's runs, with a sample for each learning rate that it may choose from."""

    samples: list[Sample]
    chosen: Sample
    trajectories: Trajectories
    """Of the chosen rate."""


def measure(
    db: Connection, groups: Sequence[Group], metric: Metric, curves: bool
) -> list[MeasuredArm]:
    """The groups differ only in their learning rate. With `curves`, every score is loaded whole."""
    needed = (
        metric.question.metric,
        metric.validation,
        metric.accuracy,
        metric.plain,
        "train_loss",
    )
    by_label: dict[str, dict[float, Trajectories]] = {}
    for group in groups:
        names = [name for name in scores.measured(group) if curves or name in needed]
        span = group.epochs if curves else metric.span(group.spec.recipe)
        for each in scores.load(db, group, names, span):
            by_label.setdefault(each.arm.label, {})[group.spec.recipe.learning_rate] = each
    measured = []
    for by_rate in by_label.values():
        samples = [_sample(by_rate[rate], metric) for rate in sorted(by_rate)]
        chosen = best_rate(samples)
        measured.append(MeasuredArm(samples, chosen, by_rate[chosen.learning_rate]))
    return measured


def result(measured: MeasuredArm, metric: Metric) -> ArmResult:
    loaded, results = measured.trajectories, measured.chosen.results()
    arm, end = loaded.arm, metric.question.end(loaded.arm.spec.recipe)
    values = [outcome.value for outcome in results]
    estimate = mean_of(np.array(values)) if len(values) > 1 and mean(values) is not None else None
    states = Counter(run.state for each in measured.samples for run in each.outcomes.values())
    ended = np.array([run.has_result for run in arm.runs])
    diverged = np.array([run.diverged_by(end) for run in arm.runs])
    plain = metric.values(loaded, metric.plain)[ended].tolist()
    return ArmResult(
        **arm.heading,
        learning_rate=measured.chosen.learning_rate,
        n=len(values),
        broken=sum(outcome.broken for outcome in results),
        diverged=int(diverged.sum()),
        failed=states["failed"],
        cancelled=states["cancelled"],
        unfinished=states["queued"] + states["running"],
        never_reached=sum(map(isinf, values)) if metric.question.reach else None,
        mean=mean(values),
        std=estimate.std if estimate else None,
        ci=estimate.interval() if estimate else None,
        plain_mean=mean(plain) if metric.question.is_averaged else None,
        survivors_mean=mean([outcome.value for outcome in results if not outcome.broken]),
        train_loss=mean(loaded.at("train_loss", end)[ended & ~diverged].tolist()),
        findings=summarize(arm.runs, end),
        values=[
            SeedValue(
                seed=run.seed,
                job_id=run.job_id,
                state=run.state,
                value=outcome.value,
                broken=outcome.broken,
            )
            for run, outcome in zip(arm.runs, measured.chosen.outcomes.values(), strict=True)
        ],
    )


def notes_on_rates(measured: MeasuredArm) -> list[str]:
    """Why the chosen learning rate may not be the arm's best."""
    samples, chosen = measured.samples, measured.chosen
    if not chosen.results():
        return []
    notes = []
    for sample in samples:
        broken = sum(outcome.broken for outcome in sample.results())
        if broken and _survivors_validation(sample) > _survivors_validation(chosen):
            notes.append(
                f"For {chosen.label}, rate {sample.learning_rate:g} does better when it trains, "
                f"but was passed over: {broken} of its {len(sample.results())} runs broke."
            )
    if chosen is samples[0] or chosen is samples[-1]:
        notes.append(
            f"The best rate of {chosen.label}, {chosen.learning_rate:g}, is at the edge of those "
            "tried."
        )
    return notes


def _survivors_validation(sample: Sample) -> float:
    values = [run.validation for run in sample.results() if not run.broken]
    found = mean([value for value in values if isfinite(value)])
    return nan if found is None else found


def _sample(loaded: Trajectories, metric: Metric) -> Sample:
    arm, question = loaded.arm, metric.question
    values = metric.values(loaded, question.metric).tolist()
    validation = [nan] * len(values)
    if question.best_rate:
        validation = (metric.sign * metric.values(loaded, metric.validation)).tolist()
    end, at_chance = question.end(arm.spec.recipe), metric.at_chance(loaded).tolist()
    outcomes = {
        run.seed: Outcome(run.state, value, guessing or run.diverged_by(end), held_out)
        if run.has_result
        else Outcome(run.state)
        for run, value, guessing, held_out in zip(
            arm.runs, values, at_chance, validation, strict=True
        )
    }
    return Sample(arm.label, arm.spec.recipe.learning_rate, outcomes)
