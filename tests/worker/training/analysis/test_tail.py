"""The tail test and the noise references, against `powerlaw`, SciPy and brute force."""

from importlib.resources import files

import numpy as np
import powerlaw
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from initlab_worker.training.analysis import tail as tails
from initlab_worker.training.analysis.alternatives import POOR_FIT, compare, verdict
from initlab_worker.training.analysis.noise import noise_r2
from initlab_worker.training.analysis.tail import SHORTEST_TAIL, fit_tail
from tests.support.oracles import loglog_line

pytestmark = pytest.mark.filterwarnings("ignore:::powerlaw")

ANY_ALPHA = {"alpha": [1, None]}
LAWS = [stats.norm(), stats.laplace(), stats.t(3), stats.pareto(1.5), stats.uniform()]


def reference_data(name):
    return np.loadtxt(files("powerlaw") / "reference_data" / f"{name}.txt")


def ratios_of(logs):
    return {ratio.alternative: ratio for ratio in compare(logs)}


def judge(values):
    tail = fit_tail(np.abs(values))
    return verdict(compare(tail.logs), len(tail.logs), tail.ks)


@pytest.mark.parametrize(
    ("name", "alpha", "x_min"),
    [("blackouts", 2.27, 230_000), ("cities", 2.37, 52_457), ("flares", 1.79, 323)],
)
def test_clausets_exponents(name, alpha, x_min):
    tail = fit_tail(reference_data(name))
    assert (round(tail.alpha, 2), tail.x_min) == (alpha, x_min)


@pytest.mark.parametrize("law", LAWS[1:4], ids=lambda law: law.dist.name)
def test_the_fit_is_powerlaws(law):
    values = np.abs(law.rvs(800, random_state=1))
    tail = fit_tail(values)
    starts = (values.min(), np.sort(values)[-SHORTEST_TAIL + 2])
    oracle = powerlaw.Fit(values, xmin=starts, parameter_ranges=ANY_ALPHA, verbose=0)
    assert tail.x_min == oracle.xmin
    assert (tail.alpha, tail.ks) == pytest.approx((oracle.alpha, oracle.D), rel=1e-3)


@given(st.sampled_from(LAWS), st.integers(100, 1500), st.integers(0, 999), st.booleans())
def test_the_search_finds_what_trying_every_start_finds(law, count, seed, with_ties):
    values = np.sort(np.abs(law.rvs(count, random_state=seed)))
    if with_ties:
        values = np.ceil(values * 50)

    def distance(x_min):
        tail = values[values >= x_min]
        rate = len(tail) / np.log(tail / x_min).sum()
        return np.abs(1 - (tail / x_min) ** -rate - np.searchsorted(tail, tail) / len(tail)).max()

    best = min(np.unique(values[: count - SHORTEST_TAIL + 1]), key=distance)
    tail = fit_tail(values)
    assert (tail.x_min, tail.ks) == (best, pytest.approx(distance(best)))


def test_the_ratios_are_powerlaws():
    values = np.random.default_rng(0).lognormal(size=3000)
    values = values[values >= 2]
    oracle = powerlaw.Fit(values, xmin=values.min(), verbose=0)
    for alternative, ours in ratios_of(np.log(values / values.min())).items():
        ratio, p_value = oracle.distribution_compare("power_law", alternative)
        assert ours.log_ratio == pytest.approx(ratio, abs=0.02)
        assert ours.p_value == pytest.approx(p_value, rel=0.05)


def test_clausets_verdicts():
    assert judge(reference_data("cities")) == "power_law"
    flares = ratios_of(fit_tail(reference_data("flares")).logs)
    assert flares["truncated_power_law"].log_ratio == pytest.approx(-4.52, abs=0.01)
    assert judge(reference_data("flares")) == "truncated_power_law"


@pytest.mark.parametrize("law", LAWS[:2], ids=lambda law: law.dist.name)
def test_noise_is_never_called_a_power_law(law):
    verdicts = [judge(law.rvs(20_000, random_state=seed)) for seed in range(20)]
    assert "power_law" not in verdicts
    assert verdicts.count("truncated_power_law") <= 2


def test_a_power_law_is_nearly_always_called_one():
    verdicts = [judge(stats.pareto(1.5).rvs(5_000, random_state=seed)) for seed in range(20)]
    assert verdicts.count("power_law") >= 17


def test_beating_the_other_laws_is_not_enough():
    tail = fit_tail(reference_data("cities"))
    assert verdict(compare(tail.logs), len(tail.logs), ks=0.2) == "poor_fit"


def test_the_limit_of_a_poor_fit_is_the_five_percent_point():
    logs = np.sort(np.random.default_rng(0).exponential(size=(2_000, 1_000)))
    fitted = 1 - np.exp(-logs / logs.mean(axis=1, keepdims=True))
    distances = np.abs(fitted - np.arange(1_000) / 1_000).max(axis=1)
    assert np.mean(distances * 1_000**0.5 > POOR_FIT) == pytest.approx(0.05, abs=0.015)


@pytest.mark.parametrize("values", [np.zeros(500), np.ones(500), np.arange(SHORTEST_TAIL) * 1.0])
def test_no_tail_without_enough_different_magnitudes(values):
    assert fit_tail(values) is None


def test_a_huge_layer_is_searched_among_its_largest_weights(monkeypatch):
    monkeypatch.setattr(tails, "LONGEST_TAIL", 1_000)
    tail = fit_tail(stats.pareto(1.5).rvs(20_000, random_state=0))
    assert len(tail.logs) <= 1_000
    assert tail.alpha == pytest.approx(2.5, abs=0.2)


@pytest.mark.parametrize(("noise", "law"), [("gaussian", stats.norm), ("laplace", stats.laplace)])
@pytest.mark.parametrize(("count", "bins"), [(1_728, 1_000), (40_000, 1_000), (40_000, 100)])
def test_noise_scores_what_drawn_weights_score(noise, law, count, bins):
    lines = [loglog_line(law.rvs(size=count, random_state=seed), bins) for seed in range(20)]
    drawn = np.mean([line.rvalue**2 for line in lines])
    assert noise_r2(noise, count, bins) == pytest.approx(drawn, abs=0.015)
