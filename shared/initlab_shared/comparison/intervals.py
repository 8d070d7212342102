"""Means with Student's t intervals. SciPy is imported on first use, to start fast."""

from dataclasses import dataclass
from math import sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

LEVEL = 0.05
"""The chance of a false verdict that a family of contrasts may have."""

Floats = NDArray[np.float64]


def critical_t(df: Any, level: float = LEVEL) -> Any:
    """The value that |T| exceeds with probability `level`, for one `df` or an array."""
    from scipy.special import stdtrit

    return -stdtrit(df, level / 2)


@dataclass(frozen=True)
class Estimate:
    """A mean, with its standard error and degrees of freedom."""

    value: float
    stderr: float
    df: int

    @property
    def std(self) -> float:
        """Of one of the values."""
        return self.stderr * sqrt(self.df + 1)

    def interval(self, level: float = LEVEL) -> tuple[float, float]:
        half = float(critical_t(self.df, level)) * self.stderr
        return self.value - half, self.value + half

    def p_value(self) -> float:
        """Two-sided, against a true mean of 0."""
        return 2 * self._t_cdf(-abs(self.value))

    def p_within(self, margin: float) -> float:
        """The larger p of the one-sided tests against -margin and +margin (Schuirmann 1987)."""
        return self._t_cdf(abs(self.value) - margin)

    def _t_cdf(self, distance: float) -> float:
        from scipy.special import stdtr

        return float(stdtr(self.df, distance / self.stderr))


def mean_of(values: Floats) -> Estimate:
    """Of two or more finite values."""
    n = len(values)
    return Estimate(float(values.mean()), float(values.std(ddof=1)) / sqrt(n), n - 1)


def mean_present(values: Floats) -> Floats:
    """The mean along the first axis, where NaN stands for a run that has no value yet."""
    present = ~np.isnan(values)
    with np.errstate(invalid="ignore", over="ignore"):
        mean: Floats = np.where(present, values, 0).sum(axis=0) / present.sum(axis=0)
    return mean


def bands(values: Floats) -> tuple[Floats, Floats, Floats]:
    """`mean_present`, and its interval's lower and upper ends, which need two finite values."""
    present = ~np.isnan(values)
    n, mean = present.sum(axis=0), mean_present(values)
    # The quantile is slow, and the counts take few values.
    counts, where = np.unique(n, return_inverse=True)
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        squares = (np.where(present, values - mean, 0) ** 2).sum(axis=0)
        half = critical_t(counts - 1)[where].reshape(n.shape) * np.sqrt(squares / (n * (n - 1)))
        return mean, mean - half, mean + half
