"""The comparison itself: measure each group, then judge all their contrasts together."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from initlab_shared.comparison import arms, scores, sentences
from initlab_shared.comparison.curves import curves_of
from initlab_shared.comparison.evidence import Evidence, weigh
from initlab_shared.comparison.groups import headings, mixtures
from initlab_shared.comparison.metrics import Metric
from initlab_shared.comparison.runs import Group, Selection
from initlab_shared.comparison.samples import mean
from initlab_shared.comparison.scale import ScaleGap, initial_scales, scale_gap
from initlab_shared.comparison.table import comparison_table
from initlab_shared.comparison.verdicts import Judgement, Outlook, Rules, judge, outlook
from initlab_shared.schemas.comparisons import (
    ArmResult,
    Comparison,
    Contrast,
    GroupHeading,
    GroupResult,
    Verdicts,
)
from initlab_shared.schemas.questions import ComparisonQuestion
from initlab_shared.specs.identity import group_key


@dataclass(frozen=True)
class _Awaiting:
    """A contrast that waits for the others, since Holm's correction covers them all."""

    result: ArmResult
    evidence: Evidence
    scale: ScaleGap | None


def compare(db: Connection, selection: Selection, question: ComparisonQuestion) -> Comparison:
    metric, baseline = Metric(question), selection.choose_baseline(question.baseline)
    groups, notes = _answerable(selection.groups, metric)
    scores.check_size((group, arms.span_to_load(group, metric)) for group in groups)
    parts = _across_rates(groups) if question.best_rate else [[group] for group in groups]
    results, family = [], []
    for heading, members in zip(_headings(parts, question.best_rate), parts, strict=True):
        result, awaiting = _group(db, heading, members, metric, baseline)
        results.append(result)
        family += awaiting
    rules = Rules(
        metric.sign, question.margin, question.gap, selection.looks, selection.counts_looks
    )
    for each, judged in zip(family, judge([each.evidence for each in family], rules), strict=True):
        ahead = outlook(judged, rules, len(family))
        each.result.vs_baseline = _contrast(judged, metric, ahead, each.scale)
    if (looks := selection.looks) > 1:
        notes.append(
            f"Seeds were added after results existed, so p is multiplied by {looks} looks."
        )
    found = Verdicts(
        baseline=baseline,
        metric=question.metric,
        description=metric.description(),
        unit=metric.unit,
        contrasts=len(family),
        looks=looks,
        groups=results,
        notes=[*selection.notes, *notes],
    )
    return Comparison(**dict(found), table=comparison_table(found))


def _answerable(groups: Sequence[Group], metric: Metric) -> tuple[list[Group], list[str]]:
    """The groups that can answer the question, and a note on each that cannot. One must."""
    errors = [metric.incompatibility(group.spec.recipe) for group in groups]
    if errors and errors[0] and all(errors):
        raise errors[0]
    labels = (heading.label for heading in headings(groups))
    notes = [f"Left out: {label}. {why}" for label, why in zip(labels, errors, strict=True) if why]
    return [group for group, why in zip(groups, errors, strict=True) if not why], notes


def _across_rates(groups: Sequence[Group]) -> list[list[Group]]:
    """The sets of groups that differ only in their learning rate."""
    alike: dict[str, list[Group]] = {}
    for group in groups:
        alike.setdefault(group_key(group.spec, across_rates=True), []).append(group)
    return list(alike.values())


def _headings(parts: Sequence[Sequence[Group]], best_rate: bool) -> list[GroupHeading]:
    found = headings(
        [members[0] for members in parts], without={"learning_rate"} if best_rate else set()
    )
    for heading, members in zip(found, parts, strict=True):
        if best_rate:
            heading.recipe["learning_rate"] = sorted(g.spec.recipe.learning_rate for g in members)
    return found


def _group(
    db: Connection,
    heading: GroupHeading,
    members: Sequence[Group],
    metric: Metric,
    baseline: str | None,
) -> tuple[GroupResult, list[_Awaiting]]:
    measured = [each for group in members for each in arms.measure(db, group, metric)]
    notes: list[str] = []
    if metric.question.best_rate:
        measured, notes = arms.at_best_rates(measured)
    results = [arms.result(each, metric) for each in measured]
    loaded = [each.trajectories for each in measured]
    if metric.question.curves:
        for result, curves in zip(results, curves_of(loaded, baseline), strict=True):
            result.curves = curves
    notes += mixtures(run for each in loaded for run in each.arm.runs)
    awaiting = _against(db, measured, results, baseline)
    notes += [
        sentences.scale_note(c.evidence, c.scale) for c in awaiting if c.scale and c.scale.differing
    ]
    if all(result.label != baseline for result in results):
        notes.append(f"The baseline, {baseline}, has no run in this group.")
    epoch = metric.end(members[0].spec.recipe)
    return GroupResult(**dict(heading), epoch=epoch, arms=results, notes=notes), awaiting


def _against(
    db: Connection, measured: list[arms.Measured], results: list[ArmResult], baseline: str | None
) -> list[_Awaiting]:
    base = next((place for place, each in enumerate(results) if each.label == baseline), None)
    if base is None or len(results) == 1:
        return []
    scales = initial_scales(db, [each.trajectories.arm for each in measured])
    return [
        _Awaiting(result, weigh(each.sample, measured[base].sample), scale_gap(scale, scales[base]))
        for each, result, scale in zip(measured, results, scales, strict=True)
        if result.label != baseline
    ]


def _contrast(
    judged: Judgement, metric: Metric, ahead: Outlook, scale: ScaleGap | None
) -> Contrast:
    evidence = judged.evidence
    own, base = mean(evidence.arm.values), mean(evidence.baseline.values)
    difference = None if own is None or base is None else own - base
    return Contrast(
        difference=difference,
        points=100 * difference if difference is not None and metric.unit == "accuracy" else None,
        ratio=own / base if own is not None and base else None,
        ci=evidence.estimate.interval() if evidence.estimate else None,
        pairs=len(evidence.gaps),
        wins=int((evidence.gaps * metric.sign > 0).sum()),
        losses=int((evidence.gaps * metric.sign < 0).sum()),
        test=evidence.test,
        p_value=evidence.tests[evidence.test] if evidence.test else None,
        p_adjusted=judged.p_adjusted if evidence.test else None,
        tests=evidence.tests,
        p_equivalence=judged.p_equivalence if evidence.test else None,
        seeds_needed=ahead.seeds,
        gap=ahead.gap,
        scale_ratio=scale.ratio if scale else None,
        scale_differs=bool(scale and scale.differing),
        verdict=judged.verdict,
        sentence=sentences.sentence(judged, metric, ahead, scale),
    )
