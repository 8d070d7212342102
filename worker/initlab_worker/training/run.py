"""The training loop."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import nn

from initlab_shared.schemas.results import Epoch, EpochResult, Layer, Provenance
from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.networks import PROBE_IMAGES
from initlab_worker.training.checkpoints import Checkpoint, serialize
from initlab_worker.training.cpu.kernels import set_threads
from initlab_worker.training.data import Splits
from initlab_worker.training.draws import Stream, draw_epoch, words
from initlab_worker.training.lanes import Lane
from initlab_worker.training.measuring import Observer, batch_statistics
from initlab_worker.training.schedule import learning_rates

Tick = Callable[[int, int], int]
"""Takes the steps done in this epoch and their total, and gives the CPU threads to use now."""

UNTRAINED_TEST_BATCH = 125
"""Epoch 0 normalizes by the batch, so this size is part of its result on every device."""


class Run:
    """One job on a lane whose learner holds the job's initial weights."""

    def __init__(
        self, spec: JobSpec, lane: Lane, splits: Splits, layers: list[Layer], provenance: Provenance
    ) -> None:
        self.layers = layers
        self.provenance = provenance
        self._spec, self._lane, self._splits = spec, lane, splits
        self._learner, self._device = lane.learner, lane.learner.data.device
        self._steps = -(-len(splits.train) // spec.recipe.batch_size)
        self._next_epoch = 0
        probe = torch.tensor(splits.train[:PROBE_IMAGES]).to(self._device)
        self._observer = Observer(self._learner.network, layers, *self._learner.data.batch(probe))

    def epochs(self, tick: Tick) -> Iterator[EpochResult]:
        """The remaining epochs, up to the first that diverges. `tick` may raise to stop the run."""

        def beat(step: int) -> None:
            use_threads(self._spec, tick(step, self._steps))

        while self._next_epoch <= self._spec.recipe.epochs:
            result = self._epoch(self._next_epoch, beat)
            self._next_epoch += 1
            yield result
            if result.diverged:
                return

    def _epoch(self, epoch: int, beat: Callable[[int], None]) -> EpochResult:
        started = time.perf_counter()
        figures = self._train(epoch, beat) if epoch else {}

        def waiting() -> None:
            beat(self._steps if epoch else 0)

        with self._lane.turn(waiting):
            diverged = not self._learner.is_finite()
            if not diverged:
                figures |= self._test(epoch, waiting)
            layers, findings = self._observer.observe(epoch)
        metrics = Epoch(epoch=epoch, seconds=time.perf_counter() - started, **figures)
        return EpochResult(metrics=metrics, layers=layers, findings=findings, diverged=diverged)

    def _train(self, epoch: int, beat: Callable[[int], None]) -> dict[str, float]:
        spec, lane, totals = self._spec, self._lane, self._learner.totals
        draws = draw_epoch(self._splits.train, spec.recipe, spec.seed, epoch).to(self._device)
        rates = learning_rates(spec.recipe, epoch, self._steps)
        # For a plug-in's own random layers. On a GPU, other threads may be using the generator.
        if self._device.type == "cpu":
            torch.default_generator.manual_seed(int(words(spec.seed, epoch, Stream.OTHER, 1)[0]))
        lane.prepare(draws, lambda: beat(0))
        self.provenance = self.provenance.model_copy(update={"step": lane.description})
        totals.zero_()
        batches = draws.split(spec.recipe.batch_size)
        for step, rate in enumerate(torch.tensor(rates, dtype=torch.float32).to(self._device)):
            beat(step + 1)
            lane.step(batches[step], rate)
        loss, accuracy = (totals / len(draws)).tolist()
        return {"train_loss": loss, "train_accuracy": accuracy, "learning_rate": rates[-1]}

    def _test(self, epoch: int, beat: Callable[[], None]) -> dict[str, float]:
        figures: dict[str, float] = {}
        twin = self._learner.twin
        mode = evaluating(twin) if epoch else batch_statistics(twin)
        size = self._lane.test_batch if epoch else UNTRAINED_TEST_BATCH
        with mode:
            for name, rows in ("test", self._splits.test), ("validation", self._splits.validation):
                if len(rows):
                    loss, accuracy = self._learner.score(rows, size, beat).tolist()
                    figures |= {f"{name}_loss": loss, f"{name}_accuracy": accuracy}
        return figures

    def checkpoint(self) -> bytes:
        """All that it takes to go on after the epoch last reported."""
        state = self._learner.state()
        return Checkpoint(self._next_epoch - 1, state, self._observer.state()).pack(self._spec)

    def resume(self, packed: bytes) -> None:
        checkpoint = Checkpoint.unpack(packed, self._spec, self._learner.state())
        self._learner.load(checkpoint.tensors)
        self._observer.restore(checkpoint.observer)
        self._next_epoch = checkpoint.epoch + 1

    def weights(self) -> bytes:
        """The network's `state_dict` as safetensors, with the layers' order in its metadata."""
        order = json.dumps([layer.layer for layer in self.layers])
        return serialize(self._learner.network.state_dict(), {"layers": order})

    def close(self) -> None:
        """Let go of the device's memory, though the caller may still hold the run."""
        del self._lane, self._learner, self._observer


def use_threads(spec: JobSpec, offered: int) -> None:
    """The thread count changes how sums round, so a deterministic job declines more than one."""
    set_threads(1 if spec.deterministic else offered)


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    network.eval()
    try:
        yield
    finally:
        network.train()
