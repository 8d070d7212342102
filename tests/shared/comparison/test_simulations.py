"""Simulated studies, put through the code that gives verdicts. `pytest -s` prints the rates."""

from collections import Counter

import numpy as np
import pytest

from initlab_shared.comparison.evidence import weigh
from initlab_shared.comparison.intervals import mean_of
from initlab_shared.comparison.samples import Sample
from initlab_shared.comparison.scale import scale_gap, scale_of
from initlab_shared.comparison.verdicts import Rules, judge, outlook

pytestmark = pytest.mark.slow

STUDIES = 2000
SLACK = 3 * (0.05 * 0.95 / STUDIES) ** 0.5
NOISE = 0.004


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def accuracies(rng, arms, seeds):
    """A seed gives every arm the same batches, so part of the noise is shared."""
    return 0.8 + rng.normal(0, NOISE, seeds) + rng.normal(0, NOISE, (arms, seeds))


def sample(values, first_seed=0, resolution=1e-4, **states):
    seeds = first_seed + np.arange(len(values))
    return Sample("arm", seeds, values, values == 0.1, resolution, Counter(states))


def judged(rows, **rules):
    baseline, *arms = (row if isinstance(row, Sample) else sample(row) for row in rows)
    return judge([weigh(arm, baseline) for arm in arms], Rules(**rules))


def claims(rows, **rules):
    return any(each.verdict in ("better", "worse") for each in judged(rows, **rules))


def rate(name, happens):
    share = np.mean([happens() for _ in range(STUDIES)])
    print(f"\n{name}: {share:.1%}")
    return share


def other_seeds(rng):
    return [sample(rng.normal(0.8, NOISE, 8)), sample(rng.normal(0.8, 3 * NOISE, 5), 100)]


def few_images(rng):
    return [sample(row / 100, resolution=0.01) for row in rng.binomial(100, 0.8, (2, 2))]


def collapsing(rng):
    return np.where(rng.random((2, 10)) < 0.15, 0.1, accuracies(rng, 2, 10))


NO_DIFFERENCE = {
    "2 arms, 3 seeds": lambda rng: accuracies(rng, 2, 3),
    "2 arms, 6 seeds": lambda rng: accuracies(rng, 2, 6),
    "6 arms, 6 seeds": lambda rng: accuracies(rng, 6, 6),
    "other seeds and spreads": other_seeds,
    "heavy tails": lambda rng: 0.8 + NOISE * rng.standard_t(3, (2, 6)),
    "100 test images, 2 seeds": few_images,
    "15% of runs diverge": collapsing,
}


@pytest.mark.parametrize("name", NO_DIFFERENCE)
def test_at_most_one_study_in_twenty_gets_a_false_verdict(rng, name):
    assert 0.005 < rate(name, lambda: claims(NO_DIFFERENCE[name](rng))) < 0.05 + SLACK


def test_adding_seeds_after_an_inconclusive_look(rng):
    """The first look was made at 5%, so two looks have at most 5% + 5% / 2 between them."""

    def at_the_end():
        return claims(accuracies(rng, 2, 12), looks=2)

    def at_either():
        rows = accuracies(rng, 2, 12)
        return claims(rows[:, :6]) or claims(rows, looks=2)

    assert rate("second look", at_the_end) < 0.025 + SLACK
    assert rate("either of two looks", at_either) < 0.075


@pytest.mark.parametrize(
    ("state", "verdict"), [("queued", "pending"), ("cancelled", "inconclusive")]
)
def test_no_gap_buys_a_verdict_while_seeds_are_missing(rng, state, verdict):
    baseline, arm = accuracies(rng, 2, 20)
    (judgement,) = judged([baseline, sample(arm + 0.1, **{state: 1})], margin=1)
    assert (judgement.verdict, judgement.p_adjusted) == (verdict, 1)


@pytest.mark.parametrize("seeds", [3, 6])
def test_intervals_cover_95_percent(rng, seeds):
    def covers(estimate, truth):
        low, high = estimate.interval()
        return low <= truth <= high

    def of_mean():
        return covers(mean_of(accuracies(rng, 1, seeds)[0]), 0.8)

    def of_difference():
        baseline, arm = accuracies(rng, 2, seeds)
        return covers(weigh(sample(arm + 0.01), sample(baseline)).estimate, 0.01)

    assert rate(f"mean, {seeds} seeds", of_mean) == pytest.approx(0.95, abs=SLACK)
    assert rate(f"difference, {seeds} seeds", of_difference) == pytest.approx(0.95, abs=SLACK)


def test_a_gap_as_large_as_the_margin_is_rarely_called_equivalent(rng):
    def equivalent():
        rows = accuracies(rng, 2, 6) + np.array([[0], [0.01]])
        return judged(rows, margin=0.01)[0].p_equivalence < 0.05

    assert rate("false equivalence", equivalent) == pytest.approx(0.05, abs=SLACK)


def test_the_seeds_that_are_advised_settle_the_gap_four_times_in_five(rng):
    (pilot,) = judged(accuracies(rng, 2, 1000))
    seeds = outlook(pilot, Rules(gap=0.005), contrasts=1).seeds
    shift = np.array([[0], [0.005]])
    assert (
        0.76
        < rate(f"power of {seeds} seeds", lambda: claims(accuracies(rng, 2, seeds) + shift))
        < 0.88
    )


def test_without_any_spread_only_a_gap_of_many_images_gets_a_verdict():
    def verdict(value):
        return judged([np.full(2, 0.5), np.full(2, value)])[0].verdict

    assert [verdict(value) for value in (0.5, 0.5002, 1.0)] == ["inconclusive"] * 2 + ["better"]


def test_two_collapses_do_not_hide_an_arm_that_always_loses(rng):
    baseline = accuracies(rng, 1, 20)[0]
    arm = baseline - rng.uniform(0.005, 0.02, 20)
    arm[:2] = 0.1
    (judgement,) = judged([baseline, arm])
    assert judgement.evidence.tests["paired_t"] > 0.05
    assert (judgement.verdict, judgement.p_adjusted) == ("worse", 2**-19)


@pytest.mark.parametrize(
    ("factor", "differs"), [(1, False), (1.25, True), (6**-0.5, True), (0, True)]
)
def test_a_heavy_tail_is_not_taken_for_another_scale(rng, factor, differs):
    counts = np.array([432, 2304, 2304, 9216, 640])

    def measure(draw):
        layers = [draw(count) for count in counts]
        stds = np.array([layer.std() for layer in layers])
        kurtosis = np.array([(layer**4).mean() for layer in layers]) / stds.clip(1e-9) ** 4 - 3
        return scale_of(stds, kurtosis, counts)

    def nspl(count):
        return factor * rng.choice([-1, 1], count) / rng.uniform(0.1, 10, count)

    def normal(count):
        return rng.normal(size=count)

    found = [bool(scale_gap(measure(nspl), measure(normal)).differing) for _ in range(100)]
    assert np.mean(found) == pytest.approx(float(differs), abs=0.03)
