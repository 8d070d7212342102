"""A run on the CPU, where a process has one at a time."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn

from initlab_shared.specs.jobs import JobSpec
from initlab_worker.training.data import Resident
from initlab_worker.training.lanes import Lane
from initlab_worker.training.learner import Learner


class Cpu:
    device = torch.device("cpu")

    @contextmanager
    def lane(
        self, network: nn.Module, spec: JobSpec, data: Resident, images_ahead: int
    ) -> Iterator[Lane]:
        yield Lane(Learner(network, spec, data))
