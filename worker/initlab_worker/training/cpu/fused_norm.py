"""Batch norm, a residual sum and ReLU as four compiled kernels.

The kernels take tensors of shape (blocks, rows, channels) in any size, so one compilation serves
every layer of every ResNet. Compiling a whole ResNet-32 takes several times as long and gains
less. The gradient is that of Ioffe and Szegedy 2015, section 3.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn

from initlab_worker.training.cpu.layouts import Layout


def _mean(values: Tensor) -> Tensor:
    """Block by block: a block stays in cache, and short sums round less."""
    return values.sum(1).sum(0) / (values.shape[0] * values.shape[1])


def _moments(x: Tensor) -> tuple[Tensor, Tensor]:
    """In one pass. Centred on a sample, the two terms of the variance do not cancel."""
    sample = x[0, 0].float()
    centred = x.float() - sample
    mean = _mean(centred)
    return sample + mean, (_mean(centred * centred) - mean * mean).clamp_min(0)


def _output(x: Tensor, residual: Tensor | None, scale: Tensor, shift: Tensor) -> Tensor:
    y = x.float() * scale + shift
    return (y if residual is None else y + residual).relu().to(x.dtype)


def _through_relu(gradient: Tensor, y: Tensor) -> Tensor:
    return torch.where(y.float() <= 0, 0, gradient.float())


def _gradient_means(gradient: Tensor, y: Tensor, x: Tensor, mean: Tensor) -> tuple[Tensor, Tensor]:
    passed = _through_relu(gradient, y)
    return _mean(passed), _mean(passed * (x.float() - mean))


def _input_gradients(
    gradient: Tensor, y: Tensor, x: Tensor, terms: tuple[Tensor, ...], with_residual: bool
) -> tuple[Tensor, Tensor | None]:
    scale, slope, offset = terms
    passed = _through_relu(gradient, y)
    of_x = passed * scale - x.float() * slope + offset
    return of_x.to(x.dtype), passed.to(x.dtype) if with_residual else None


@cache
def _compiled(kernel: Callable[..., Any]) -> Callable[..., Any]:
    return torch.compile(kernel, dynamic=True, options={"cpp.dynamic_threads": True})


def _run(kernel: Callable[..., Any], *arguments: Any) -> Any:
    """Detached, tensors differ in less that would make Dynamo compile again."""
    plain = (given.detach() if isinstance(given, Tensor) else given for given in arguments)
    return _compiled(kernel)(*plain)


def _statistics(norm: nn.BatchNorm2d, x: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and variance to normalize by. Keeps the running ones as `norm` itself would."""
    mean, variance, count = norm.running_mean, norm.running_var, norm.num_batches_tracked
    assert mean is not None and variance is not None and count is not None and norm.momentum  # noqa: PT018
    if not norm.training:
        return mean, variance
    batch_mean, batch_variance = _run(_moments, x)
    if norm.track_running_stats:
        values = x.shape[0] * x.shape[1]
        mean.lerp_(batch_mean, norm.momentum)
        variance.lerp_(batch_variance * (values / (values - 1)), norm.momentum)
        count += 1
    return batch_mean, batch_variance


class _NormAddRelu(torch.autograd.Function):
    """The gradient is that of training mode."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, residual: Tensor | None, weight: Tensor, bias: Tensor, norm: Any
    ) -> Tensor:
        mean, variance = _statistics(norm, x)
        inverse_std = (variance + norm.eps).rsqrt()
        scale = weight * inverse_std
        y: Tensor = _run(_output, x, residual, scale, bias - mean * scale)
        ctx.save_for_backward(x, y, mean, inverse_std, scale)
        ctx.with_residual = residual is not None
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, y, mean, inverse_std, scale = ctx.saved_tensors
        gradient = gradient.contiguous()
        of_bias, of_weight = _run(_gradient_means, gradient, y, x, mean)
        of_weight *= inverse_std
        slope = scale * inverse_std * of_weight
        terms = scale, slope, slope * mean - scale * of_bias
        of_x, of_residual = _run(_input_gradients, gradient, y, x, terms, ctx.with_residual)
        values = x.shape[0] * x.shape[1]
        return of_x, of_residual, of_weight * values, of_bias * values, None


@dataclass(frozen=True)
class Pending:
    """A batch norm's output, which the ReLU after it will compute."""

    norm: nn.BatchNorm2d
    x: Tensor
    residual: Tensor | None = None

    def __add__(self, residual: Tensor) -> "Pending":
        return replace(self, residual=residual)


class DeferredNorm(nn.Module):
    def __init__(self, norm: nn.BatchNorm2d) -> None:
        super().__init__()
        self.norm = norm

    def forward(self, x: Tensor) -> Pending:
        return Pending(self.norm, x)


class FusedRelu(nn.Module):
    def __init__(self, layout: Layout) -> None:
        super().__init__()
        self.layout = layout

    def forward(self, pending: Pending) -> Tensor:
        norm, x, residual = pending.norm, self.layout.stored(pending.x), pending.residual
        if residual is not None:
            residual = self.layout.stored(residual).flatten(0, 1)
        y = _NormAddRelu.apply(x.flatten(0, 1), residual, norm.weight, norm.bias, norm)
        return self.layout.logical(y.view_as(x))
