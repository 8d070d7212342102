"""One arm against the baseline, as the API gives it."""

from math import isfinite

from initlab_shared.comparison.metrics import Metric
from initlab_shared.comparison.power import SeedsNeeded, seeds_needed
from initlab_shared.comparison.scale import ScaleGap
from initlab_shared.comparison.sentences import Sentence
from initlab_shared.comparison.stopping import Judgement, Schedule
from initlab_shared.schemas.comparisons import Contrast


def contrast(
    labels: tuple[str, str],
    judged: Judgement,
    schedule: Schedule,
    metric: Metric,
    scale: ScaleGap | None,
) -> Contrast:
    """`labels` are the arm's and the baseline's."""
    evidence, unit = judged.evidence, metric.question.unit
    difference, base = evidence.difference, evidence.baseline_mean
    needed = _seeds_needed(judged, schedule, metric)
    # A broken run loses to one that trained, and two broken runs tie.
    leads = [
        base.broken - own.broken
        if own.broken or base.broken
        else metric.sign * (own.value - base.value)
        for own, base in evidence.pairs.values()
    ]
    return Contrast(
        verdict=evidence.verdict,
        sentence=str(Sentence(*labels, unit, judged, schedule, needed)),
        difference=difference,
        points=100 * difference if difference is not None and unit == "accuracy" else None,
        ratio=1 + difference / base if difference is not None and base else None,
        ci=evidence.interval,
        level=evidence.level,
        margin=evidence.margin,
        checkpoint=judged.checkpoint,
        next_checkpoint=judged.next_checkpoint,
        pairs=len(leads),
        wins=sum(lead > 0 for lead in leads),
        losses=sum(lead < 0 for lead in leads),
        differences=[pair for pair in evidence.differences.items() if isfinite(pair[1])],
        test=evidence.test,
        p_value=evidence.p_values[evidence.test] if evidence.test else None,
        p_adjusted=evidence.p_adjusted,
        p_equivalence=evidence.p_equivalence,
        tests=evidence.p_values,
        seeds_needed=needed.seeds if needed else None,
        seeds_needed_range=(needed.low, needed.high) if needed else None,
        gap=needed.gap if needed else None,
        scale_ratio=scale.ratio if scale else None,
        scale_differs=bool(scale and scale.differs),
    )


def _seeds_needed(judged: Judgement, schedule: Schedule, metric: Metric) -> SeedsNeeded | None:
    """At the level that an extension would get."""
    evidence = judged.evidence
    if evidence.verdict != "inconclusive" or not (evidence.interval and evidence.estimate):
        return None
    estimate = evidence.estimate
    gap = metric.question.gap or abs(estimate.value) or evidence.margin or estimate.stderr
    return seeds_needed(estimate, gap, schedule.level(schedule.family.next_share))
