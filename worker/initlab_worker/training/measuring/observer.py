"""Measures every layer of one run, epoch after epoch."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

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
from initlab_worker.training.measuring.probe import probe, probe_stats, weight_of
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


class _Stack:
    """Layers of one shape, measured together: ResNet-32's 63 layers form 10 stacks."""

    def __init__(self, modules: Mapping[str, nn.Module], is_norm: bool) -> None:
        self._modules = modules
        self._initial = self._matrices()
        fan_in = self._initial.shape[2]
        self._directions = None if is_norm else fixed_directions(fan_in).to(self._initial)

    def _matrices(self) -> Tensor:
        weights = torch.stack([weight_of(module).detach() for module in self._modules.values()])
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
            gradients[name] if name in gradients else torch.full_like(weight_of(module), torch.nan)
            for name, module in self._modules.items()
        ]
        return (rows[0][None] if len(rows) == 1 else torch.stack(rows)).flatten(1)

    def stats(self, stacked: Sums) -> Iterator[tuple[str, Stats]]:
        for row, name in enumerate(self._modules):
            sums = {key: values[row] for key, values in stacked.items()}
            stats = {key: float(sums[key]) for key in ("distance", "gradient_norm")}
            if is_finite(sums):
                stats |= distribution_stats(sums)
                if self._directions is not None:
                    stats |= structure_stats(sums, stats["norm"])
            yield name, stats


class Observer:
    """Build it right after initialization: it keeps the weights that `distance` starts from.

    `images` and `labels` are the probe batch, on the network's device. Probes run in float32.
    """

    def __init__(
        self, network: nn.Module, layers: list[Layer], images: Tensor, labels: Tensor
    ) -> None:
        self._network, self._images, self._labels = network, images, labels
        self._is_norm = {layer.layer: layer.kind == "norm" for layer in layers}
        self._units: dict[str, int] = {}
        by_shape: dict[tuple[torch.Size, bool], dict[str, nn.Module]] = defaultdict(dict)
        for name, is_norm in self._is_norm.items():
            module = network.get_submodule(name)
            by_shape[weight_of(module).shape, is_norm][name] = module
            if not is_norm:
                self._units[name] = len(weight_of(module))
        self._stacks = [_Stack(modules, is_norm) for (_, is_norm), modules in by_shape.items()]
        self._history = History(symmetric=list(self._units))

    def observe(self, epoch: int) -> tuple[list[LayerStatistics], list[Finding]]:
        """Every layer's statistics, in the order given, and the run's findings so far."""
        if not self._stacks:
            return [], []
        probed, gradients = probe(self._network, self._is_norm, self._images, self._labels)
        sums = iter(
            read_back([*(stack.sums(gradients) for stack in self._stacks), *probed.values()])
        )
        stats = dict(pair for stack in self._stacks for pair in stack.stats(next(sums)))
        for name in probed:
            stats[name] |= probe_stats(next(sums))
        layers = {name: LayerStatistics(**stats[name]) for name in self._is_norm}
        ran = {name: layers[name] for name in probed if name in self._units}
        return list(layers.values()), self._history.update(epoch, ran, self._units)

    def state(self) -> bytes:
        """The findings' state, for a checkpoint."""
        return self._history.model_dump_json().encode()

    def restore(self, state: bytes) -> None:
        self._history = History.model_validate_json(state)
