"""The paired t-test, Welch's test, and the two one-sided tests of equivalence."""

from math import hypot

from initlab_shared.comparison.intervals import Estimate, Floats, mean_of


def paired(arm: Floats, baseline: Floats) -> Estimate:
    """The mean of the differences, seed by seed."""
    return mean_of(arm - baseline)


def welch(arm: Floats, baseline: Floats) -> Estimate:
    """The difference of two independent means, with Satterthwaite's degrees of df."""
    a, b = mean_of(arm), mean_of(baseline)
    error = hypot(a.error, b.error)
    if not error:
        return Estimate(a.value - b.value, 0, a.df + b.df)
    df = 1 / ((a.error / error) ** 4 / a.df + (b.error / error) ** 4 / b.df)
    return Estimate(a.value - b.value, error, df)


def two_sided(difference: Estimate) -> float:
    """The p-value against no difference. The standard error must not be 0."""
    return 2 * _below(difference.df, -abs(difference.value) / difference.error)


def equivalence(difference: Estimate, margin: float) -> float:
    """The larger p-value of the tests against -margin and +margin (Schuirmann 1987)."""
    return _below(difference.df, (abs(difference.value) - margin) / difference.error)


def _below(df: float, t: float) -> float:
    from scipy.special import stdtr

    return float(stdtr(df, t))
