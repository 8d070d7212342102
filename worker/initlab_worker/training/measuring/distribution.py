"""The distribution of a layer's weights: moments and histograms, for many layers at once."""

import math

import torch
from torch import Tensor

from initlab_shared.schemas.results import HISTOGRAM_BINS
from initlab_worker.training.measuring.loglog import LogLogFit, fit_loglog
from initlab_worker.training.measuring.sums import DeviceSums, Stats, Sums, blocks

NEAR_ZERO = 0.1
"""As a share of the weights' root mean square."""


def distribution_sums(rows: Tensor, bins: int) -> DeviceSums:
    """Reduce each row, the weights of one layer. `bins` is for the histogram of magnitudes."""
    sums = _extent(rows)
    totals: DeviceSums = {}
    for block in blocks(rows):
        for name, part in _shape(block, sums, bins).items():
            totals[name] = totals[name].add_(part) if name in totals else part
    return sums | totals


def _extent(rows: Tensor) -> DeviceSums:
    parts = [(block.sum(1), block.abs_().amin(1), block.square_().sum(1)) for block in blocks(rows)]
    total, min_abs, squares = (torch.stack(part) for part in zip(*parts, strict=True))
    low, high = rows.amin(1).double(), rows.amax(1).double()
    return {
        "min": low,
        "max": high,
        "min_abs": min_abs.amin(0),
        "max_abs": torch.maximum(-low, high),
        "mean": total.sum(0) / rows.shape[1],
        "rms": (squares.sum(0) / rows.shape[1]).sqrt(),
    }


def _shape(block: Tensor, extent: DeviceSums, bins: int) -> DeviceSums:
    mean, rms, min_abs, max_abs = (
        extent[name][:, None] for name in ("mean", "rms", "min_abs", "max_abs")
    )
    centred, magnitudes = block - mean, block.abs()
    squares = centred.square()
    return {
        "second": squares.sum(1),
        "third": centred.mul_(squares).sum(1),
        "fourth": squares.square_().sum(1),
        "near_zero": torch.le(magnitudes, NEAR_ZERO * rms, out=squares).sum(1),
        "histogram": _histograms(block, -max_abs, max_abs, HISTOGRAM_BINS),
        "magnitudes": _histograms(magnitudes, min_abs, max_abs, bins),
    }


def _histograms(values: Tensor, low: Tensor, high: Tensor, bins: int) -> Tensor:
    """Overwrites `values`. Where `low` is `high`, all fall in the middle bin.

    `histc` takes one range for all rows, and raises on CUDA in deterministic mode.
    """
    position = values.sub_(low).div_((high - low) / bins).nan_to_num_(bins // 2)
    index = position.clamp_(0, bins - 1).int()
    index += torch.arange(0, len(index) * bins, bins, dtype=index.dtype, device=index.device)[
        :, None
    ]
    return torch.bincount(index.flatten(), minlength=len(index) * bins).view(-1, bins)


def is_finite(sums: Sums) -> bool:
    return math.isfinite(sums["rms"])


def magnitude_fit(sums: Sums) -> LogLogFit | None:
    return fit_loglog(sums["magnitudes"], float(sums["min_abs"]), float(sums["max_abs"]))


def distribution_stats(sums: Sums) -> Stats:
    """The statistics of one layer from its sums. Its weights must be finite."""
    count = float(sums["histogram"].sum())
    variance, third, fourth = (float(sums[name]) / count for name in ("second", "third", "fourth"))
    stats: Stats = {name: float(sums[name]) for name in ("mean", "min", "max")} | {
        "std": math.sqrt(variance),
        "norm": float(sums["rms"]) * math.sqrt(count),
        "near_zero": float(sums["near_zero"]) / count,
        "histogram": sums["histogram"].astype(int).tolist(),
    }
    if sums["min"] < sums["max"]:
        stats |= {"skew": third / variance**1.5, "excess_kurtosis": fourth / variance**2 - 3}
    if fit := magnitude_fit(sums):
        stats |= {"loglog_r2": fit.r2, "loglog_slope": fit.slope}
    return stats
