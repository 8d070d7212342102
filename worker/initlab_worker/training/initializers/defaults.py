"""PyTorch's default weights, drawn from a job's seed: what the initializer leaves alone."""

import math
from dataclasses import replace

from torch import nn
from torch.nn.modules.linear import NonDynamicallyQuantizableLinear

from initlab_shared.specs.initializers.classic import TorchDefault
from initlab_worker.training import plugins
from initlab_worker.training.initializers.base import Drawn, WeightLayer, initialize_layer, stream
from initlab_worker.training.initializers.classic import fill_uniform
from initlab_worker.training.initializers.layers import is_fixed_table
from initlab_worker.training.weights import Weight
from initlab_worker.training.weights.weight import Conv

_DEFAULT = TorchDefault(name="torch_default")


def reset_others(network: nn.Module, seed: int) -> None:
    """Reset all but conv and linear layers: children before parents, as in construction."""
    for name, module in reversed(list(network.named_modules())):
        reset = getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None))
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.reset_parameters()
        elif reset and not (isinstance(module, Conv | nn.Linear) or is_fixed_table(module)):
            with plugins.seeded(int(stream(seed, name).integers(2**63))):
                reset()


def default_weight(layer: WeightLayer) -> Drawn:
    """Fills a copy of `layer`, so that its own generator stays unused for the initializer."""
    rule, std = initialize_layer(_DEFAULT, replace(layer))
    return Drawn(f"PyTorch's default: {rule}", std)


def default_bias(layer: WeightLayer) -> None:
    """`reset_others` sets the other biases, with that of attention's output projection."""
    module, bias = layer.described.module, layer.described.bias
    own = (
        isinstance(module, Conv | nn.Linear) and type(module) is not NonDynamicallyQuantizableLinear
    )
    if own and bias is not None:
        bound, random = 1 / math.sqrt(layer.fans[0]), stream(layer.seed, f"{layer.name}.bias")
        fill_uniform(bias.numpy(), random, -bound, bound)


def as_built(weight: Weight) -> Drawn:
    """The rule of a weight that neither the initializer nor `default_weight` has set."""
    low, high = map(float, weight.tensor.aminmax())
    return Drawn(f"constant {low:g}", 0.0) if low == high else Drawn("as its module sets it")
