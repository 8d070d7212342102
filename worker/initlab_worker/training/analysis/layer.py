"""All the statistics of one trained layer."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from initlab_shared.schemas.analyses import QUANTILE_LEVELS, AnalysedLayer
from initlab_worker.training.analysis.alternatives import compare, verdict
from initlab_worker.training.analysis.noise import noise_r2
from initlab_worker.training.analysis.plots import distribution_plot, loglog_plot
from initlab_worker.training.analysis.tail import fit_tail
from initlab_worker.training.measuring.distribution import (
    distribution_stats,
    distribution_sums,
    magnitude_fit,
)
from initlab_worker.training.measuring.sums import Stats, read_back


def describe(name: str, weight: Tensor, bins: int) -> AnalysedLayer:
    """`weight` has PyTorch's layout: outputs, inputs, and then a conv's kernel."""
    values = weight.detach().flatten().to(torch.float32)
    count = len(values)
    stats: Stats = {
        "layer": name,
        "kind": "linear" if weight.dim() == 2 else "conv",
        "shape": list(weight.shape),
        "count": count,
        "fan_in": count // weight.shape[0],
        "fan_out": count // weight.shape[1],
        "non_finite": count - int(np.count_nonzero(np.isfinite(values.numpy()))),
    }
    if not stats["non_finite"]:
        stats |= _shape(values, bins) | _tail(values.numpy())
        stats["quantiles"] = _quantiles(values.numpy())
    return AnalysedLayer(**stats)


def _shape(values: Tensor, bins: int) -> Stats:
    (rows,) = read_back([distribution_sums(values[None], bins)])
    sums = {name: row[0] for name, row in rows.items()}
    stats = distribution_stats(sums)
    if rms := float(sums["rms"]):
        stats["distribution"] = distribution_plot(sums["histogram"], float(sums["max_abs"]), rms)
    if fit := magnitude_fit(sums):
        stats |= {
            "loglog": loglog_plot(fit, rms),
            "gaussian_r2": noise_r2("gaussian", len(values), bins),
            "laplace_r2": noise_r2("laplace", len(values), bins),
        }
    return stats


def _tail(values: NDArray[np.float32]) -> Stats:
    tail = fit_tail(np.abs(values))
    if tail is None:
        return {"tail_verdict": "too_few"}
    ratios = compare(tail.logs)
    return {
        "tail_alpha": tail.alpha,
        "tail_x_min": tail.x_min,
        "tail_count": len(tail.logs),
        "tail_ks": tail.ks,
        "tail_ratios": ratios,
        "tail_verdict": verdict(ratios, len(tail.logs), tail.ks),
    }


def _quantiles(values: NDArray[np.float32]) -> list[float]:
    """Equal to `np.quantile`, which for this many levels is much slower than sorting."""
    ordered = np.sort(values)
    places = np.multiply(QUANTILE_LEVELS, len(ordered) - 1)
    known = np.unique([np.floor(places), np.ceil(places)]).astype(np.intp)
    quantiles: list[float] = np.interp(places, known, ordered[known]).tolist()
    return quantiles
