"""A layer's statistics as NumPy and SciPy give them."""

import numpy as np
from scipy import stats


def loglog_line(weights, bins=1_000):
    density, edges = np.histogram(np.abs(weights), bins, density=True)
    centres = (edges[1:] + edges[:-1]) / 2
    return stats.linregress(np.log(centres[density > 0]), np.log(density[density > 0]))


def distribution_of(weight, bins=1_000):
    values = weight.detach().double().flatten().cpu().numpy()
    line = loglog_line(values, bins)
    return {
        "mean": values.mean(),
        "std": values.std(),
        "min": values.min(),
        "max": values.max(),
        "norm": np.linalg.norm(values),
        "skew": stats.skew(values),
        "excess_kurtosis": stats.kurtosis(values),
        "near_zero": np.mean(np.abs(values) <= 0.1 * np.sqrt(np.mean(values**2))),
        "loglog_r2": line.rvalue**2,
        "loglog_slope": line.slope,
    }


def histogram_of(weight):
    values = weight.detach().double().flatten().cpu().numpy()
    peak = np.abs(values).max()
    return np.histogram(values, 64, (-peak, peak))[0].tolist()
