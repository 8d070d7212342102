"""Runs on the CPU, where a process has one at a time."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from initlab_shared.specs.jobs import JobSpec
from initlab_worker.training.cpu.stand_ins import StandIns, supported
from initlab_worker.training.cpu.wide_linear import WideLinear
from initlab_worker.training.data import Resident
from initlab_worker.training.lanes import Lane
from initlab_worker.training.learner import Forward, Learner


class CpuLearner(Learner):
    """A learner with the stand-ins, of which the wide linear layers update themselves."""

    def __init__(self, network: nn.Module, spec: JobSpec, data: Resident) -> None:
        super().__init__(network, spec, data, StandIns(spec))
        self._wide = [module for module in self.twin.modules() if isinstance(module, WideLinear)]

    def step(self, draws: Tensor, rate: Tensor, forward: Forward | None = None) -> None:
        super().step(draws, rate, forward)
        for layer in self._wide:
            layer.update(self.updater, rate)

    def load(self, state: Mapping[str, Tensor]) -> None:
        super().load(state)
        for layer in self._wide:
            layer.refresh()


class Cpu:
    device = torch.device("cpu")

    @contextmanager
    def lane(
        self, network: nn.Module, spec: JobSpec, data: Resident, queued_alike: int
    ) -> Iterator[Lane]:
        """The kernels compile once for an installation, so the queue has no bearing."""
        if supported(spec):
            yield Lane(CpuLearner(network, spec, data), "eager with fused CPU kernels")
        else:
            yield Lane(Learner(network, spec, data), "eager")

    def free_memory(self) -> None:
        """Nothing is kept between runs."""
