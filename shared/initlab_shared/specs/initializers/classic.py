"""Constants, and Gaussian and uniform noise."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from initlab_shared.specs.base import refuse
from initlab_shared.specs.initializers.base import (
    FanScaled,
    InitializerOptions,
    Magnitude,
    Mode,
)

Weight = Annotated[float, Field(ge=-1e6, le=1e6)]


class VarianceScaling(FanScaled):
    """Gaussian noise if the name ends in `_normal`, else uniform noise."""


class He(VarianceScaling):
    """Gaussian or uniform noise that keeps the signal's size through ReLU layers. Not truncated."""

    formula = "Var(w) = scale² · 2 / fan_in"
    source = "He, Zhang, Ren and Sun 2015, arXiv 1502.01852"

    name: Literal["he_normal", "he_uniform"]


class TorchDefault(VarianceScaling):
    """PyTorch's default: uniform, at a sixth of He's variance. The NSPL paper's "He uniform"."""

    formula = "Var(w) = scale² / (3 fan_in)"
    source = "torch.nn.Linear.reset_parameters"
    numerator = 1 / 3
    usual_bias = "keep"

    name: Literal["torch_default"]


class Xavier(VarianceScaling):
    """Gaussian or uniform noise that balances the forward and backward signal of linear layers."""

    formula = "Var(w) = scale² · 2 / (fan_in + fan_out)"
    source = "Glorot and Bengio 2010, AISTATS"
    numerator = 1.0

    name: Literal["xavier_normal", "xavier_uniform"]
    mode: Mode = "fan_avg"
    """The fan that divides the variance. Xavier's is the mean of inputs and outputs."""


class LeCun(VarianceScaling):
    """Gaussian or uniform noise that keeps the signal's size through linear layers."""

    formula = "Var(w) = scale² / fan_in"
    source = "LeCun, Bottou, Orr and Müller 1998, Efficient BackProp"
    numerator = 1.0

    name: Literal["lecun_normal", "lecun_uniform"]


class Zeros(InitializerOptions):
    """All zeros. The units of a hidden layer then stay copies of each other."""

    formula = "w = 0"
    source = "torch.nn.init.zeros_"

    name: Literal["zeros"]


class Constant(InitializerOptions):
    """One value for every weight."""

    formula = "w = value"
    source = "torch.nn.init.constant_"

    name: Literal["constant"]
    value: Weight = 0.01
    """Every weight's value."""


class Normal(InitializerOptions):
    """The same Gaussian noise in every layer, whatever its size."""

    formula = "w ~ N(mean, std²)"
    source = "torch.nn.init.normal_"

    name: Literal["normal"]
    std: Magnitude = 0.01
    """The weights' standard deviation."""
    mean: Weight = 0.0
    """The weights' mean."""


class Uniform(InitializerOptions):
    """The same uniform noise in every layer, whatever its size."""

    formula = "w ~ U(low, high)"
    source = "torch.nn.init.uniform_"

    name: Literal["uniform"]
    low: Weight = -0.05
    """The lower bound."""
    high: Weight = 0.05
    """The upper bound."""

    @model_validator(mode="after")
    def _is_an_interval(self) -> Self:
        if self.high <= self.low:
            refuse("high", f"high must be above low, which is {self.low:g}.")
        return self


class TruncatedNormal(FanScaled):
    """Gaussian noise cut at ±2 standard deviations, then widened to the std asked for."""

    formula = "w = std · z / 0.87962566, z ~ N(0, 1) given |z| ≤ 2; std² = scale² · 2 / fan_in"
    source = "jax.nn.initializers.variance_scaling"

    name: Literal["truncated_normal"]
    std: Magnitude | None = None
    """One std for every layer, in place of He's."""

    @model_validator(mode="after")
    def _has_one_scale(self) -> Self:
        if self.std is not None:
            self._refuse_changes("scale", "mode", because="std fixes every layer's scale")
        return self
