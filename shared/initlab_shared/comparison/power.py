"""How many seeds a question needs."""

from bisect import bisect_left
from itertools import count
from math import comb, isnan, sqrt

from initlab_shared.comparison.intervals import critical_t

POWER = 0.8
MAX_SEEDS = 10_000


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
    """The fewest seeds that have `POWER`. None if that is past `MAX_SEEDS`."""
    counts = range(2, MAX_SEEDS + 1)
    found = bisect_left(counts, POWER, key=lambda seeds: power(seeds, min(effect, 1e3), level))
    return counts[found] if found < len(counts) else None


def least_rank_p(n: int, m: int, paired: bool) -> float:
    """The least p-value of the signed-rank test on n pairs, or the rank-sum test on n and m."""
    return 2.0 ** (1 - n) if paired else 2 / comb(n + m, n)


def seeds_for_ranks(level: float, paired: bool) -> int:
    """The fewest seeds an arm with which the rank test can get below `level`."""
    return next(n for n in count(2) if least_rank_p(n, n, paired) < level)
