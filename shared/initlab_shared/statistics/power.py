"""How many seeds a question needs."""

from bisect import bisect_left
from math import floor, isnan, log2, sqrt

from initlab_shared.statistics.intervals import critical_t

POWER = 0.8
MOST_SEEDS = 10_000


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
    """The fewest seeds that have `POWER`. None if that is past `MOST_SEEDS`."""
    counts = range(2, MOST_SEEDS + 1)
    found = bisect_left(counts, POWER, key=lambda seeds: power(seeds, min(effect, 1e3), level))
    return counts[found] if found < len(counts) else None


def seeds_for_ranks(level: float) -> int:
    """The fewest pairs whose least signed-rank p-value, 2^(1-n), is below `level`."""
    return floor(1 - log2(level)) + 1
