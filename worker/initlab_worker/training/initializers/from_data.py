"""Initializers that look at what reaches each layer from a training batch."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from initlab_shared.specs.initializers import structured
from initlab_worker.training.initializers.base import Drawn, WeightLayer, initialize_layer
from initlab_worker.training.initializers.classic import fill_normal
from initlab_worker.training.initializers.structured import fill_orthogonal
from initlab_worker.training.weights.weight import Conv

LSUV_TOLERANCE = 0.01
LSUV_TRIALS = 10

_CONVOLVE: dict[int, Callable[..., Tensor]] = {
    1: functional.conv1d,
    2: functional.conv2d,
    3: functional.conv3d,
}


@initialize_layer.register
def lsuv(options: structured.Lsuv, layer: WeightLayer) -> Drawn:
    """Without a bias the output is proportional to the weights, so one rescaling is exact."""
    assert layer.inputs is not None
    fill_orthogonal(layer.grouped, layer, 1.0)
    biased = layer.described.bias is not None and bool(layer.described.bias.any())
    factor = 1.0
    for _ in range(LSUV_TRIALS if biased else 1):
        excess = layer.module.forward(layer.inputs).std(correction=0).item() / options.scale
        if not 0 < excess < math.inf:
            return Drawn("orthogonal, not rescaled: the batch gives its output no finite spread")
        layer.weight.div_(excess)
        factor /= excess
        if abs(excess**2 - 1) < LSUV_TOLERANCE:
            break
    return Drawn(f"orthogonal × {factor:.4g}, for an output std of {options.scale:g}")


def _components(conv: Conv, maps: Tensor) -> Tensor:
    """The principal components of the patches that `conv` sees in (N, 1, ...) maps, as rows."""
    taps = math.prod(conv.kernel_size)
    pickers = torch.eye(taps).view(taps, 1, *conv.kernel_size)
    convolve = _CONVOLVE[len(conv.kernel_size)]
    patches = convolve(maps, pickers, None, conv.stride, conv.padding, conv.dilation)
    covariance = patches.transpose(0, 1).flatten(1).double().cov(correction=0).view(taps, taps)
    components: Tensor = torch.linalg.eigh(covariance.nan_to_num(0, 0, 0)).eigenvectors.T.flip(0)
    # Solvers differ in the sign of an eigenvector, so fix it by a rule of our own.
    return components * (components @ torch.arange(1.0, taps + 1).double().sqrt()).sign()[:, None]


@initialize_layer.register
def pca_shuffle(options: structured.PcaShuffle, layer: WeightLayer) -> Drawn:
    assert layer.inputs is not None
    std = options.target_std(*layer.fans)
    if not isinstance(layer.module, Conv):
        return fill_normal(layer, std)
    kernels = layer.grouped.flatten(3)
    _, outputs, inputs, taps = kernels.shape
    size = std * math.sqrt(taps)
    for index, maps in enumerate(layer.inputs.split(1, dim=1)):
        order = layer.random.permutation(np.arange(outputs) % taps)
        factors = torch.from_numpy(layer.random.choice([-size, size], (outputs, 1)))
        kernels[index // inputs, :, index % inputs] = (
            _components(layer.module, maps)[order] * factors
        )
    return Drawn(f"shuffled principal components × {size:.4g}", std)
