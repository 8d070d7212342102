"""Measures every layer of one run, epoch after epoch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import nan

import torch
from torch import Tensor, nn

from initlab_shared.schemas.results import Finding, Layer, LayerStatistics
from initlab_worker.training.measuring.distribution import (
    distribution_stats,
    distribution_sums,
    is_finite,
)
from initlab_worker.training.measuring.findings import History
from initlab_worker.training.measuring.loglog import DEFAULT_BINS
from initlab_worker.training.measuring.probe import probe, probe_stats
from initlab_worker.training.measuring.structure import (
    fixed_directions,
    structure_stats,
    structure_sums,
)
from initlab_worker.training.measuring.sums import (
    DeviceSums,
    Stats,
    Sums,
    read_back,
    row_norms,
)
from initlab_worker.training.weights import Weight, describe


class _Stack:
    """Layers of one shape, measured together: ResNet-32's 63 layers form 10 stacks."""

    def __init__(self, weights: Sequence[Weight]) -> None:
        self._weights = weights
        self._initial = self._matrices()
        fan_in, is_matrix = self._initial.shape[2], weights[0].is_matrix
        self._directions = fixed_directions(fan_in).to(self._initial) if is_matrix else None

    def _matrices(self) -> Tensor:
        weights = torch.stack([weight.by_unit for weight in self._weights])
        return weights.reshape(*weights.shape[:2], -1).contiguous()

    def sums(self, gradients: Mapping[str, Tensor]) -> DeviceSums:
        matrices = self._matrices()
        sums = distribution_sums(matrices.flatten(1), DEFAULT_BINS)
        sums["distance"] = row_norms(matrices.flatten(1), self._initial.flatten(1))
        sums["gradient_norm"] = row_norms(self._gradients(gradients))
        if self._directions is not None:
            sums |= structure_sums(matrices, sums["max_abs"], self._directions)
        return sums

    def _gradients(self, gradients: Mapping[str, Tensor]) -> Tensor:
        """NaN for a layer that is frozen or unused."""
        rows = [
            gradients[each.name] if each.name in gradients else torch.full_like(each.tensor, nan)
            for each in self._weights
        ]
        return (rows[0][None] if len(rows) == 1 else torch.stack(rows)).flatten(1)

    def stats(self, stacked: Sums) -> Iterator[tuple[str, Stats]]:
        for row, weight in enumerate(self._weights):
            sums = {key: values[row] for key, values in stacked.items()}
            stats = {key: float(sums[key]) for key in ("distance", "gradient_norm")}
            if is_finite(sums):
                stats |= distribution_stats(sums)
                if self._directions is not None:
                    stats |= structure_stats(sums, stats["norm"])
            yield weight.name, stats


class Observer:
    """Build it right after initialization: it keeps the weights that `distance` starts from.

    `images` and `labels` are the probe batch, on the network's device. Probes run in float32.
    """

    def __init__(
        self, network: nn.Module, layers: list[Layer], images: Tensor, labels: Tensor
    ) -> None:
        self._network, self._images, self._labels = network, images, labels
        described = {weight.name: weight for weight in describe(network)}
        self._weights = [described[layer.layer] for layer in layers if layer.kind != "other"]
        self._units = {each.name: len(each.by_unit) for each in self._weights if each.is_matrix}
        by_shape = defaultdict(list)
        for weight in self._weights:
            by_shape[weight.tensor.shape, weight.by_unit.shape, weight.is_matrix].append(weight)
        self._stacks = [_Stack(weights) for weights in by_shape.values()]
        self._history = History(symmetric=list(self._units))

    def observe(self, epoch: int) -> tuple[list[LayerStatistics], list[Finding]]:
        """The statistics of all layers but `other` ones, in order, and the findings so far."""
        if not self._stacks:
            return [], []
        probed, gradients = probe(self._network, self._weights, self._images, self._labels)
        sums = iter(
            read_back([*(stack.sums(gradients) for stack in self._stacks), *probed.values()])
        )
        stats = dict(pair for stack in self._stacks for pair in stack.stats(next(sums)))
        for name in probed:
            stats[name] |= probe_stats(next(sums))
        layers = {each.name: LayerStatistics(**stats[each.name]) for each in self._weights}
        ran = {name: layers[name] for name in probed if name in self._units}
        return list(layers.values()), self._history.update(epoch, ran, self._units)

    def state(self) -> bytes:
        """The findings' state, for a checkpoint."""
        return self._history.model_dump_json().encode()

    def restore(self, state: bytes) -> None:
        self._history = History.model_validate_json(state)
