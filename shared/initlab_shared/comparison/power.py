"""How many seeds a question needs."""

from bisect import bisect_left
from math import isnan, sqrt
from typing import NamedTuple

from initlab_shared.comparison.intervals import Estimate, critical_t

POWER = 0.8
MAX_SEEDS = 10_000
MIN_PAIRS = 5
"""With fewer, the 80% interval of the seeds needed spans more than a factor of ten."""


class SeedsNeeded(NamedTuple):
    """Seeds per arm needed to detect a difference of `gap`. None stands for over `MAX_SEEDS`."""

    gap: float
    seeds: int | None
    low: int | None
    high: int | None


def power(seeds: int, effect: float, level: float) -> float:
    """The chance that a two-sided paired t-test finds a true difference, with its right sign.

    `effect` is that difference over the standard deviation of one seed's difference.
    """
    from scipy.special import nctdtr

    critical, shift = float(critical_t(seeds - 1, level)), effect * sqrt(seeds)
    missed = float(nctdtr(seeds - 1, shift, critical))
    # SciPy gives NaN far out in a tail.
    return float(shift > critical) if isnan(missed) else 1 - missed


def seeds_for_t(effect: float, level: float) -> int | None:
    """The fewest seeds that reach `POWER`. None if that is more than `MAX_SEEDS`."""
    counts = range(2, MAX_SEEDS + 1)
    found = bisect_left(counts, POWER, key=lambda seeds: power(seeds, min(effect, 1e3), level))
    return counts[found] if found < len(counts) else None


def seeds_needed(estimate: Estimate, gap: float, level: float) -> SeedsNeeded | None:
    """For the observed standard deviation, and for both ends of its 80% interval."""
    from scipy.special import chdtri

    if estimate.df + 1 < MIN_PAIRS:
        return None
    ratios = [1, *(sqrt(chdtri(estimate.df, tail) / estimate.df) for tail in (0.1, 0.9))]
    return SeedsNeeded(gap, *(seeds_for_t(gap / estimate.std * ratio, level) for ratio in ratios))


def half_width(estimate: Estimate, seeds: int, level: float) -> float:
    """Of the interval that this many seeds would give, at the observed standard deviation."""
    return float(critical_t(seeds - 1, level)) * estimate.std / sqrt(seeds)
