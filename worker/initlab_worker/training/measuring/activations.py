"""The shares of dead and of saturated units, measured at the activation that follows a layer."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from initlab_worker.training.measuring.sums import DeviceSums
from initlab_worker.training.weights import Weight

_FLAT = math.atanh(0.99)
"""Beyond this, tanh has under 2% of its greatest slope. So has the sigmoid beyond twice this."""

Measure = Callable[[Tensor, int], DeviceSums]
"""Takes an activation's inputs, and the axis of their units."""


def _dead(inputs: Tensor, unit_axis: int) -> DeviceSums:
    highest = inputs.amax(
        [axis for axis in range(inputs.dim()) if axis != unit_axis % inputs.dim()]
    )
    return {"dead_share": (highest <= 0).mean(dtype=torch.float64)}


def _saturated(inputs: Tensor, unit_axis: int, edge: float) -> DeviceSums:
    return {"saturated_share": (inputs.abs() > edge).sum().double() / inputs.numel()}


_MEASURES: dict[str, Measure] = {
    **dict.fromkeys(("relu", "relu6"), _dead),
    "tanh": partial(_saturated, edge=_FLAT),
    "sigmoid": partial(_saturated, edge=2 * _FLAT),
    **dict.fromkeys(("leaky_relu", "gelu", "silu", "elu", "mish", "hardswish"), lambda *_: {}),
}


class _Waiting(NamedTuple):
    weight: Weight
    shape: torch.Size
    sums: DeviceSums

    @property
    def unit_axis(self) -> int:
        """A layer norm's is the last, unless only the channels' axis has its size."""
        fits_last = self.shape[-1] == self.weight.tensor.shape[-1]
        return self.weight.unit_axis or (-1 if fits_last else 1)

    def feeds(self, inputs: Tensor) -> bool:
        if min(inputs.dim(), len(self.shape)) < 2:
            return False
        if self.unit_axis == 1:
            return self.shape[:2] == inputs.shape[:2]
        return self.shape[-1] == inputs.shape[-1]


class ActivationRecorder(TorchFunctionMode):
    """Sees activations as function calls, so they may be shared modules, in place or no module."""

    def __init__(self) -> None:
        super().__init__()
        self._waiting: list[_Waiting] = []

    def expect(self, weight: Weight, shape: torch.Size, sums: DeviceSums) -> None:
        """Add the next activation's shares to `sums`, if it has this output's number of units."""
        # A linear layer reads what came before it. A conv may be a shortcut beside it.
        if weight.kind == "linear":
            self._waiting.clear()
        self._waiting.append(_Waiting(weight, shape, sums))

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        measure = _MEASURES.get(getattr(func, "__name__", "").rstrip("_"))
        if measure and args:
            self._measure(measure, args[0].detach())
        return func(*args, **(kwargs or {}))

    def _measure(self, measure: Measure, inputs: Tensor) -> None:
        if layers := [layer for layer in self._waiting if layer.feeds(inputs)]:
            sure = [layer for layer in layers if layer.weight.unit_axis] or layers
            shares = measure(inputs, sure[-1].unit_axis)
            for layer in layers:
                layer.sums.update(shares)
            self._waiting.clear()
