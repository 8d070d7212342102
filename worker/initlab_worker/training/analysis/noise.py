"""What noise without any power law scores on the paper's log-log fit."""

import math
from functools import lru_cache
from typing import Literal

import numpy as np
from scipy import special

from initlab_worker.training.measuring.loglog import fit_loglog
from initlab_worker.training.measuring.sums import Array

Noise = Literal["gaussian", "laplace"]

_DRAWS = 32


def magnitude_density(noise: Noise, x: Array) -> Array:
    """The density of |w| at x, for noise of unit variance."""
    if noise == "gaussian":
        return np.exp(-(x**2) / 2) * math.sqrt(2 / math.pi)
    return np.exp(-math.sqrt(2) * x) * math.sqrt(2)


_SURVIVAL = {
    "gaussian": (special.erfc, special.erfcinv),
    "laplace": (lambda x: np.exp(-x), lambda share: -np.log(share)),
}
"""The share of magnitudes above x, and its inverse. R² does not depend on the scale."""


@lru_cache(maxsize=1024)
def noise_r2(noise: Noise, count: int, bins: int) -> float | None:
    """The mean R² of `count` weights of noise.

    Histograms are drawn whole, at a cost that does not grow with `count`: the two extremes as order
    statistics, and the other weights as a multinomial between them.
    """
    if count < 3:
        return None
    survival, inverse = _SURVIVAL[noise]
    random = np.random.default_rng(0)
    scores = []
    for above, _, below in random.dirichlet([1, count - 1, 1], size=_DRAWS):
        low, high = inverse(1 - below), inverse(above)
        shares = -np.diff(survival(np.linspace(low, high, bins + 1)))
        counts = random.multinomial(count - 2, shares / shares.sum()).astype(np.float64)
        counts[[0, -1]] += 1
        if (fit := fit_loglog(counts, low, high)) and np.isfinite(fit.r2):
            scores.append(fit.r2)
    return float(np.mean(scores)) if scores else None
