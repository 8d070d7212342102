"""A layer's weights as a matrix with a row for each unit: its stable rank and distinct units."""

import numpy as np
import torch
from torch import Tensor

from initlab_worker.training.measuring.sums import Array, DeviceSums, Stats, Sums

SAME_UNIT = 1e-4
"""Two units are copies if they differ by at most this share of their length."""
_PROJECTIONS = 8
_PRODUCTS = 40
"""At the edge of a random matrix's spectrum, the slowest case, this leaves σ² about 1% short."""
_TINY = torch.finfo(torch.float32).tiny


def fixed_directions(fan_in: int) -> Tensor:
    """Gaussian directions from a fixed seed, which leave the run's random streams alone."""
    return torch.randn(fan_in, _PROJECTIONS, generator=torch.Generator().manual_seed(0x5EED1AB))


def structure_sums(matrices: Tensor, max_abs: Tensor, directions: Tensor) -> DeviceSums:
    """Reduce a stack of matrices, after scaling it to ±1 in place so that squares fit float32."""
    matrices.div_(max_abs.to(matrices.dtype)[:, None, None])
    projections = matrices @ directions
    return {
        "projections": projections,
        "bidiagonal": _bidiagonal(matrices, directions[:, 0].expand(len(matrices), 1, -1)),
    }


def _bidiagonal(matrices: Tensor, start: Tensor) -> Tensor:
    """Golub-Kahan bidiagonalization, which needs only products of a matrix with a vector.

    The lengths that it gives form a small matrix whose greatest singular value tends to the large
    one's, with an error that falls as 1 / products², where power iteration's falls as 1 / products.
    """
    sides = (matrices.mT, matrices)
    vector = start / torch.linalg.vector_norm(start, dim=2, keepdim=True)
    previous = length = vector.new_zeros(())
    lengths = []
    for product in range(_PRODUCTS):
        following = torch.bmm(vector, sides[product % 2]).addcmul_(previous, length, value=-1)
        length = torch.linalg.vector_norm(following, dim=2, keepdim=True).clamp_min_(_TINY)
        previous, vector = vector, following.div_(length)
        lengths.append(length)
    return torch.cat(lengths, dim=1)[..., 0]


def structure_stats(sums: Sums, norm: float) -> Stats:
    """The statistics of one layer from its sums. Its weights must be finite."""
    if norm == 0:
        return {"distinct_units": 1}
    return {
        "distinct_units": _distinct(sums["projections"]),
        "stable_rank": (norm / (_spectral_norm(sums["bidiagonal"]) * sums["max_abs"])) ** 2,
    }


def _spectral_norm(lengths: Array) -> float:
    steps = np.arange(len(lengths))
    matrix = np.zeros((len(lengths) // 2, len(lengths) // 2 + 1))
    matrix[steps // 2, (steps + 1) // 2] = lengths
    return float(np.linalg.norm(matrix, 2))


def _distinct(projections: Array) -> int:
    """Random projections keep distances, and sorting by one of them makes copies neighbours."""
    units = projections[np.argsort(projections[:, 0])]
    gaps = np.linalg.norm(np.diff(units, axis=0), axis=1)
    return 1 + int(np.count_nonzero(gaps > SAME_UNIT * np.linalg.norm(units[1:], axis=1)))
