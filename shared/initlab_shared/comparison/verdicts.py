"""From the evidence of all contrasts at once to each one's verdict."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

from initlab_shared.comparison.evidence import Evidence
from initlab_shared.comparison.intervals import LEVEL
from initlab_shared.comparison.multiplicity import holm
from initlab_shared.comparison.power import least_rank_p, seeds_for_ranks, seeds_for_t
from initlab_shared.schemas.comparisons import Verdict


@dataclass(frozen=True)
class Rules:
    sign: int = 1
    """1 where higher is better, else -1."""
    margin: float | None = None
    gap: float | None = None
    looks: int = 1
    counts_looks: bool = False


@dataclass(frozen=True)
class Outlook:
    """What would settle an inconclusive contrast, at the strictest level that Holm may ask."""

    seeds: int | None = None
    """In all. With a gap, None stands for more than `MAX_SEEDS`."""
    gap: float | None = None
    least: int | None = None
    """Where a rank test has too few seeds for any verdict: the fewest, if planned at once."""


@dataclass(frozen=True)
class Judgement:
    evidence: Evidence
    verdict: Verdict
    p_adjusted: float
    p_equivalence: float | None


def judge(family: Sequence[Evidence], rules: Rules) -> list[Judgement]:
    adjusted = holm([each.p_difference() for each in family], rules.looks)
    alike: Sequence[float | None] = [None] * len(family)
    if margin := rules.margin:
        alike = holm([each.p_equivalence(margin) for each in family], rules.looks)
    return [
        Judgement(each, _verdict(each, p, p_alike, rules), p, p_alike)
        for each, p, p_alike in zip(family, adjusted, alike, strict=True)
    ]


def outlook(judgement: Judgement, rules: Rules, contrasts: int) -> Outlook:
    evidence = judgement.evidence
    if judgement.verdict != "inconclusive" or evidence.test is None or evidence.cut_short:
        return Outlook()
    level = LEVEL / (contrasts * rules.looks)
    next_level = LEVEL / (contrasts * (rules.looks + rules.counts_looks))
    paired = evidence.test == "signed_rank"
    sizes = len(evidence.arm.values), len(evidence.baseline.values)
    if evidence.by_ranks and least_rank_p(*sizes, paired) >= level:
        return Outlook(seeds_for_ranks(next_level, paired), least=seeds_for_ranks(level, paired))
    if not (estimate := evidence.estimate):
        return Outlook()
    gap = rules.gap or abs(estimate.value) or rules.margin or estimate.error
    spread = estimate.error * sqrt(evidence.seeds)
    return Outlook(seeds_for_t(gap / spread, next_level), gap)


def _verdict(evidence: Evidence, p: float, p_alike: float | None, rules: Rules) -> Verdict:
    if evidence.arm.unfinished or evidence.baseline.unfinished:
        return "pending"
    if p < LEVEL:
        return "better" if evidence.higher == (rules.sign > 0) else "worse"
    return "equivalent" if p_alike is not None and p_alike < LEVEL else "inconclusive"
