"""A layer's densities beside those of noise, as points ready to plot."""

import numpy as np

from initlab_shared.schemas.analyses import LogLogPlot, Plot
from initlab_worker.training.analysis.noise import Noise, magnitude_density
from initlab_worker.training.measuring.loglog import LogLogFit
from initlab_worker.training.measuring.sums import Array

_LOGLOG_STEPS = 250
"""At most one point to each such step of the axis: about two pixels."""


def distribution_plot(counts: Array, max_abs: float, rms: float) -> Plot:
    width = 2 * max_abs / len(counts)
    x = (np.arange(len(counts)) + 0.5) * width - max_abs
    density = counts / (counts.sum() * width)
    return Plot(
        x=_rounded(x),
        density=_rounded(density),
        gaussian=_reference("gaussian", np.abs(x), rms, density, sides=2),
        laplace=_reference("laplace", np.abs(x), rms, density, sides=2),
    )


def loglog_plot(fit: LogLogFit, rms: float) -> LogLogPlot:
    logs = np.log(fit.centres)
    steps = np.floor((logs - logs[0]) / np.ptp(logs) * _LOGLOG_STEPS)
    _, shown = np.unique(steps, return_index=True)
    x = fit.centres[shown]
    return LogLogPlot(
        x=_rounded(x),
        density=_rounded(fit.density[shown]),
        fit=[*_rounded(np.exp(fit.intercept + fit.slope * logs[shown]))],
        gaussian=_reference("gaussian", x, rms, fit.density, sides=1),
        laplace=_reference("laplace", x, rms, fit.density, sides=1),
    )


def _reference(noise: Noise, x: Array, rms: float, data: Array, sides: int) -> list[float | None]:
    """Null a decade below the data, or a Gaussian would stretch a log axis over hundreds."""
    floor = data[data > 0].min() / 10
    density = magnitude_density(noise, x / rms) / (rms * sides)
    return [value if value >= floor else None for value in _rounded(density)]


def _rounded(values: Array) -> list[float]:
    return [float(f"{value:.5g}") for value in values.tolist()]
