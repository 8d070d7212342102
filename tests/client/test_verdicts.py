"""The comparison as the command and the client print it."""

import random

import pytest

from initlab.comparison import Comparison
from initlab_shared.schemas.results import Finding
from tests.support.studies import name, study

DEAD = Finding(kind="units_dead", layer="fc1", epoch=0, statistic="dead_share", value=1, message="")


@pytest.mark.parametrize("stack", ["sqlite"], indirect=True)
def test_four_arms_at_three_rates_take_few_words_and_say_each_thing_once(api, hand):
    def curve(spec):
        accuracy = random.Random(str(spec)).gauss(
            0.4 if name(spec) == "torch_default" else 0.5, 0.01
        )
        if name(spec) == "zeros":
            return [{"accuracy": 0.1, "std": 0, "findings": [DEAD]}] * 2
        return [{"accuracy": 0.1, "std": 0.04 if name(spec) == "torch_default" else 0.1}, accuracy]

    arms = ["he_normal", "nspl", "torch_default", "zeros"]
    recipe = {"epochs": 1, "learning_rate": [0.003, 0.01, 0.03]}
    path = study(api, hand, curve, initializers=arms, recipe=recipe, seeds=6)
    printed = str(Comparison.model_validate(api.get(f"{path}/comparison")))
    assert len(printed.split()) < 500
    assert printed.count("zeros is worse than he_normal") == 3
    assert printed.count("zeros, 6 of 6 runs: the units of fc1 are dead from epoch 0.") == 1
    assert printed.count("Initial std") == 1
