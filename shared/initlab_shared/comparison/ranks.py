"""Rank tests, for samples that hold a collapsed run. Infinite values are welcome."""

from math import erfc, sqrt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from initlab_shared.comparison.intervals import Floats

EXACT_PAIRS = 200
EXACT_VALUES = 60
"""Past these sizes counting takes over 5 ms, and the normal approximation is used."""

_Ranks = NDArray[np.int64]


class Ranked(NamedTuple):
    p_value: float
    """Two-sided: twice the smaller tail."""
    higher: bool
    """Whether the arm ranks above the baseline."""


def differences(arm: Floats, baseline: Floats) -> Floats:
    """Seed by seed. Two values that are infinite alike are a tie."""
    return np.subtract(arm, baseline, out=np.zeros_like(arm), where=arm != baseline)


def signed_rank(arm: Floats, baseline: Floats) -> Ranked:
    """Wilcoxon's test on pairs. Equal pairs are dropped, and ties share their mean rank."""
    gaps = differences(arm, baseline)
    gaps = gaps[gaps != 0]
    ranks = _doubled_ranks(np.abs(gaps))
    observed, expected = int(ranks[gaps > 0].sum()), ranks.sum() / 2
    if len(ranks) > EXACT_PAIRS:
        return _normal(observed - expected, (ranks.astype(float) ** 2).sum() / 4)
    ways = np.zeros(ranks.sum() + 1)
    ways[0] = 1
    for rank in ranks:
        ways[rank:] += ways[:-rank]
    return Ranked(_exact(ways, observed), bool(observed > expected))


def rank_sum(arm: Floats, baseline: Floats) -> Ranked:
    """The Wilcoxon-Mann-Whitney test on independent samples. Ties share their mean rank."""
    ranks = _doubled_ranks(np.concatenate([arm, baseline]))
    n, total = len(arm), len(ranks)
    observed, expected = int(ranks[:n].sum()), n * (total + 1)
    if total > EXACT_VALUES:
        return _normal(observed - expected, n * len(baseline) / (total - 1) * ranks.var())
    ways = np.zeros((n + 1, np.sort(ranks)[-n:].sum() + 1))
    ways[0, 0] = 1
    for rank in ranks:
        ways[1:, rank:] += ways[:-1, :-rank]
    return Ranked(_exact(ways[n], observed), observed > expected)


def _doubled_ranks(values: Floats) -> _Ranks:
    """Twice the mean ranks, which makes them whole numbers."""
    # Differences of equal counts of images differ in their last bits, and are ties all the same.
    mantissa, exponent = np.frexp(values)
    rounded = np.ldexp(mantissa.round(9), exponent)
    _, where, counts = np.unique(rounded, return_inverse=True, return_counts=True)
    ranks: _Ranks = (2 * counts.cumsum() - counts + 1)[where]
    return ranks


def _exact(ways: Floats, observed: int) -> float:
    tail = min(ways[: observed + 1].sum(), ways[observed:].sum())
    return min(1.0, float(2 * tail / ways.sum()))


def _normal(excess: float, variance: float) -> Ranked:
    return Ranked(erfc(abs(excess) / sqrt(2 * variance)) if variance else 1.0, bool(excess > 0))
