"""What all networks share."""

from collections.abc import Callable
from functools import singledispatch

from torch import nn

from initlab_shared.specs.networks import Activation, NetworkOptions

ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "gelu": nn.GELU,
}


@singledispatch
def construct(options: NetworkOptions) -> nn.Module:
    """Call the function that is registered for this class of options."""
    raise NotImplementedError(f"No function builds {options.name}.")
