"""Likelihood ratios of a tail's power law against other laws (Clauset et al., section 5).

All densities here are of y = log(x / x_min). A ratio of likelihoods is the same for y as for x.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import optimize, special

from initlab_shared.schemas.analyses import Alternative, TailRatio, TailVerdict
from initlab_worker.training.measuring.sums import Array

SIGNIFICANCE = 0.05
POOR_FIT = 1.09
"""The 5% point of √n · KS for an exponential of fitted rate, which y is under a power law.

Choosing x_min by KS only lowers it, so this rejects less often than Clauset's bootstrap would.
"""

_NODES, _WEIGHTS = special.roots_sh_legendre(400)
_LOG_BENDS = (-25.0, 4.5)
"""From a bend that no sample could show, to the sharpest that the quadrature resolves."""


def compare(logs: Array) -> list[TailRatio]:
    """The power law against each alternative, all fitted by maximum likelihood."""
    power_law = -np.log(logs.mean()) - logs / logs.mean()
    excess = np.expm1(logs)
    exponential = logs - np.log(excess.mean()) - excess / excess.mean()
    lognormal, _ = _bent(logs, np.square)
    cut_off, alpha = _bent(logs, lambda y: np.expm1(np.minimum(y, 300)) - np.minimum(y, 300))
    if alpha < 0:  # A rising power is no power-law tail. The best with alpha >= 0 is then at 0.
        cut_off = exponential
    return [
        _vuong("exponential", power_law - exponential),
        _vuong("lognormal", power_law - lognormal),
        _nested("truncated_power_law", power_law - cut_off),
    ]


def _bent(logs: Array, bend: Callable[[Array], Array]) -> tuple[Array, float]:
    """Fit p(y) ∝ exp(-a·y - b·bend(y)) with b >= 0; give the log-likelihoods and 1 + a - b.

    With b = 0 it is the power law. A bend of y² makes it lognormal, and e^y - 1 - y makes it
    x^-alpha · exp(-b·x / x_min), where alpha = 1 + a - b. The fit needs only the data's mean of
    each term, and both are scaled to a mean of 1.
    """
    terms = np.stack([logs, bend(logs)])
    means = terms.mean(axis=1)
    end = max(60 * means[0], 2 * logs[-1])
    grid = end * _NODES**2
    grid_terms = np.stack([grid, bend(grid)]) / means[:, None]
    log_widths = np.log(2 * end * _NODES * _WEIGHTS)

    rates = _matching_rates(grid_terms, log_widths)
    a, b = rates / means
    log_normalizer = special.logsumexp(log_widths - rates @ grid_terms)
    return -a * terms[0] - b * terms[1] - log_normalizer, float(1 + a - b)


def _matching_rates(terms: Array, log_widths: Array) -> Array:
    """The rates that bring both terms' means under the law closest to the data's, which are 1.

    Each mean falls as its rate rises, so one bracketed search nests in another. Gradient methods
    stall here: on a heavy tail the cut-off's slope at b = 0 is infinite.
    """

    def excess(a: float, b: float, term: int) -> float:
        exponents = log_widths - a * terms[0] - b * terms[1]
        shares = np.exp(exponents - exponents.max())
        return float(terms[term] @ shares / shares.sum()) - 1

    def rates(log_b: float) -> tuple[float, float]:
        b, lowest = math.exp(log_b), -1.0
        while excess(lowest, b, 0) < 0:
            lowest *= 8
        return optimize.brentq(excess, lowest, 2, args=(b, 0)), b

    def bend_excess(log_b: float) -> float:
        return math.atan(excess(*rates(log_b), 1))

    low, high = _LOG_BENDS
    if bend_excess(low) <= 0:
        return np.array([1.0, 0.0])
    log_b = high if bend_excess(high) >= 0 else optimize.brentq(bend_excess, low, high, xtol=1e-6)
    return np.array(rates(log_b))


def _vuong(alternative: Alternative, differences: Array) -> TailRatio:
    ratio = float(differences.sum())
    if abs(ratio) < 1e-6:  # The best lognormal is the power law itself, and this is rounding.
        return TailRatio(alternative=alternative, log_ratio=0, p_value=1)
    p_value = math.erfc(abs(ratio) / math.sqrt(2 * len(differences) * differences.var()))
    return TailRatio(alternative=alternative, log_ratio=ratio, p_value=p_value)


def _nested(alternative: Alternative, differences: Array) -> TailRatio:
    """A law that contains the power law cannot fit worse. Twice its gain is χ² with one degree."""
    ratio = min(float(differences.sum()), 0)
    return TailRatio(alternative=alternative, log_ratio=ratio, p_value=math.erfc(math.sqrt(-ratio)))


def verdict(ratios: list[TailRatio], count: int, ks: float) -> TailVerdict:
    """Of the laws that beat the power law, the best by the Bayesian information criterion."""
    significant = {
        ratio.alternative: ratio.log_ratio
        for ratio in ratios
        if ratio.log_ratio and ratio.p_value is not None and ratio.p_value < SIGNIFICANCE
    }
    if any(ratio < 0 for ratio in significant.values()):
        return min(ratios, key=lambda ratio: _cost(ratio, count)).alternative
    if ks * math.sqrt(count) > POOR_FIT:
        return "poor_fit"
    return "power_law" if "exponential" in significant else "undecided"


def _cost(ratio: TailRatio, count: int) -> float:
    extra_parameter = 0 if ratio.alternative == "exponential" else math.log(count) / 2
    return (ratio.log_ratio or 0) + extra_parameter
