"""The interface of an initializer's function: a `WeightLayer` in, a `Drawn` out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, singledispatch
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from initlab_shared.schemas.analyses import LayerQuantiles
from initlab_shared.specs.initializers import InitializerOptions, PluginInitializer
from initlab_worker.training import plugins

Conv = nn.Conv1d | nn.Conv2d | nn.Conv3d
Floats = NDArray[np.float32]


def stream(seed: int, name: str) -> np.random.Generator:
    """A generator for one named part of a network, independent of all other parts."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=tuple(name.encode())))


class Branch(NamedTuple):
    """A layer's place in a residual branch."""

    is_last: bool
    length: int
    """Conv and linear layers in the branch."""
    blocks: int
    """Residual blocks in the network."""
    padded: int
    """How many of the block's last channels get only zeros from its shortcut."""


@dataclass
class WeightLayer:
    """A conv or linear layer on the CPU, in contiguous float32, whose weights are to be filled."""

    name: str
    module: Conv | nn.Linear
    seed: int
    depth: float
    """From 0 for the network's first layer of this kind to 1 for its last."""
    is_classifier: bool
    """Whether this is the network's last conv or linear layer, and in no residual branch."""
    branch: Branch | None
    quantiles: Sequence[LayerQuantiles]
    """The layers of the analysis that the options name, if they name one."""
    inputs: Tensor | None = None
    """What reaches this layer from a training batch, if the options set `needs_batch`."""

    @cached_property
    def random(self) -> np.random.Generator:
        return stream(self.seed, f"{self.name}.weight")

    @property
    def kind(self) -> Literal["conv", "linear"]:
        return "linear" if isinstance(self.module, nn.Linear) else "conv"

    @property
    def weight(self) -> Tensor:
        """Shaped (outputs, inputs of a group, *kernel)."""
        return self.module.weight.detach()

    @property
    def values(self) -> Floats:
        """A flat view of the weight."""
        return self.weight.view(-1).numpy()

    @property
    def grouped(self) -> Tensor:
        """A view of the weight, shaped (groups, outputs, inputs, *kernel)."""
        return self.weight.view(getattr(self.module, "groups", 1), -1, *self.weight.shape[1:])

    @property
    def fans(self) -> tuple[int, int]:
        """Inputs to one unit, and outputs that one input reaches."""
        _, outputs, inputs, *kernel = self.grouped.shape
        return inputs * math.prod(kernel), outputs * math.prod(kernel)


class Drawn(NamedTuple):
    """What a job records about a layer's initial weights."""

    rule: str
    expected_std: float | None = None


@singledispatch
def initialize_layer(options: InitializerOptions, layer: WeightLayer) -> Drawn:
    """Fill a layer's weights by the function that is registered for this class of options."""
    raise NotImplementedError(f"No function is registered for {options.name}.")


@initialize_layer.register
def _plugin(options: PluginInitializer, layer: WeightLayer) -> Drawn:
    drawn = plugins.call("initializer", options, layer, seed=int(layer.random.integers(2**63)))
    return drawn if isinstance(drawn, Drawn) else Drawn(options.label)
