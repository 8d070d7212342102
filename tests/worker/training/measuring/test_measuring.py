"""Layer statistics against NumPy and SciPy, and that measuring leaves the run alone."""

import copy
import json

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from torch import nn
from torch.nn import functional

from initlab_worker.training.measuring import Observer, batch_statistics
from initlab_worker.training.weights import describe
from tests.support.oracles import distribution_of, histogram_of


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def observer_of(network, images):
    layers = [weight.record("test") for weight in describe(network)]
    return Observer(network, layers, images, torch.arange(len(images), device=images.device) % 2)


def statistics_of(weight):
    """Of a hidden layer with these weights."""
    units, inputs = weight.shape
    network = nn.Sequential(nn.Linear(inputs, units), nn.Tanh(), nn.Linear(units, 2))
    network[0].weight.data = weight
    return observer_of(network, torch.randn(8, inputs)).observe(0)[0][0]


def convnet():
    network = nn.Sequential(
        nn.Conv2d(3, 12, 3, padding=1),
        nn.BatchNorm2d(12),
        nn.ReLU(inplace=True),
        nn.Conv2d(12, 12, 3, padding=1),
        nn.Tanh(),
        nn.Conv2d(12, 12, 3, padding=1),
        nn.Sigmoid(),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(12 * 36, 200),
    )
    with torch.no_grad():
        network[1].weight.uniform_(0.5, 1.5)
        network[1].bias[:3] = -100
        network[3].weight.mul_(8)
        network[5].weight.mul_(12)
    return network


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_weight_statistics_are_numpys(layout):
    network = convnet().to(memory_format=layout)
    observer = observer_of(network, torch.randn(16, 3, 6, 6))
    weights = [module.weight.detach() for module in network if hasattr(module, "weight")]
    steps = [0.05 * torch.randn_like(weight) for weight in weights]
    for weight, step in zip(weights, steps, strict=True):
        weight += step
    for layer, weight, step in zip(observer.observe(1)[0], weights, steps, strict=True):
        expected = distribution_of(weight) | {"distance": np.linalg.norm(step)}
        if weight.dim() == 1:
            del expected["loglog_r2"]  # Twelve weights in twelve bins are flat: it is 0 / 0.
            assert layer.stable_rank is layer.distinct_units is None
        else:
            matrix = weight.flatten(1).numpy()
            rank = (np.linalg.norm(matrix) / np.linalg.norm(matrix, 2)) ** 2
            assert layer.stable_rank == pytest.approx(rank, rel=0.02)
            assert layer.distinct_units == len(weight)
        assert layer.model_dump(include=set(expected)) == pytest.approx(expected, rel=1e-5)
        assert layer.histogram == histogram_of(weight)


def test_probe_statistics_are_those_of_a_pass_by_hand():
    network, images = convnet(), torch.randn(16, 3, 6, 6)
    layers, _ = observer_of(network, images).observe(0)
    network[8].eval()
    network[2].inplace = False
    values = [images]
    for module in network:
        values.append(module(values[-1]))
    functional.cross_entropy(values[-1], torch.arange(16) % 2).backward()
    values = [value.detach().double().numpy() for value in values]
    for layer, index in zip(layers, (0, 1, 3, 5, 9), strict=True):
        assert layer.activation_mean == pytest.approx(values[index + 1].mean(), abs=1e-6)
        assert layer.activation_std == pytest.approx(values[index + 1].std())
        assert layer.gradient_norm == pytest.approx(np.linalg.norm(network[index].weight.grad))
        signal = None if index == 1 else pytest.approx(values[index].var(axis=0).mean() ** 0.5)
        assert layer.signal_std == signal
    assert [layer.dead_share for layer in layers] == [0.25, 0.25, None, None, None]
    saturated = np.mean(abs(values[5]) > 0.99), np.mean(abs(values[7] - 0.5) > 0.495)
    assert min(saturated) > 0.1
    assert [layer.saturated_share for layer in layers] == [None, None, *saturated, None]


def test_measuring_changes_nothing():
    network, images = convnet(), torch.randn(16, 3, 6, 6)
    network(images).sum().backward()
    network[3].eval()

    def everything():
        gradients = [parameter.grad for parameter in network.parameters()]
        tensors = [*network.state_dict().values(), *gradients, torch.get_rng_state(), images]
        modes = [(module.training, len(module._forward_hooks)) for module in network.modules()]
        addresses = [gradient.data_ptr() for gradient in gradients]
        return [tensor.tolist() for tensor in tensors], modes, addresses

    before = everything()
    observer = observer_of(network, images)
    with torch.no_grad():
        first = observer.observe(0)
    assert observer.observe(0) == first
    assert everything() == before
    assert network[1].track_running_stats


def test_batch_statistics_restores_the_modes_after_an_error():
    network = nn.Sequential(nn.BatchNorm2d(3).eval(), nn.Dropout())
    with pytest.raises(ValueError, match="4D"), batch_statistics(network):
        network(torch.ones(2))
    assert (network[0].training, network[1].training) == (False, True)
    assert network[0].track_running_stats


class Irregular(nn.Module):
    """As a plug-in may be: out of order, with layers unused, frozen and run twice."""

    def __init__(self):
        super().__init__()
        self.last = nn.Linear(4, 2)
        self.unused = nn.Linear(4, 4)
        self.frozen = nn.Linear(4, 4).requires_grad_(False)
        self.twice = nn.Linear(4, 4)
        nn.init.constant_(self.twice.bias, -100)

    def forward(self, x):
        x = torch.tanh(self.frozen(x))
        return self.last(self.twice(self.twice(x).relu_()).relu_())


def test_an_irregular_network():
    (last, unused, frozen, twice), findings = observer_of(Irregular(), torch.randn(8, 4)).observe(0)
    assert unused.std > 0
    assert unused.activation_std is unused.gradient_norm is frozen.gradient_norm is None
    assert (frozen.saturated_share, twice.dead_share, last.signal_std) == (0, 1, 0)
    assert [finding.layer for finding in findings] == ["last", "twice"]


@pytest.mark.parametrize("scale", [1e-35, 1e-20, 1e20, 1e37])
def test_shape_does_not_depend_on_scale(scale):
    weight = torch.randn(40, 50)
    plain, scaled = statistics_of(weight), statistics_of(weight * scale)
    shape = {"skew", "excess_kurtosis", "near_zero", "stable_rank", "distinct_units", "loglog_r2"}
    assert scaled.std / scale == pytest.approx(plain.std)
    assert scaled.model_dump(include=shape) == pytest.approx(plain.model_dump(include=shape), 1e-3)


@pytest.mark.parametrize("value", [0.0, 0.3])
def test_constant_weights(value):
    layer = statistics_of(torch.full((30, 20), value))
    assert (layer.std, layer.distinct_units, layer.near_zero) == (0, 1, value == 0)
    assert layer.skew is layer.excess_kurtosis is layer.loglog_r2 is None
    assert layer.stable_rank == (pytest.approx(1, rel=1e-4) if value else None)
    assert layer.histogram[63 if value else 32] == 600


@pytest.mark.parametrize("value", [torch.nan, torch.inf, -torch.inf])
def test_a_weight_that_is_not_finite_blanks_its_own_layer_only(value):
    network = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.ReLU())
    network[1].weight.data[0, 0] = value
    (sound, broken), findings = observer_of(network, torch.randn(8, 4)).observe(0)
    assert (sound.distinct_units, sum(sound.histogram)) == (4, 16)
    assert broken.model_dump(exclude_none=True).keys() == {"signal_std"}
    assert [(each.kind, each.layer, each.value) for each in findings] == [
        ("signal_explodes", "1", None)
    ]


@given(st.integers(1, 12), st.integers(0, 60), st.integers(0, 999))
def test_copies_of_a_unit_count_once_despite_rounding(distinct, copies, seed):
    torch.manual_seed(seed)
    weight = torch.randn(distinct, 30)[torch.arange(distinct + copies) % distinct]
    assert statistics_of(weight * (1 + 1e-6 * torch.randn_like(weight))).distinct_units == distinct


def test_stable_rank_of_a_large_random_matrix():
    weight = torch.randn(700, 700)
    exact = (torch.linalg.norm(weight) / torch.linalg.matrix_norm(weight, 2)) ** 2
    assert statistics_of(weight).stable_rank == pytest.approx(float(exact), rel=0.02)


@pytest.mark.filterwarnings("error")
@given(
    arrays(
        np.float32,
        array_shapes(min_dims=2, max_dims=2, max_side=8),
        elements=st.floats(width=32, allow_nan=False, allow_infinity=False),
    )
)
def test_any_finite_weights_are_measured(values):
    layer = statistics_of(torch.from_numpy(values))
    json.dumps(layer.model_dump(), allow_nan=False)
    assert sum(layer.histogram) == values.size
    assert 1 <= layer.distinct_units <= len(np.unique(values, axis=0))
    if values.any():
        matrix = values.astype(float)
        rank = (np.linalg.norm(matrix) / np.linalg.norm(matrix, 2)) ** 2
        assert layer.stable_rank == pytest.approx(rank, rel=0.02)


@pytest.mark.gpu
def test_a_gpu_measures_what_a_cpu_does():
    network, images = convnet(), torch.randn(16, 3, 6, 6)
    expected, _ = observer_of(network, images).observe(0)
    on_gpu = copy.deepcopy(network).to("cuda", memory_format=torch.channels_last)
    observer = observer_of(on_gpu, images.cuda())
    for layer, cpu in zip(observer.observe(0)[0], expected, strict=True):
        assert layer.histogram == cpu.histogram
        expected_stats = cpu.model_dump(exclude={"histogram"})
        assert layer.model_dump(exclude={"histogram"}) == pytest.approx(expected_stats, 0.02, 5e-3)
