"""The paired t-test, Welch's test, and the two one-sided tests of equivalence."""

from math import hypot

from initlab_shared.statistics.intervals import Estimate, Floats, mean_of


def paired(arm: Floats, baseline: Floats) -> Estimate:
    """The mean of the differences, seed by seed."""
    return mean_of(arm - baseline)


def welch(arm: Floats, baseline: Floats) -> Estimate:
    """The difference of two independent means, with Satterthwaite's degrees of freedom."""
    a, b = mean_of(arm), mean_of(baseline)
    error = hypot(a.error, b.error)
    if not error:
        return Estimate(a.value - b.value, 0, a.freedom + b.freedom)
    freedom = 1 / ((a.error / error) ** 4 / a.freedom + (b.error / error) ** 4 / b.freedom)
    return Estimate(a.value - b.value, error, freedom)


def two_sided(difference: Estimate) -> float:
    """The p-value against no difference. The standard error must not be 0."""
    return 2 * _below(difference.freedom, -abs(difference.value) / difference.error)


def equivalence(difference: Estimate, margin: float) -> float:
    """The larger p-value of the tests against -margin and +margin (Schuirmann 1987)."""
    return _below(difference.freedom, (abs(difference.value) - margin) / difference.error)


def _below(freedom: float, t: float) -> float:
    from scipy.special import stdtr

    return float(stdtr(freedom, t))
