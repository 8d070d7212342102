"""The paper's measure of a power law: a straight line through a histogram on log-log axes."""

from dataclasses import dataclass

import numpy as np

from initlab_worker.training.measuring.sums import Array

DEFAULT_BINS = 1_000


@dataclass(frozen=True)
class LogLogFit:
    """log(density) = intercept + slope · log(centres), by least squares."""

    centres: Array
    density: Array
    slope: float
    intercept: float
    r2: float


def fit_loglog(counts: Array, low: float, high: float) -> LogLogFit | None:
    """Fit equal bins from `low` to `high`, without the empty ones. Needs three bins."""
    filled = np.flatnonzero(counts)
    if len(filled) < 3:
        return None
    width = (high - low) / len(counts)
    centres = low + (filled + 0.5) * width
    density = counts[filled] / (counts.sum() * width)
    x, y = np.log(centres), np.log(density)
    dx, dy = x - x.mean(), y - y.mean()
    slope = dx @ dy / (dx @ dx)
    is_flat = np.ptp(counts[filled]) == 0
    r2 = np.nan if is_flat else slope * (dx @ dy) / (dy @ dy)
    return LogLogFit(centres, density, slope, y.mean() - slope * x.mean(), r2)
