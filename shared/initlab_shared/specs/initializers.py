"""The initializers, as options. `initlab_worker.training.initializers` draws them."""

from typing import Annotated, Literal

from pydantic import ConfigDict

from initlab_shared.specs.base import WHOLE, Name, Spec, one_of
from initlab_shared.specs.networks import NetworkOptions


class InitializerOptions(Spec):
    name: Name
    """The initializer's name in `GET /v1/initializers`."""
    layers: Literal["all", "conv", "linear"] = "all"
    """Which layers are redrawn. The others keep PyTorch's default. The NSPL paper used `conv`."""
    bias: Literal["zero", "keep"] = "zero"
    """Whether the biases of redrawn layers are zeroed or keep PyTorch's default."""

    def misfit(self, network: NetworkOptions) -> str | None:
        """Why this initializer cannot be applied to a network, if it cannot."""
        return None

    def analysis_id(self) -> int | None:
        """The analysis whose quantiles this initializer draws from, if any."""
        return None


class PluginInitializer(InitializerOptions):
    """An initializer that a worker's plug-in provides, with its options."""

    model_config = ConfigDict(extra="allow")


class Scaled(InitializerOptions):
    scale: float = 1.0


INITIALIZERS: dict[str, type[InitializerOptions]] = dict.fromkeys(
    ["nspl", "he_normal", "he_uniform", "torch_default", "zeros"], Scaled
)

Initializer = Annotated[InitializerOptions, one_of(INITIALIZERS, PluginInitializer), WHOLE]
