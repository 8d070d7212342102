"""One forward and backward pass of the probe batch, which leaves the network as it was."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.overrides import TorchFunctionMode

from initlab_worker.training.measuring.sums import DeviceSums, Stats, Sums

_FLAT = math.atanh(0.99)
"""Beyond this, tanh has under 2% of its greatest slope. So has the sigmoid beyond twice this."""


@contextmanager
def batch_statistics(network: nn.Module) -> Iterator[None]:
    """Normalize by each batch's own statistics, with the buffers left alone and dropout off.

    Fresh batch-norm layers do not normalize in eval mode, and a healthy network seems to explode.
    """
    modes = {module: module.training for module in network.modules()}
    tracking = {norm: norm.track_running_stats for norm in modes if isinstance(norm, _BatchNorm)}
    try:
        network.eval()
        for norm in tracking:
            norm.training, norm.track_running_stats = True, False
        yield
    finally:
        for module, training in modes.items():
            module.training = training
        for norm, tracks in tracking.items():
            norm.track_running_stats = tracks


def _dead(inputs: Tensor) -> DeviceSums:
    highest = inputs.amax([0, *range(2, inputs.dim())])
    return {"dead_share": (highest <= 0).mean(dtype=torch.float64)}


def _saturated(inputs: Tensor, edge: float) -> DeviceSums:
    return {"saturated_share": (inputs.abs() > edge).sum().double() / inputs.numel()}


_ACTIVATIONS: dict[str, Callable[[Tensor], DeviceSums]] = {
    "relu": _dead,
    "tanh": partial(_saturated, edge=_FLAT),
    "sigmoid": partial(_saturated, edge=2 * _FLAT),
    **dict.fromkeys(("leaky_relu", "gelu", "silu", "elu"), lambda inputs: {}),
}


class _Recorder(TorchFunctionMode):
    """Sees activations as function calls, so they may be shared modules, in place or no module."""

    def __init__(self) -> None:
        super().__init__()
        self.sums: dict[str, DeviceSums] = {}
        self._awaiting: dict[str, torch.Size] = {}

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        measure = _ACTIVATIONS.get(getattr(func, "__name__", "").rstrip("_"))
        if measure and args:
            self._activation(measure, args[0])
        return func(*args, **(kwargs or {}))

    def _activation(self, measure: Callable[[Tensor], DeviceSums], inputs: Tensor) -> None:
        """Assign it to the layers of its width that have run since the last activation."""
        layers = [name for name, shape in self._awaiting.items() if shape == inputs.shape[:2]]
        if layers:
            shares = measure(inputs.detach())
            for name in layers:
                self.sums[name] |= shares
            self._awaiting.clear()

    def layer(self, name: str, is_norm: bool, _: nn.Module, inputs: Any, output: Tensor) -> None:
        """A forward hook. A layer that runs several times is measured the first time."""
        if name in self.sums:
            return
        self._awaiting[name] = output.shape[:2]
        values = output.detach().double()
        self.sums[name] = {"mean": values.mean(), "rms": _rms(values)}
        if inputs and not is_norm:
            values = inputs[0].detach().double()
            self.sums[name] |= {"input_rms": _rms(values), "shared_rms": _rms(values.mean(0))}


def _rms(values: Tensor) -> Tensor:
    norm: Tensor = torch.linalg.vector_norm(values)
    return norm / math.sqrt(values.numel())


def probe(
    network: nn.Module, is_norm: Mapping[str, bool], images: Tensor, labels: Tensor
) -> tuple[dict[str, DeviceSums], dict[str, Tensor]]:
    """The sums of the layers that ran, in that order, and the gradients of those that have one."""
    modules = {name: network.get_submodule(name) for name in is_norm}
    recorder = _Recorder()
    with ExitStack() as hooks, batch_statistics(network), torch.enable_grad():
        for name, module in modules.items():
            hook = partial(recorder.layer, name, is_norm[name])
            hooks.enter_context(module.register_forward_hook(hook))
        with recorder:
            logits = network(images)
        loss = nn.functional.cross_entropy(logits, labels)
    weights = {name: weight_of(module) for name, module in modules.items()}
    trained = {name: weight for name, weight in weights.items() if weight.requires_grad}
    # Unlike `backward`, this leaves `.grad` alone, whose addresses a CUDA graph holds.
    gradients = torch.autograd.grad(loss, [*trained.values()], allow_unused=True) if trained else ()
    found = zip(trained, gradients, strict=True)
    return recorder.sums, {name: gradient for name, gradient in found if gradient is not None}


def weight_of(module: nn.Module) -> Tensor:
    assert isinstance(module.weight, Tensor)
    return module.weight


def probe_stats(sums: Sums) -> Stats:
    """The probe statistics of one layer from its sums."""
    values = {name: float(value) for name, value in sums.items()}
    stats = {name: value for name, value in values.items() if name.endswith("_share")}
    if not math.isfinite(values["rms"]):
        stats.clear()
    stats |= {
        "activation_mean": values["mean"],
        "activation_std": _std(values["rms"], values["mean"]),
    }
    if "input_rms" in values:
        stats["signal_std"] = _std(values["input_rms"], values["shared_rms"])
    return stats


def _std(rms: float, mean: float) -> float:
    variance = rms**2 - mean**2
    return 0.0 if variance < 0 else math.sqrt(variance)
