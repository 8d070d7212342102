"""Constants, and Gaussian and uniform noise."""

import math

import numpy as np
from torch import nn

from initlab_shared.specs.initializers import classic
from initlab_worker.training.initializers.base import Drawn, Floats, WeightLayer, initialize_layer
from initlab_worker.training.weights.weight import Recurrent

TRUNCATED_STD = 0.87962566
"""The std of a standard Gaussian cut at ±2."""


def fill_normal(layer: WeightLayer, std: float) -> Drawn:
    values = layer.random.standard_normal(dtype=np.float32, out=layer.values)
    values *= std
    return Drawn(f"normal, std {std:.4g}", std)


def fill_uniform(values: Floats, random: np.random.Generator, low: float, high: float) -> Drawn:
    random.random(dtype=np.float32, out=values)
    values *= high - low
    values += low
    return Drawn(f"uniform from {low:.4g} to {high:.4g}", (high - low) / math.sqrt(12))


def fill_constant(layer: WeightLayer, value: float) -> Drawn:
    layer.weight.fill_(value)
    return Drawn(f"constant {value:g}", 0.0)


@initialize_layer.register
def variance_scaling(options: classic.VarianceScaling, layer: WeightLayer) -> Drawn:
    std = options.target_std(*layer.fans)
    if options.name.endswith("_normal"):
        return fill_normal(layer, std)
    return _fill_centred_uniform(layer, std)


def _fill_centred_uniform(layer: WeightLayer, std: float) -> Drawn:
    bound = math.sqrt(3) * std
    return fill_uniform(layer.values, layer.random, -bound, bound)


@initialize_layer.register
def torch_default(options: classic.TorchDefault, layer: WeightLayer) -> Drawn:
    """What each module's `reset_parameters` draws. Another `mode` has the plain formula."""
    weight, module = layer.described, layer.described.module
    if options.mode != "fan_in":
        return variance_scaling(options, layer)
    if weight.kind == "embedding":
        return fill_normal(layer, options.scale)
    if isinstance(module, nn.MultiheadAttention):
        # Xavier's variance for the parameter as it is stored, fused or not.
        std = options.scale * math.sqrt(2 / sum(weight.parameter.shape))
    else:
        # PyTorch takes a transposed conv's fan_in from the axis of its outputs.
        fan = module.hidden_size if isinstance(module, Recurrent) else weight.tensor[0].numel()
        std = options.target_std(fan, fan)
    return _fill_centred_uniform(layer, std)


@initialize_layer.register
def zeros(options: classic.Zeros, layer: WeightLayer) -> Drawn:
    return fill_constant(layer, 0)


@initialize_layer.register
def constant(options: classic.Constant, layer: WeightLayer) -> Drawn:
    return fill_constant(layer, options.value)


@initialize_layer.register
def normal(options: classic.Normal, layer: WeightLayer) -> Drawn:
    fill_normal(layer, options.std)
    layer.weight.add_(options.mean)
    return Drawn(f"normal, mean {options.mean:.4g}, std {options.std:.4g}", options.std)


@initialize_layer.register
def uniform(options: classic.Uniform, layer: WeightLayer) -> Drawn:
    return fill_uniform(layer.values, layer.random, options.low, options.high)


@initialize_layer.register
def truncated_normal(options: classic.TruncatedNormal, layer: WeightLayer) -> Drawn:
    std = options.std or options.target_std(*layer.fans)
    fill_normal(layer, 1)
    values = layer.values
    outside = np.flatnonzero(np.abs(values) > 2)
    while outside.size:
        values[outside] = layer.random.standard_normal(outside.size, dtype=np.float32)
        outside = outside[np.abs(values[outside]) > 2]
    values *= std / TRUNCATED_STD
    return Drawn(f"normal cut at ±{2 * std / TRUNCATED_STD:.4g}", std)
