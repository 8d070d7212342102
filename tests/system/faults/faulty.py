"""A plug-in network that trains like any other, unless a file tells it to misbehave."""

import ctypes
import os
import time
from pathlib import Path

import torch
from torch import nn

from initlab_shared.specs.networks import NetworkOptions

HEALTHY_STEPS = 50
"""Two epochs of the tests' job, so that every attempt leaves a checkpoint before its fault."""


class Faulty(NetworkOptions):
    script: str


class Saboteur(nn.Module):
    def __init__(self, script):
        super().__init__()
        self.script, self.steps = Path(script), 0

    def forward(self, images):
        self.steps += self.training and len(images) == 4
        if self.steps > HEALTHY_STEPS and (fault := self.script.read_text()):
            self.script.with_suffix(".seen").write_text(f"{os.getpid()} {torch.get_num_threads()}")
            commit(fault)
        return images


def commit(fault):
    match fault.partition(" "):
        case "crawl", _, _:
            time.sleep(0.3)
        case "hang", _, _:
            time.sleep(600)
        case "segfault", _, _:
            ctypes.string_at(0)
        case "memory", _, _:
            raise torch.OutOfMemoryError
        case "raise", _, message:
            raise RuntimeError(message)


def faulty(options: Faulty) -> nn.Module:
    """Its batch norm and dropout give a checkpoint more to restore than weights."""
    return nn.Sequential(
        Saboteur(options.script),
        nn.Flatten(),
        nn.Linear(3072, 16),
        nn.BatchNorm1d(16),
        nn.ReLU(),
        nn.Dropout(0.1),
        nn.Linear(16, 10),
    )
