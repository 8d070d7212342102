"""Each formula against SciPy's own, or against its definition."""

import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from scipy import stats

from initlab_shared.comparison import intervals, power, ranks, t_tests
from initlab_shared.comparison.multiplicity import holm

generators = st.integers(0, 2**32).map(np.random.default_rng)
sizes = st.integers(2, 30)


@given(generators, sizes)
def test_the_paired_test_and_its_interval(rng, n):
    a, b = rng.normal(0.8, 0.01, (2, n))
    ours, theirs = t_tests.paired(a, b), stats.ttest_rel(a, b)
    assert t_tests.two_sided(ours) == pytest.approx(theirs.pvalue)
    assert ours.interval() == pytest.approx(tuple(theirs.confidence_interval()))
    sides = [
        stats.ttest_1samp(a - b, -0.01, alternative="greater"),
        stats.ttest_1samp(a - b, 0.01, alternative="less"),
    ]
    assert t_tests.equivalence(ours, 0.01) == pytest.approx(max(side.pvalue for side in sides))


@given(generators, sizes, sizes)
def test_welchs_test_and_its_interval(rng, n, m):
    a, b = rng.normal(0, 1, n), rng.normal(1, 3, m)
    ours, theirs = t_tests.welch(a, b), stats.ttest_ind(a, b, equal_var=False)
    assert (t_tests.two_sided(ours), ours.freedom) == pytest.approx((theirs.pvalue, theirs.df))
    assert ours.interval() == pytest.approx(tuple(theirs.confidence_interval()))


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


@given(generators, st.integers(2, 45))
def test_the_signed_rank_test_is_exact(rng, n):
    a, b = rng.normal(size=(2, n))
    theirs = stats.wilcoxon(a, b, method="exact")
    assert ranks.signed_rank(a, b).p_value == pytest.approx(theirs.pvalue)


@given(st.lists(st.integers(-3, 3).filter(bool), min_size=2, max_size=7), st.integers(0, 2))
def test_the_signed_rank_test_is_exact_with_ties_and_drops_zeros(gaps, zeros):
    theirs = stats.wilcoxon(gaps, method=stats.PermutationMethod())
    counts = 5000 + 37 * np.arange(len(gaps) + zeros)
    ours = ranks.signed_rank((counts + np.pad(gaps, (0, zeros))) / 10_000, counts / 10_000)
    assert ours.p_value == pytest.approx(theirs.pvalue)


@given(generators, sizes, sizes)
def test_the_rank_sum_test_is_exact(rng, n, m):
    a, b = rng.normal(size=n), rng.normal(size=m)
    ours, theirs = ranks.rank_sum(a, b), stats.mannwhitneyu(a, b, method="exact")
    assert ours == (pytest.approx(theirs.pvalue), theirs.statistic > n * m / 2)


@given(*[st.lists(st.sampled_from([0.0, 1.0, 2.0, np.inf]), min_size=2, max_size=4)] * 2)
def test_the_rank_sum_test_is_exact_with_ties(a, b):
    pooled = stats.rankdata(a + b)
    sums, observed = np.sum(list(combinations(pooled, len(a))), axis=1), pooled[: len(a)].sum()
    tail = min((sums <= observed).mean(), (sums >= observed).mean())
    assert ranks.rank_sum(np.array(a), np.array(b)).p_value == pytest.approx(min(1, 2 * tail))


def test_large_samples_use_the_normal_approximation():
    a, b = np.random.default_rng(0).integers(0, 20, (2, 400)).astype(float)
    signed = stats.wilcoxon(a, b, method="asymptotic", correction=False)
    summed = stats.mannwhitneyu(a, b[:90], method="asymptotic", use_continuity=False)
    assert ranks.signed_rank(a, b).p_value == pytest.approx(signed.pvalue)
    assert ranks.rank_sum(a, b[:90]).p_value == pytest.approx(summed.pvalue)
    assert ranks.signed_rank(a, a).p_value == ranks.rank_sum(a * 0, b * 0).p_value == 1


def test_infinite_values_rank_worst_and_tie_with_each_other():
    arm, baseline = np.array([np.inf, np.inf, 3, np.inf]), np.array([1, 2, 1, np.inf])
    assert ranks.signed_rank(arm, baseline) == (0.25, True)


@given(st.lists(st.floats(0, 1), max_size=12), st.floats(0.001, 0.5), st.integers(1, 3))
def test_holm_rejects_what_the_step_down_rule_rejects(p_values, level, looks):
    adjusted, rejected = holm(p_values, looks), set()
    assume(all(abs(p - level) > 1e-9 for p in adjusted))
    for step, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        if p_values[index] > level / looks / (len(p_values) - step):
            break
        rejected.add(index)
    assert {index for index, p in enumerate(adjusted) if p <= level} == rejected


@given(st.floats(0.1, 5), st.sampled_from([0.05, 0.01, 0.001]))
def test_seeds_needed_are_the_fewest_with_the_power(effect, level):
    def chance(n):
        return stats.nct.sf(stats.t.isf(level / 2, n - 1), n - 1, effect * n**0.5)

    seeds = power.seeds_for_t(effect, level)
    assert chance(seeds - 1) < 0.8 <= chance(seeds)


def test_seeds_needed_at_the_extremes():
    assert (power.seeds_for_t(1e-9, 0.05), power.seeds_for_t(1e12, 0.05)) == (None, 2)
    assert [power.seeds_for_ranks(0.05 / contrasts, True) for contrasts in (1, 5)] == [6, 8]
    apart = np.arange(7.0)
    assert ranks.rank_sum(apart[:3], apart[3:]).p_value == power.least_rank_p(3, 4, False)
    assert power.seeds_for_ranks(0.05, False) == 4


def test_the_api_starts_without_scipy_or_pandas():
    code = "import sys, initlab_api.comparisons; print({'scipy', 'pandas'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
