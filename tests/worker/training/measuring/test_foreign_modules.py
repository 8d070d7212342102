"""Probes on tokens, and on modules that others wrote."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from initlab_worker.training.initializers import initialize
from initlab_worker.training.measuring import Observer
from initlab_worker.training.weights import describe
from tests.support.foreign import FOREIGN, SequenceFirst


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def near(value):
    return pytest.approx(value.item(), rel=1e-3)


def observed(network, batch):
    layers = [weight.record("test") for weight in describe(network)]
    statistics, _ = Observer(network, layers, batch, torch.arange(len(batch)) % 2).observe(0)
    return {layer.layer: found for layer, found in zip(layers, statistics, strict=False)}


class Tokens(nn.Module):
    def __init__(self, arrange):
        super().__init__()
        self.arrange = arrange
        self.hidden, self.norm, self.head = nn.Linear(6, 20), nn.LayerNorm(20), nn.Linear(20, 2)
        self.norm.bias.data[1:] = -100
        self.norm.bias.data[0] = 100

    def forward(self, x):
        tokens = self.head(self.norm(self.hidden(self.arrange(x))).relu())
        return tokens.reshape(len(x), -1, 2).mean(1)


@pytest.mark.parametrize("tokens", [5, 8, 20])
@pytest.mark.parametrize(
    "arrange",
    [lambda x: x, lambda x: x.transpose(0, 1), lambda x: x.flatten(0, 1)],
    ids=["batch first", "sequence first", "flat"],
)
def test_dead_units_and_signal_in_any_layout(arrange, tokens):
    batch = torch.randn(8, tokens, 6) + 5 * torch.randn(tokens, 6)
    layers = observed(Tokens(arrange), batch)
    assert layers["hidden"].dead_share == layers["norm"].dead_share == 0.95
    assert layers["hidden"].signal_std == near(batch.var(0, correction=0).mean() ** 0.5)


@pytest.mark.parametrize("images", [6, 16])
def test_attention_is_measured_as_by_hand(images):
    network, batch, seen = SequenceFirst().eval(), torch.randn(images, 3, 32, 32), []
    layers = observed(network, batch)
    attention = network.encoder.layers[1].self_attn
    attention.register_forward_hook(lambda _, args, output: seen.extend([args[0], output[0]]))
    functional.cross_entropy(network(batch), torch.arange(images) % 2).backward()
    inputs, output = (tensor.detach() for tensor in seen)
    matrices, gradients = attention.in_proj_weight.detach(), attention.in_proj_weight.grad
    for index, part in enumerate(("query", "key", "value")):
        layer, matrix = layers[f"encoder.layers.1.self_attn.{part}"], matrices.chunk(3)[index]
        assert layer.std == near(matrix.std(correction=0))
        assert layer.activation_std == near((inputs @ matrix.T).std(correction=0))
        assert layer.gradient_norm == near(gradients.chunk(3)[index].norm())
        assert layer.signal_std == near(inputs.var(1, correction=0).mean() ** 0.5)
        assert layer.dead_share is None
    projection = layers["encoder.layers.1.self_attn.out_proj"]
    assert projection.activation_std == near(output.std(correction=0))


@pytest.mark.parametrize("name", FOREIGN)
def test_every_matrix_is_measured(name):
    network, batch = FOREIGN[name]()
    if name == "generator":
        network.append(nn.Flatten())
    initialize(network, "he_normal")
    layers = observed(network, batch)
    for weight in filter(lambda weight: weight.is_matrix, describe(network)):
        layer = layers[weight.name]
        assert layer.std == near(weight.tensor.std(correction=0))
        assert layer.distinct_units == len(weight.by_unit)
        assert layer.gradient_norm is not None
        assert (layer.activation_std is None) == (weight.kind == "recurrent")
