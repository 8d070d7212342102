"""The networks: plain modules from (N, 3, 32, 32) images to (N, 10) logits.

Each activation module is used once, and modules are registered in the order that they run.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from initlab_shared.specs.networks import NetworkOptions, PluginNetwork
from initlab_worker.training import plugins
from initlab_worker.training.networks import resnet, sequential
from initlab_worker.training.networks.parts import construct

__all__ = ["build", "rate_factors", "resnet", "sequential"]


class _SkipDefaults(TorchFunctionMode):
    """In this thread, conv and linear constructors write zeros and draw nothing."""

    def __torch_function__(
        self,
        func: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        if func in (nn.init.kaiming_uniform_, nn.init.uniform_):
            tensor: Tensor = kwargs["tensor"]
            return tensor.detach().zero_()
        return func(*args, **kwargs)


def build(options: NetworkOptions) -> nn.Module:
    """The network on the CPU in float32. Its weights mean nothing until it is initialized."""
    if isinstance(options, PluginNetwork):
        network = plugins.call("network", options, seed=0)
        if not isinstance(network, nn.Module):
            raise TypeError(f"The plug-in {options.name} did not return a torch.nn.Module.")
        return network
    with _SkipDefaults():
        return construct(options)


def rate_factors(network: nn.Module) -> dict[str, float]:
    """Each parameter's factor on the learning rate: its module's `rate_factor`, or else 1."""
    return {
        name: getattr(network.get_submodule(name.rpartition(".")[0]), "rate_factor", 1.0)
        for name, _ in network.named_parameters()
    }
