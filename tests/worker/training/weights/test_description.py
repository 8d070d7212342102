"""The description of modules that others wrote."""

import math

import pytest
import torch
from torch import nn

from initlab_worker.training.weights import describe
from tests.support.foreign import FOREIGN


def by_name(module):
    return {weight.name: weight for weight in describe(module)}


@pytest.mark.parametrize("name", FOREIGN)
def test_every_value_belongs_to_exactly_one_weight(name):
    module, _ = FOREIGN[name]()
    for parameter in module.parameters():
        parameter.detach().zero_()
    weights = describe(module)
    for weight in weights:
        if not weight.tied_to:
            weight.grouped.add_(1)
        if weight.bias is not None:
            weight.bias.add_(1)
    assert all((parameter == 1).all() for parameter in module.parameters())
    assert len({weight.name for weight in weights}) == len(weights)
    assert all(
        w.parameter.squeeze().dim() < 2 or "pos" in w.name for w in weights if w.kind == "other"
    )


@pytest.mark.parametrize(
    "module",
    [nn.Linear(3, 5), nn.Conv1d(3, 5, 2), nn.Conv3d(3, 5, 2, dilation=2), nn.Embedding(9, 4)],
    ids=str,
)
def test_fans_are_pytorchs(module):
    assert describe(module)[0].fans == nn.init._calculate_fan_in_and_fan_out(module.weight)


@pytest.mark.parametrize(
    "conv",
    [
        nn.Conv2d(8, 12, 3, groups=4, dilation=2, bias=False),
        nn.ConvTranspose2d(8, 12, 3, groups=2, bias=False),
        nn.ConvTranspose2d(8, 12, 4, stride=2, bias=False),
        nn.ConvTranspose2d(8, 12, 2, stride=2, bias=False),
    ],
    ids=str,
)
def test_fans_count_the_connections(conv):
    nn.init.ones_(conv.weight)
    inputs = torch.ones(1, 8, 12, 12, requires_grad=True)
    outputs = conv(inputs)
    outputs.sum().backward()
    assert describe(conv)[0].fans == (outputs.max(), inputs.grad.max())
    assert len(describe(conv)[0].by_unit) == 12


def test_attention_is_three_matrices_fused_or_not():
    fused = nn.MultiheadAttention(8, 2)
    weights = by_name(fused)
    assert [*weights] == ["query", "key", "value", "out_proj"]
    assert torch.equal(weights["key"].tensor, fused.in_proj_weight[8:16])
    apart = describe(nn.MultiheadAttention(8, 2, kdim=3, vdim=5))
    assert [weight.fans for weight in apart] == [(8, 8), (3, 8), (5, 8), (8, 8)]


@pytest.mark.parametrize(
    ("name", "layer"), [("timm vit", "blocks.0.attn.qkv"), ("swin", "features.1.0.attn.qkv")]
)
def test_a_qkv_layer_is_three_matrices(name, layer):
    module, _ = FOREIGN[name]()
    parts = [by_name(module)[f"{layer}.{part}"] for part in ("query", "key", "value")]
    assert torch.equal(
        torch.cat([part.tensor for part in parts]), module.get_submodule(layer).weight
    )
    assert all(part.fans[0] == part.fans[1] for part in parts)


def test_a_recurrent_layer_has_a_matrix_for_each_gate():
    lstm = by_name(nn.LSTM(3, 5, bidirectional=True, proj_size=2))
    assert len(lstm) == 2 * 9
    assert lstm["ih_l0.forget"].fans == (3, 5)
    assert (lstm["hh_l0_reverse.cell"].fans, lstm["hr_l0"].fans) == ((2, 5), (5, 2))
    assert [*by_name(nn.GRUCell(3, 5))][:3] == ["ih.reset", "ih.update", "ih.new"]
    assert [*by_name(nn.RNN(3, 5))] == ["ih_l0", "hh_l0"]


def test_every_norm_layer_is_known():
    from timm import layers

    norms = nn.ModuleList(
        [
            nn.BatchNorm3d(4),
            nn.SyncBatchNorm(4),
            nn.InstanceNorm2d(4, affine=True),
            nn.GroupNorm(2, 4),
            nn.LayerNorm((4, 2)),
            nn.RMSNorm(4),
            layers.RmsNorm2d(4),
            layers.LayerNorm2d(4),
            layers.EvoNorm2dS0(4, groups=2, apply_act=False),
        ]
    )
    assert [weight.kind for weight in describe(norms)] == ["norm"] * len(norms)
    assert [weight.kind for weight in describe(nn.PReLU(4))] == ["other"]
    assert math.prod(describe(norms)[4].grouped.shape) == 8


def test_tied_weights_name_the_first():
    module, _ = FOREIGN["language model"]()
    assert {w.name: w.tied_to for w in describe(module) if w.tied_to} == {"head": "embedding"}
