"""A learner with its own stream, and the fastest step that passes the check."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.networks import PluginNetwork
from initlab_worker.training.gpu.check import Check
from initlab_worker.training.gpu.graphs import Graphs
from initlab_worker.training.hardware import is_out_of_memory
from initlab_worker.training.lanes import Beat, Lane
from initlab_worker.training.learner import Learner
from initlab_worker.training.plugins import seeded

log = logging.getLogger(__name__)

_MAX_COMPILED = 32
"""Variants that Dynamo keeps in a process. Further ones get a graph of eager kernels."""


class GpuLane(Lane):
    """Only replays overlap. All else takes turns, since cuDNN's settings are the process's, and
    its tuning waits for the whole device, which would spoil another thread's capture.
    """

    test_batch = 2000

    def __init__(
        self, learner: Learner, spec: JobSpec, turns: threading.Lock, *, compiled: bool
    ) -> None:
        super().__init__(learner, "eager")
        self._spec, self._turns, self._compiled = spec, turns, compiled
        self._graphs: Graphs | None = None
        # A graph would freeze whatever a plug-in does in Python.
        self._prepared = isinstance(spec.network, PluginNetwork)

    @contextmanager
    def turn(self, beat: Beat) -> Iterator[None]:
        while not self._turns.acquire(timeout=0.2):
            beat()
        try:
            torch.backends.cudnn.deterministic = self._spec.deterministic
            torch.backends.cudnn.benchmark = not self._spec.deterministic
            yield
        finally:
            self._turns.release()

    def step(self, draws: Tensor, rate: Tensor) -> None:
        if self._graphs is not None:
            self._graphs.step(draws, rate)
            return
        with self.turn(lambda: None):
            super().step(draws, rate)

    def prepare(self, draws: Tensor, beat: Beat) -> None:
        if self._prepared:
            return
        with self.turn(beat):
            state = {name: tensor.clone() for name, tensor in self.learner.state().items()}
            self._choose_step(draws)
            self.learner.load(state)
        self._prepared = True

    def _choose_step(self, draws: Tensor) -> None:
        batches = draws.split(self._spec.recipe.batch_size)
        sizes = sorted({len(batches[0]), len(batches[-1])}, reverse=True)
        check, given_up = Check(self.learner, self._spec.network, draws, sizes), []
        for compiled in (True, False) if self._compiled else (False,):
            name = "compiled CUDA graph" if compiled else "CUDA graph"
            try:
                self._capture(draws, sizes, compiled)
                check.verify(self.step)
            except Exception as error:
                if is_out_of_memory(error):
                    raise
                log.warning("Gave up the %s of %s", name, self._spec.network.name, exc_info=True)
                given_up.append(f"gave up the {name} ({_first_line(error)})")
                self._drop_graphs()
            else:
                break
        self.description = "; ".join([name if self._graphs else "eager", *given_up])

    def _capture(self, draws: Tensor, sizes: list[int], compiled: bool) -> None:
        """The last, short batch of an epoch is not worth a compilation."""
        self._graphs, (full, *short) = Graphs(self.learner), sizes
        if compiled:
            forward = torch.compile(self.learner.forward, fullgraph=True, dynamic=False)
            with _compiling():
                self._graphs.capture(draws[:full], forward)
        for size in short if compiled else sizes:
            self._graphs.capture(draws[:size], None)

    def _drop_graphs(self) -> None:
        if self._graphs is not None:
            self._graphs.close()
        self._graphs = None

    def close(self) -> None:
        """Call it with the turn held and the stream idle."""
        self._drop_graphs()
        del self.learner


@contextmanager
def _compiling() -> Iterator[None]:
    """Dynamo compiles anew for each count of CPU threads, and rewinds the process's generator."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with seeded(0), torch._dynamo.config.patch(recompile_limit=_MAX_COMPILED):
            yield
    finally:
        torch.set_num_threads(threads)


def _first_line(error: Exception) -> str:
    return f"{type(error).__name__}: {error}".partition("\n")[0][:200]
