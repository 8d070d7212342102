"""What a run has of its device. The loop is the same on every device; the lane differs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from torch import Tensor

from initlab_worker.training.learner import Learner

Beat = Callable[[], object]
"""Tells the supervisor that the run is alive. It raises if the run is to stop."""


class Lane:
    """Plain eager steps."""

    test_batch = 250
    """Images at a time in a test pass."""

    def __init__(self, learner: Learner, description: str) -> None:
        self.learner = learner
        self.description = description
        """How steps run, with the reason where a faster way was given up."""

    def prepare(self, draws: Tensor, beat: Beat) -> None:
        """Get ready to train on batches like these, leaving the learner's state as it is."""

    def step(self, draws: Tensor, rate: Tensor) -> None:
        self.learner.step(draws, rate)

    @contextmanager
    def turn(self, beat: Beat) -> Iterator[None]:
        """Hold this for any work on the device that is not a step."""
        yield
