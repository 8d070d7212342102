"""Orthogonal and identity weights, and those that depend on a layer's place in a ResNet."""

import math

import numpy as np
import torch
from torch import Tensor

from initlab_shared.specs.initializers import structured
from initlab_worker.training.initializers.base import Drawn, WeightLayer, initialize_layer
from initlab_worker.training.initializers.classic import fill_constant, fill_normal
from initlab_worker.training.weights import Weight


def fill_orthogonal(matrices: Tensor, layer: WeightLayer, scale: float) -> float:
    """Fill (groups, outputs, ...), and return the root mean square of the layer's weights.

    Taking signs from R's diagonal makes Q uniform over the orthogonal matrices (Mezzadri 2007).
    """
    groups, rows, columns = *matrices.shape[:2], math.prod(matrices.shape[2:])
    shape = (groups, max(rows, columns), min(rows, columns))
    q, r = torch.linalg.qr(torch.from_numpy(layer.random.standard_normal(shape, dtype=np.float32)))
    q *= torch.where(r.diagonal(dim1=1, dim2=2) < 0, -scale, scale).unsqueeze(1)
    matrices.copy_((q if rows >= columns else q.mT).reshape(matrices.shape))
    return scale * math.sqrt(groups * min(rows, columns) / layer.weight.numel())


def _cleared_centre(layer: WeightLayer) -> Tensor:
    """Zero the weights, and return the view (groups, outputs, inputs) of their centre tap."""
    weight = layer.grouped.zero_()
    for size in weight.shape[3:]:
        weight = weight.select(3, size // 2)
    return weight


def _exact(rule: str, weight: Tensor) -> Drawn:
    """For weights that are not random, the expected std is the actual std."""
    return Drawn(rule, weight.double().std(correction=0).item())


def zero_branch_end(weight: Weight, padded: tuple[int, ...], rule: str) -> Drawn:
    """Zero a residual branch's last weights, apart from channels that the shortcut pads.

    Those would enter the ReLU at exactly 0, where it has no gradient, and never train.
    """
    units = weight.grouped
    zeroed = torch.ones(units.shape[:2], dtype=torch.bool)
    zeroed.view(-1)[list(padded)] = False
    units[zeroed] = 0
    spared = f", but {rule} in the {len(padded)} channels that the shortcut pads" if padded else ""
    return _exact(f"constant 0{spared}", weight.tensor)


@initialize_layer.register
def orthogonal(options: structured.Orthogonal, layer: WeightLayer) -> Drawn:
    std = fill_orthogonal(layer.grouped, layer, options.scale)
    return Drawn(f"orthogonal × {options.scale:g}", std)


@initialize_layer.register
def delta_orthogonal(options: structured.DeltaOrthogonal, layer: WeightLayer) -> Drawn:
    std = fill_orthogonal(_cleared_centre(layer), layer, options.scale)
    return Drawn(f"orthogonal centre tap × {options.scale:g}", std)


def _fill_identity(layer: WeightLayer, scale: float) -> Drawn:
    _cleared_centre(layer).diagonal(dim1=1, dim2=2).fill_(scale)
    return _exact(f"identity × {scale:g}", layer.weight)


@initialize_layer.register
def dirac(options: structured.Dirac, layer: WeightLayer) -> Drawn:
    return _fill_identity(layer, options.scale)


@initialize_layer.register
def zero_hadamard(options: structured.ZeroHadamard, layer: WeightLayer) -> Drawn:
    """Entry (i, j) of Sylvester's Hadamard matrix is -1 to the number of bits in i & j."""
    outputs, inputs = layer.grouped.shape[1:3]
    if layer.branch and layer.branch.is_last:
        return zero_branch_end(
            layer.described, layer.branch.padded, _fill_identity(layer, options.scale).rule
        )
    if outputs <= inputs:
        return _fill_identity(layer, options.scale)
    size = np.float32(options.scale * 2 ** (-(math.ceil(math.log2(outputs)) - 1) / 2))
    rows, columns = np.arange(outputs, dtype=np.int32), np.arange(inputs, dtype=np.int32)
    odd = np.bitwise_count(rows[:, None] & columns) % 2
    _cleared_centre(layer).copy_(torch.from_numpy(np.where(odd, -size, size)))
    return _exact(f"Hadamard × {size:.4g}", layer.weight)


@initialize_layer.register
def fixup(options: structured.Fixup, layer: WeightLayer) -> Drawn:
    """In L branches of m layers, all but the last layer are scaled by L^(-1/(2m - 2))."""
    branch = layer.branch
    if layer.is_classifier or (branch and branch.is_last):
        return fill_constant(layer, 0)
    factor = branch.blocks ** (-1 / (2 * branch.length - 2)) if branch else 1
    return fill_normal(layer, factor * math.sqrt(2 / layer.fans[1]))
