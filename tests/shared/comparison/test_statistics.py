"""Each formula against SciPy's own, or against its definition."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from initlab_shared.comparison import intervals, power, rule

generators = st.integers(0, 2**32).map(np.random.default_rng)
sizes = st.integers(2, 30)


@given(generators)
def test_bands_use_the_runs_that_each_point_has(rng):
    values = rng.normal(size=(5, 6))
    values[np.triu_indices(5, 1, 6)] = np.nan
    mean, low, high = intervals.bands(values)
    for epoch in range(4):
        runs = values[epoch:, epoch]
        expected = stats.t.interval(0.95, len(runs) - 1, runs.mean(), stats.sem(runs))
        assert (low[epoch], high[epoch]) == pytest.approx(expected)
    assert mean[4] == values[4, 4]
    assert np.isnan([low[4], high[4], mean[5]]).all()


@given(st.floats(0.1, 5), st.sampled_from([0.05, 0.01, 0.001]))
def test_seeds_needed_are_the_fewest_with_the_power(effect, level):
    def chance(n):
        return stats.nct.sf(stats.t.isf(level / 2, n - 1), n - 1, effect * n**0.5)

    seeds = power.seeds_for_t(effect, level)
    assert chance(seeds - 1) < 0.8 <= chance(seeds)


def test_seeds_needed_at_the_extremes():
    assert (power.seeds_for_t(1e-9, 0.05), power.seeds_for_t(1e12, 0.05)) == (None, 2)


def test_the_api_starts_without_scipy_or_pandas():
    code = "import sys, initlab_api.app; print({'scipy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@given(generators, sizes)
def test_the_paired_test_and_its_interval(rng, n):
    a, b = rng.normal(0.8, 0.01, (2, n))
    ours, theirs = intervals.mean_of(a - b), stats.ttest_rel(a, b)
    assert ours.p_value() == pytest.approx(theirs.pvalue)
    assert ours.interval(0.004) == pytest.approx(tuple(theirs.confidence_interval(0.996)))
    sides = [
        stats.ttest_1samp(a - b, -0.01, alternative="greater"),
        stats.ttest_1samp(a - b, 0.01, alternative="less"),
    ]
    assert ours.p_within(0.01) == pytest.approx(max(side.pvalue for side in sides))


@given(st.lists(st.integers(0, 60), min_size=3, max_size=3).map(sorted), st.booleans())
def test_fishers_test(counts, swapped):
    x, y, n = counts
    expected = stats.fisher_exact([[x, n - x], [y, n - y]]).pvalue
    assert rule.fisher(*((y, x) if swapped else (x, y)), n) == pytest.approx(expected)
