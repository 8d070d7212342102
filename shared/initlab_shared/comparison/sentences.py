"""Verdicts in plain words."""

from math import isfinite

from initlab_shared.comparison.evidence import Evidence
from initlab_shared.comparison.intervals import LEVEL
from initlab_shared.comparison.metrics import Metric
from initlab_shared.comparison.power import MAX_SEEDS
from initlab_shared.comparison.samples import Sample
from initlab_shared.comparison.scale import ScaleGap
from initlab_shared.comparison.verdicts import Judgement, Outlook


def sentence(judgement: Judgement, metric: Metric, ahead: Outlook, scale: ScaleGap | None) -> str:
    evidence = judgement.evidence
    clauses = [_finding(judgement, metric), _advice(evidence, metric, ahead)]
    clauses += [_casualties(sample, metric) for sample in (evidence.arm, evidence.baseline)]
    if scale and scale.differing:
        clauses.append("the arms differ in initial scale, so this is no test of shape alone")
    return "; ".join(filter(None, clauses)) + "."


def scale_note(evidence: Evidence, scale: ScaleGap) -> str:
    arm, baseline = evidence.arm.label, evidence.baseline.label
    layers = f"{scale.differing} of {_count(scale.layers, 'layer')}"
    if not scale.ratio or not isfinite(scale.ratio):
        return f"{baseline if scale.ratio else arm} starts with no spread, and differs in {layers}."
    return (
        f"The initial std of {arm} is {scale.ratio:.2g} times that of {baseline} in {layers} (the "
        "median of those). A claim about shape needs a Gaussian arm of the same scale."
    )


def _finding(judgement: Judgement, metric: Metric) -> str:
    evidence = judgement.evidence
    arm, baseline = evidence.arm, evidence.baseline
    pair = f"{arm.label} against {baseline.label}"
    if judgement.verdict == "pending":
        left = arm.unfinished + baseline.unfinished
        return f"No verdict yet on {pair}, with {_count(left, 'planned run')} still to end"
    if cancelled := arm.states["cancelled"] + baseline.states["cancelled"]:
        return (
            f"No verdict on {pair}, with {_count(cancelled, 'planned run')} cancelled: a study "
            "that is stopped early proves nothing, so retry what is missing"
        )
    if evidence.test is None:
        return f"No verdict on {pair}: that takes results from at least 2 seeds in each arm"
    what, support = metric.description(), _support(judgement, metric)
    alike = judgement.p_equivalence is not None and judgement.p_equivalence < LEVEL
    margin = _amount(metric.question.margin or 0, metric)
    if judgement.verdict == "equivalent":
        return f"{arm.label} is within {margin} of {baseline.label} in {what} ({support})"
    if judgement.verdict == "inconclusive":
        return f"The runs do not tell {arm.label} from {baseline.label} in {what} ({support})"
    claim = f"{arm.label} is {judgement.verdict} than {baseline.label} in {what} ({support})"
    return f"{claim}, though by less than the margin of {margin}" if alike else claim


def _support(judgement: Judgement, metric: Metric) -> str:
    evidence, parts = judgement.evidence, []
    if estimate := evidence.estimate:
        parts.append(_amount(estimate.value, metric, "+"))
        if not evidence.by_ranks:
            low, high = (_number(end, metric, "+") for end in estimate.interval())
            parts.append(f"95% interval {low} to {high}")
    if pairs := len(evidence.gaps):
        wins = (evidence.gaps * metric.sign > 0).sum()
        tied = f" and level on {ties}" if (ties := (evidence.gaps == 0).sum()) else ""
        parts.append(f"ahead on {wins} of {_count(pairs, 'seed')}{tied}")
    p = judgement.p_equivalence if judgement.verdict == "equivalent" else judgement.p_adjusted
    parts.append(f"adjusted p = {p:.2g}{' by ranks' if evidence.by_ranks else ''}")
    return ", ".join(parts)


def _advice(evidence: Evidence, metric: Metric, ahead: Outlook) -> str | None:
    if ahead.least:
        later = f", or {ahead.seeds} if added to this experiment" * (ahead.seeds != ahead.least)
        return f"a verdict is out of reach, since the rank test needs {ahead.least} seeds{later}"
    if ahead.gap is None:
        return None
    gap = f"a true gap of {_amount(ahead.gap, metric)}"
    if ahead.seeds is None:
        return f"{gap} would take more than {MAX_SEEDS:,} seeds an arm to settle"
    if ahead.seeds <= evidence.seeds:
        return f"these seeds would most likely have shown {gap}"
    return f"about {ahead.seeds:,} seeds an arm would settle {gap}"


def _casualties(sample: Sample, metric: Metric) -> str | None:
    without = "never reached it" if metric.question.reach else "had no finite loss"
    counts = {
        "diverged": int(sample.diverged.sum()),
        without: int((~sample.sound & ~sample.diverged).sum()),
        "learned nothing": sample.collapsed,
        "failed": sample.states["failed"],
    }
    events = [f"{_count(count, 'run')} {what}" for what, count in counts.items() if count]
    return f"in {sample.label}, {' and '.join(events)}" if events else None


def _amount(value: float, metric: Metric, sign: str = "") -> str:
    unit = {"accuracy": " points", "loss": "", "epochs": " epochs"}[metric.unit]
    number = _number(value, metric, sign)
    return number + (unit.removesuffix("s") if number.lstrip("+-") == "1" else unit)


def _number(value: float, metric: Metric, sign: str) -> str:
    scaled = value * (100 if metric.unit == "accuracy" else 1)
    rounded = float(f"{round(scaled, 12):.3g}")
    return f"{rounded:{sign}g}"


def _count(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"
