"""One GPU, and the lanes that are kept for the next job of the same shape."""

import gc
import threading
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.networks import PluginNetwork
from initlab_worker.training.data import Resident
from initlab_worker.training.gpu.lane import GpuLane
from initlab_worker.training.lanes import Lane
from initlab_worker.training.learner import Learner
from initlab_worker.training.optimizer import Optimizer

STEPS_TO_REPAY_COMPILING = 30_000
"""An estimate: half a minute of compiling, against a millisecond saved at each step."""

_STREAMS = 32
"""PyTorch hands out this many in rotation, and two lanes must never get the same one."""
_MAX_IDLE = 8


@dataclass(frozen=True)
class _Kept:
    key: Hashable
    lane: GpuLane
    stream: Any
    memory_bytes: int


def _kernels_of(spec: JobSpec) -> Hashable:
    """What compiled code depends on."""
    recipe, network = spec.recipe, spec.network.model_dump_json()
    return network, spec.precision, recipe.batch_size, recipe.crop or recipe.flip


def _train_size(spec: JobSpec) -> int:
    return spec.dataset.train_size - spec.recipe.validation_size


class Card:
    def __init__(self, device: torch.device, memory_bytes: int) -> None:
        self.device = device
        self._idle_bytes = memory_bytes // 8
        self._backend: Any = torch.get_device_module(device)
        self._streams = [self._backend.Stream() for _ in range(_STREAMS)]
        self._idle: list[_Kept] = []
        self._steps_seen: Counter[Hashable] = Counter()
        self._turns, self._books = threading.Lock(), threading.Lock()
        # By default float32 convolutions keep only 10 bits of each factor's mantissa, and
        # bf16 products may be summed in bf16.
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False

    @contextmanager
    def lane(
        self, network: nn.Module, spec: JobSpec, data: Resident, queued_alike: int
    ) -> Iterator[Lane]:
        """A lane that holds the network's weights, with its stream current in this thread."""
        compiled = self._repays_compiling(spec, queued_alike)
        graphs = spec.dataset.name, _train_size(spec), Optimizer.of(spec.recipe), spec.deterministic
        key = _kernels_of(spec), graphs, compiled
        kept = self._take(key) or self._new(key, network, spec, data, compiled)
        try:
            with self._backend.stream(kept.stream):
                kept.lane.learner.load(network.state_dict())
                yield kept.lane
        except BaseException:
            self._close([kept])
            raise
        if isinstance(spec.network, PluginNetwork):  # It may have state outside its `state_dict`.
            self._close([kept])
        else:
            self._keep(kept)

    def free_memory(self) -> None:
        with self._books:
            idle, self._idle = self._idle, []
        self._close(idle)

    def _repays_compiling(self, spec: JobSpec, queued_alike: int) -> bool:
        """Past work counts too: what keeps coming is likely to come again.

        Compiled kernels are tuned by timing them, so a deterministic job never uses them.
        """
        if spec.deterministic or not spec.network.has("conv"):
            return False
        key = _kernels_of(spec)
        steps = spec.recipe.epochs * -(-_train_size(spec) // spec.recipe.batch_size)
        with self._books:
            self._steps_seen[key] += steps
            if self._steps_seen[key] + steps * queued_alike >= STEPS_TO_REPAY_COMPILING:
                self._steps_seen[key] = STEPS_TO_REPAY_COMPILING
            return self._steps_seen[key] >= STEPS_TO_REPAY_COMPILING

    def _take(self, key: Hashable) -> _Kept | None:
        with self._books:
            for number, kept in enumerate(self._idle):
                if kept.key == key:
                    return self._idle.pop(number)
        return None

    def _new(
        self, key: Hashable, network: nn.Module, spec: JobSpec, data: Resident, compiled: bool
    ) -> _Kept:
        with self._books:
            if not self._streams:
                raise MemoryError(f"A GPU has at most {_STREAMS} lanes.")
            stream = self._streams.pop()
        try:
            with self._backend.stream(stream):
                lane = GpuLane(Learner(network, spec, data), spec, self._turns, compiled=compiled)
        except BaseException:
            self._streams.append(stream)
            raise
        return _Kept(key, lane, stream, spec.network.memory_bytes(spec.recipe.batch_size))

    def _keep(self, kept: _Kept) -> None:
        surplus = []
        with self._books:
            idle = self._idle
            idle.append(kept)
            while len(idle) > _MAX_IDLE or sum(k.memory_bytes for k in idle) > self._idle_bytes:
                surplus.append(idle.pop(0))
        if surplus:
            self._close(surplus)

    def _close(self, lanes: list[_Kept]) -> None:
        """Freed blocks serve only their own stream until the cache is emptied."""
        with self._turns:
            self._backend.synchronize()
            for kept in lanes:
                kept.lane.close()
                self._streams.append(kept.stream)
            gc.collect()
            torch.cuda.empty_cache()
