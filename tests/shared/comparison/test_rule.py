"""The rule at one checkpoint, against values that were computed independently."""

from math import inf

import pytest
from hypothesis import given
from hypothesis import strategies as st

from initlab_shared.comparison.rule import Criteria, Pair, weigh
from initlab_shared.comparison.samples import Outcome
from initlab_shared.specs.families import Family

BROKEN = None
DIVERGED = Outcome("diverged", -90, untrained=True)


def trained(value):
    return Outcome("succeeded", value)


def pairs(differences):
    return {
        seed: Pair(DIVERGED if d is BROKEN else trained(d), trained(0))
        for seed, d in enumerate(differences)
    }


@pytest.mark.parametrize(
    ("differences", "contrasts", "interval", "verdict"),
    [
        ([1.06, 8.9, 1.1, 7.51, 12.23, 8.44], 6, (-6.6451, 19.7251), "inconclusive"),
        ([-17.4, -10.52, -12.37, -8.81, -14.88, -11.99], 2, (-19.7009, -5.6225), "worse"),
        ([0.1, -0.1, 0.05, -0.05, 0.15, -0.09], 1, (-0.1944, 0.2144), "equivalent"),
        ([BROKEN] * 6, 1, None, "worse"),
        ([BROKEN] * 6, 2, None, "worse"),
        ([BROKEN] * 6, 4, None, "inconclusive"),
        ([BROKEN, -30.2, -29.5, -30.6, -29.9, -30.3], 2, (-31.3644, -28.8356), "worse"),
        ([*[BROKEN] * 4, 2.1, 1.9, 2.3, 1.8, 2.0, 2.2], 1, None, "inconclusive"),
        ([BROKEN, -30.2, -30.1], 1, None, "inconclusive"),
    ],
)
def test_reference_values(differences, contrasts, interval, verdict):
    found = weigh(pairs(differences), 0.05 * 0.1 / contrasts, Criteria(margin=0.5))
    assert found.verdict == verdict
    assert found.interval == (interval and pytest.approx(interval, abs=1e-4))


def test_arms_that_both_fail_to_train_and_arms_that_both_miss_a_target():
    assert (
        weigh(dict.fromkeys(range(6), Pair(DIVERGED, DIVERGED)), 0.04, Criteria()).verdict
        == "neither_trains"
    )
    missed = dict.fromkeys(range(6), Pair(trained(inf), trained(inf)))
    assert weigh(missed, 0.04, Criteria(sign=-1)).verdict == "inconclusive"


def test_without_any_spread_only_a_gap_of_many_images_gets_a_verdict():
    found = [weigh(pairs([gap] * 2), 0.04, Criteria(resolution=1e-4)) for gap in (0, 0.0002, 0.5)]
    assert [each.verdict for each in found] == ["inconclusive", "inconclusive", "better"]


OUTCOMES = st.one_of(st.just(DIVERGED), *[st.floats(-1, 1).map(trained)] * 3)


@given(
    st.lists(st.tuples(OUTCOMES, OUTCOMES), max_size=14),
    st.floats(-3, 3),
    st.sampled_from([0.04, 0.001]),
    st.builds(Criteria, sign=st.sampled_from([1, -1]), margin=st.sampled_from([None, 0.5, 5])),
)
def test_the_interval_the_sign_and_p_always_agree_with_the_verdict(runs, shift, level, criteria):
    shifted = {seed: Pair(a._replace(value=a.value + shift), b) for seed, (a, b) in enumerate(runs)}
    found = weigh(shifted, level, criteria)
    differs = found.verdict in ("better", "worse")
    assert (found.p_adjusted is not None and found.p_adjusted < 0.05) == differs
    if differs and found.difference is not None:
        assert (found.difference * criteria.sign > 0) == (found.verdict == "better")
    if found.interval:
        low, high = found.interval
        assert (not low <= 0 <= high) == differs
        within = bool(criteria.margin and -criteria.margin < low and high < criteria.margin)
        assert (found.verdict == "equivalent") == (within and not differs)
    mirrored = weigh({seed: Pair(b, a) for seed, (a, b) in shifted.items()}, level, criteria)
    assert mirrored.verdict == {"better": "worse", "worse": "better"}.get(
        found.verdict, found.verdict
    )


@given(st.integers(2, 200), st.booleans(), st.integers(0, 60))
def test_a_familys_shares_never_add_up_to_more_than_one(seeds, auto, extensions):
    family = Family.planned([], seeds, auto=auto)
    for more in range(1, extensions + 1):
        family = family.extended(seeds + more)
    assert sum(checkpoint.share for checkpoint in family.checkpoints) <= 1 + 1e-12


def test_the_checkpoints_of_automatic_seeds():
    found = Family.planned([], 40, auto=True).extended(60).extended(80).checkpoints
    assert [(each.seeds, each.share) for each in found] == [
        *((seeds, 0.1) for seeds in (6, 10, 16, 25)), (40, 0.5), (60, 0.05), (80, 0.025),
    ]  # fmt: skip
