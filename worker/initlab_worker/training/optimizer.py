"""PyTorch's fused SGD and AdamW, with state that is allocated once and updated in place.

The classes in `torch.optim` create their state at the first step and replace it when they load
it, which would invalidate the addresses in a CUDA graph.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from initlab_shared.specs.recipes import Recipe

ADAMW_BETA2 = 0.999
ADAMW_EPSILON = 1e-8


@dataclass(frozen=True)
class OptimizerConfig:
    name: str
    momentum: float
    weight_decay: float

    @classmethod
    def of(cls, recipe: Recipe) -> "OptimizerConfig":
        return cls(recipe.optimizer, recipe.momentum, recipe.weight_decay)

    def new_state(self, weight: Tensor) -> list[Tensor]:
        if self.name == "adamw":
            return [torch.zeros_like(weight), torch.zeros_like(weight), weight.new_zeros(())]
        return [torch.zeros_like(weight)] if self.momentum else []

    @torch.no_grad()
    def update(
        self,
        weights: list[Tensor],
        gradients: list[Tensor],
        states: Sequence[Sequence[Tensor]],
        lr: Tensor,
    ) -> None:
        columns = [list(column) for column in zip(*states, strict=True)]
        if self.name == "adamw":
            means, squares, steps = columns
            adamw(
                weights, gradients, means, squares, [], steps,
                fused=True, lr=lr, weight_decay=self.weight_decay, amsgrad=False, maximize=False,
                beta1=self.momentum, beta2=ADAMW_BETA2, eps=ADAMW_EPSILON,
            )  # fmt: skip
        else:
            sgd(
                weights, gradients, columns[0] if columns else [None] * len(weights),
                fused=True, lr=lr, weight_decay=self.weight_decay, maximize=False,
                momentum=self.momentum, dampening=0, nesterov=False,
            )  # fmt: skip


class FusedOptimizer:
    """The optimizer's state for a network's parameters, each with a factor on its learning rate."""

    def __init__(
        self,
        config: OptimizerConfig,
        parameters: Mapping[str, Tensor],
        lr_factors: Mapping[str, float],
    ) -> None:
        self.config = config
        self._parameters = parameters
        self._lr_factors = lr_factors
        self.states = {name: config.new_state(weight) for name, weight in parameters.items()}

    def step(self, loss: Tensor, lr: Tensor) -> None:
        """Parameters that the loss gives no gradient stay as they are."""
        gradients = torch.autograd.grad(loss, [*self._parameters.values()], allow_unused=True)
        groups = defaultdict(list)
        for (name, weight), gradient in zip(self._parameters.items(), gradients, strict=True):
            if gradient is not None:
                entry = weight, _with_strides_of(weight, gradient), self.states[name]
                groups[self._lr_factors[name]].append(entry)
        for factor, group in groups.items():
            weights, grads, states = map(list, zip(*group, strict=True))
            self.config.update(weights, grads, states, lr * factor)


def _with_strides_of(weight: Tensor, gradient: Tensor) -> Tensor:
    """The fused kernels pair elements by memory order, so the strides must match."""
    if gradient.stride() == weight.stride():
        return gradient
    return torch.empty_like(weight).copy_(gradient)
