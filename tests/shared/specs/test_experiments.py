import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from initlab_shared.specs.experiments import ExperimentRequest, Extension, Grid
from initlab_shared.specs.jobs import JobRequest
from tests.support.studies import GRID


def request(**changes):
    return ExperimentRequest.model_validate(GRID | changes)


def test_six_seeds_unless_told():
    assert Grid(networks=["mlp"], initializers=["nspl"]).seeds == [0, 1, 2, 3, 4, 5]


def test_a_label_names_the_options_that_are_not_at_their_default():
    arms = [
        {"name": "nspl", "alpha": 2},
        {"name": "nspl", "layers": "conv", "alpha": 1.5, "zero_gamma": False},
        {"name": "nspl", "scale": 3},
        {"name": "torch_default", "bias": "keep"},
        {"name": "zeros", "label": "<b>flat</b>"},
    ]
    assert request(networks=["resnet20"], initializers=arms).labelled([]).labels == [
        "nspl",
        "nspl(alpha=1.5, layers=conv)",
        "nspl(scale=3)",
        "torch_default",
        "<b>flat</b>",
    ]


@pytest.mark.parametrize(
    ("arms", "baseline"),
    [
        (["nspl", {"name": "he_normal", "scale": 2}, "he_normal"], "he_normal"),
        (["nspl", {"name": "he_normal", "layers": "conv"}], "he_normal(layers=conv)"),
        (["zeros", "nspl"], "zeros"),
    ],
)
def test_the_baseline_is_he_normal_or_else_the_first(arms, baseline):
    assert (
        request(networks=["resnet20"], initializers=arms).labelled([]).choose_baseline(None)
        == baseline
    )


@given(
    rates=st.lists(st.floats(1e-6, 1), min_size=1, max_size=3, unique=True),
    epochs=st.lists(st.integers(0, 9), min_size=1, max_size=3, unique=True),
)
def test_a_grid_holds_the_specs_that_single_jobs_would_have(rates, epochs):
    networks = ["alexnet", "resnet20"]
    grid = request(networks=networks, recipe={"learning_rate": rates, "epochs": epochs})
    singles = [
        JobRequest(
            network=network,
            initializer=name,
            recipe={"epochs": count, "learning_rate": rate},
            dataset=GRID["dataset"],
        ).spec()
        for network in networks
        for count in epochs
        for rate in rates
        for name in GRID["initializers"]
    ]
    assert [spec for _, _, spec in grid.specs] == singles
    assert ExperimentRequest.model_validate(grid.model_dump()) == grid


@pytest.mark.parametrize(
    ("changes", "field"),
    [
        ({"seeds": [1, 2, 1]}, "seeds.2"),
        ({"seeds": 0}, "seeds"),
        ({"seeds": True}, "seeds"),
        ({"seeds": 10**12}, "seeds"),
        ({"seeds": 2501}, "seeds"),
        ({"seeds": []}, "seeds"),
        ({"seed": 1}, "seed"),
        ({"networks": ["mlp", {"name": "mlp", "width": 64}]}, "networks.1"),
        ({"initializers": ["nspl", {"name": "nspl", "label": "twin"}]}, "initializers.1"),
        ({"initializers": ["zeros", {"name": "nspl", "alpah": 1}]}, "initializers.1.alpah"),
        ({"initializers": [{"name": "nspl", "label": "a\0"}]}, "initializers.0.label"),
        ({"initializers": [{"name": "nspl", "label": ""}]}, "initializers.0.label"),
        ({"initializers": ["nspl", "fixup"]}, "initializers.1"),
        ({"recipe": {"learning_rate": [0.1, -1]}}, "recipe.learning_rate.1"),
        ({"recipe": {"learning_rate": [1, 1.0]}}, "recipe.learning_rate.1"),
        ({"recipe": {"learning_rate": float("nan")}}, "recipe.learning_rate"),
        ({"recipe": {"learning_rate": []}}, "recipe.learning_rate"),
        ({"recipe": {"validation_size": [10, 300]}}, "recipe.validation_size"),
    ],
)
def test_a_mistake_names_its_field(changes, field):
    with pytest.raises(ValidationError) as caught:
        request(**changes)
    assert [".".join(map(str, error["loc"])) for error in caught.value.errors()] == [field]


def test_a_huge_grid_is_refused_from_its_counts():
    values = list(range(1, 1001))
    with pytest.raises(ValidationError, match="1 × 1000000000 × 2 × 3"):
        request(recipe={"epochs": values, "batch_size": values, "warmup_epochs": values})


def test_an_extension_must_add_something():
    with pytest.raises(ValidationError, match="Give seeds or initializers"):
        Extension()
