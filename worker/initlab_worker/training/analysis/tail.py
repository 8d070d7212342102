"""The maximum-likelihood power law of a tail: Clauset, Shalizi and Newman, arXiv 0706.1062."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from initlab_worker.training.measuring.sums import Array

SHORTEST_TAIL = 50
"""Below this the exponent is unreliable, and a few points fit any law by luck."""
LONGEST_TAIL = 1 << 22
_ROUNDS = 200

Indices = NDArray[np.intp]


@dataclass(frozen=True)
class Tail:
    """p(x) ∝ x^-alpha from `x_min` up."""

    alpha: float
    x_min: float
    ks: float
    logs: Array
    """log(x / x_min) of the values in the tail, in ascending order."""


def fit_tail(magnitudes: NDArray[np.floating]) -> Tail | None:
    """Among all values as x_min, the one whose fit has the least Kolmogorov-Smirnov distance."""
    ordered = np.sort(magnitudes)
    floor = ordered[-LONGEST_TAIL - 1] if len(ordered) > LONGEST_TAIL else 0
    ordered = ordered[np.searchsorted(ordered, floor, side="right") :]
    if len(ordered) < SHORTEST_TAIL or ordered[0] == ordered[-1]:
        return None
    values, first = np.unique(ordered, return_index=True)
    tails = _Tails(np.log(values, dtype=np.float64), len(ordered) - first)
    start, distance = tails.closest()
    logs = np.log(ordered[first[start] :], dtype=np.float64)
    return Tail(1 + float(tails.rates[start]), float(values[start]), distance, logs - logs[0])


class _Tails:
    """The fit from each distinct value upwards. `counts` are of the values at or above it."""

    def __init__(self, logs: Array, counts: Indices) -> None:
        self._logs, self._counts = logs, counts.astype(np.float64)
        excess = np.cumsum((np.diff(logs) * self._counts[1:])[::-1])[::-1]
        self.rates = self._counts[:-1] / excess
        """alpha - 1 = n / Σ log(x / x_min)"""

    def _gaps(self, starts: Indices | int, at: Indices | slice) -> Array:
        """How far the fits from `starts` lie from the data's own distribution, at those values."""
        fitted = np.exp(self.rates[starts] * (self._logs[starts] - self._logs[at]))
        gaps: Array = np.abs(fitted - self._counts[at] / self._counts[starts])
        return gaps

    def closest(self) -> tuple[int, float]:
        """The start of least distance, and that distance, by branch and bound.

        Trying every start is quadratic. But a fit's gap at any one value bounds its distance from
        below, and similar fits have their widest gaps in similar places. So each round tries the
        most promising start in full, and measures all others only where that one was worst.
        """
        starts = np.flatnonzero(self._counts[:-1] >= SHORTEST_TAIL)
        bounds = np.zeros(len(starts))
        size = len(self._logs)
        start = int(starts[-min(len(starts), 1_000)])
        best = (np.inf, start)
        for _ in range(_ROUNDS):
            gaps = self._gaps(start, slice(start, None))
            widest = int(gaps.argmax())
            best = min(best, (float(gaps[widest]), start))
            bounds[np.searchsorted(starts, start)] = np.inf
            for share, place in ((widest / len(gaps), 0), (0, start + widest)):
                at = np.maximum(starts + ((size - starts) * share).astype(np.intp), place)
                bounds = np.maximum(bounds, self._gaps(starts, at))
                promising = bounds < best[0]
                starts, bounds = starts[promising], bounds[promising]
            if not len(starts):
                break
            start = int(starts[bounds.argmin()])
        return best[1], best[0]
