"""A learner's whole step, from gathering the images to the update, as CUDA graphs."""

import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from weakref import WeakSet

import torch
from torch import Tensor

from initlab_worker.training.learner import Forward, Learner

_WARM_UP_STEPS = 2

_ALL: WeakSet["Graphs"] = WeakSet()
"""PyTorch ties every graph to the process's one generator, and some releases refuse a replay
while that generator is in a capture. So a capture holds back all launches, for one step's time."""


def record(graph: torch.cuda.CUDAGraph, work: Callable[[], None]) -> None:
    """Capture on the current stream, while other threads go on with theirs.

    `torch.cuda.graph` would wait for the whole device, and by default fail those threads' calls.
    """
    torch.cuda.empty_cache()  # Cached blocks cannot be released during a capture.
    pool = torch.cuda.graph_pool_handle()
    graph.capture_begin(pool, capture_error_mode="thread_local")
    try:
        work()
    except BaseException:
        # Ending a spoilt capture raises a vaguer error, and older releases then leave the
        # allocator drawing on the graph's pool.
        with suppress(RuntimeError):
            graph.capture_end()
        with suppress(RuntimeError):
            torch._C._cuda_endAllocateToPool(torch.cuda.current_device(), pool)
        raise
    graph.capture_end()


class Graphs:
    """A graph for each batch size. They read the batch and the rate from tensors of their own.

    Only one thread at a time may create, capture or close.
    """

    def __init__(self, learner: Learner) -> None:
        self._learner = learner
        self._rate = torch.zeros((), device=learner.data.device)
        self._graphs: dict[int, tuple[torch.cuda.CUDAGraph, Tensor]] = {}
        self._launching = threading.Lock()
        _ALL.add(self)

    def capture(self, example: Tensor, forward: Forward | None) -> None:
        """Warm-up steps compile and choose kernels. They change the learner's state."""
        graph, draws = self._graphs[len(example)] = torch.cuda.CUDAGraph(), example.clone()
        step = partial(self._learner.step, draws, self._rate, forward)
        for _ in range(_WARM_UP_STEPS):
            step()
        with ExitStack() as held:
            for graphs in list(_ALL):
                held.enter_context(graphs._launching)
            record(graph, step)

    def step(self, draws: Tensor, rate: Tensor) -> None:
        graph, own_draws = self._graphs[len(draws)]
        own_draws.copy_(draws)
        self._rate.copy_(rate)
        with self._launching:
            graph.replay()

    def close(self) -> None:
        """All at once: graphs of one stream share cuBLAS's workspace, which may go with any."""
        for graph, _ in self._graphs.values():
            graph.reset()
        self._graphs.clear()
