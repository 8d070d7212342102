"""The options that initializers share."""

import math
from typing import Annotated, ClassVar, Literal

from pydantic import ConfigDict, Field

from initlab_shared.specs.networks import NetworkOptions
from initlab_shared.specs.options import Options

Magnitude = Annotated[float, Field(ge=1e-12, le=1e6)]
Mode = Literal["fan_in", "fan_out", "fan_avg"]
Bias = Literal["zero", "keep"]


class InitializerOptions(Options):
    needs_batch: ClassVar[bool] = False
    """Whether each layer is drawn in execution order, knowing its inputs on a training batch."""
    needs_convs: ClassVar[bool] = False

    layers: Literal["all", "conv", "linear"] = "all"
    """Which layers are redrawn. The others keep PyTorch's default. The NSPL paper used `conv`."""
    bias: Bias = "zero"
    """Whether the biases of redrawn layers are zeroed or keep PyTorch's default."""
    zero_gamma: bool = False
    """Start the last batch-norm scale of each residual block at 0. Channels that the
    shortcut pads with zeros keep 1, or they would never get a gradient."""

    def incompatibility(self, network: NetworkOptions) -> str | None:
        """Why this initializer cannot be applied to a network, if it cannot."""
        if self.layers == "conv" and not network.has("conv"):
            return f"{network.label} has no conv layers, so layers=conv would redraw nothing."
        if self.needs_convs and (self.layers == "linear" or not network.has("conv")):
            return f"{self.name} is for conv layers, and would redraw none of {network.label}."
        if self.zero_gamma and not (network.has("shortcuts") and network.has("batch_norm")):
            return f"zero_gamma needs shortcuts and batch norm, and {network.label} lacks either."
        return None

    def analysis_id(self) -> int | None:
        """The analysis whose quantiles this initializer samples from, if any."""
        return None


class PluginInitializer(InitializerOptions):
    """An initializer that a worker's plug-in provides, with its options."""

    model_config = ConfigDict(extra="allow")


class Scaled(InitializerOptions):
    scale: Magnitude = 1.0
    """Multiplies the weights, and so their std."""


class FanScaled(Scaled):
    """Variance scale² · numerator / fan, which is He's unless a subclass says otherwise."""

    numerator: ClassVar[float] = 2.0

    mode: Mode = "fan_in"
    """The fan that divides the variance: a layer's inputs, its outputs, or their mean."""

    def target_std(self, fan_in: int, fan_out: int) -> float:
        fan = {"fan_in": fan_in, "fan_out": fan_out, "fan_avg": (fan_in + fan_out) / 2}[self.mode]
        return self.scale * math.sqrt(self.numerator / fan)
