"""The GPU path: on a GPU where there is one, and always on the CPU with graphs imitated."""

import weakref
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

from initlab_worker.training.gpu import backend, graphs
from initlab_worker.training.learner import Learner
from initlab_worker.training.trainer import Trainer
from tests.support import training
from tests.support.training import assert_same, interrupted, job, losses, one_thread, train

RECIPE = {"epochs": 2, "crop": True, "flip": True, "schedule": "cosine", "learning_rate": 1e-3}


@pytest.fixture
def imitated(monkeypatch):
    return training.imitated_gpu(monkeypatch)


@pytest.fixture
def real():
    trainer = Trainer("gpu", lambda name: training.images())
    yield trainer
    # Freed any later, its graphs would take the next test's cuBLAS workspace with them.
    trainer._backend.free_memory()


@pytest.fixture(params=["imitated", pytest.param("real", marks=pytest.mark.gpu)])
def gpu(request):
    return request.getfixturevalue(request.param)


def step_of(trainer, spec, **options):
    with trainer.start(spec, **options) as run:
        list(run.epochs(one_thread))
        return run.provenance.step


def count_captures(monkeypatch):
    captures, record = [], graphs.record
    monkeypatch.setattr(graphs, "record", lambda *given: captures.append(record(*given)))
    return captures


@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_graphed_run_starts_from_its_initializer_and_ends_where_the_cpus_does(gpu, optimizer):
    spec = job({"name": "mlp", "activation": "tanh"}, recipe=RECIPE | {"optimizer": optimizer})
    (results, weights), (expected, of_cpu) = train(spec, gpu), train(spec)

    assert step_of(gpu, spec) == "CUDA graph"
    assert losses(results) == pytest.approx(losses(expected), rel=1e-3)
    torch.testing.assert_close(weights, of_cpu, rtol=0, atol=1e-4)


def test_later_jobs_reuse_the_graphs_and_inherit_nothing(gpu, monkeypatch):
    captures = count_captures(monkeypatch)
    spec = job(recipe=RECIPE, deterministic=True)
    first = train(spec, gpu)
    exploded, _ = train(job(recipe=RECIPE | {"learning_rate": 1e6}, deterministic=True), gpu)

    assert exploded[-1]["diverged"]
    assert_same(train(spec, gpu), first)
    assert_same(interrupted(spec, 1, gpu), first)
    assert len(captures) == 2


def test_runs_side_by_side_have_the_bits_that_they_have_alone(gpu):
    specs = [job(recipe=RECIPE, deterministic=True, seed=seed) for seed in range(3)]
    with ThreadPoolExecutor(3) as threads:
        together = list(threads.map(partial(train, on=gpu), specs))
    for spec, result in zip(specs, together, strict=True):
        assert_same(result, train(spec, gpu))


def frozen_lr(self, plan, lr):
    STEP(self, plan, torch.full_like(lr, 1e-3))


def stale_batch(self, plan, lr):
    STEP(self, self._graphs[len(plan)][1], lr)


def failing(self, plan, lr):
    raise RuntimeError("operation not permitted when stream is capturing\nand more")


STEP = graphs.Graphs.step


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize(
    ("fault", "reason"),
    [(frozen_lr, "Mismatch"), (stale_batch, "Mismatch"), (failing, "RuntimeError: operation")],
)
def test_a_faulty_graph_is_given_up_and_leaves_no_trace(gpu, monkeypatch, precision, fault, reason):
    spec = job(recipe=RECIPE, deterministic=True, precision=precision)
    sound = train(spec, gpu)
    gpu._backend.free_memory()
    monkeypatch.setattr(graphs.Graphs, "step", fault)

    assert_same(train(spec, gpu), sound)
    assert step_of(gpu, spec).startswith(f"eager; gave up the CUDA graph ({reason}")


def test_a_graph_that_trains_no_convolution_of_a_resnet_is_given_up(gpu, monkeypatch):
    def skipping(self, plan, lr):
        kernels = [each for each in self._learner.state().values() if each.dim() == 4]
        before = [each.clone() for each in kernels]
        STEP(self, plan, lr)
        torch._foreach_copy_(kernels, before)

    monkeypatch.setattr(graphs.Graphs, "step", skipping)
    spec = job("resnet20", size=16, recipe={"epochs": 1, "batch_size": 16}, precision="bf16")
    assert "4-d tensors off by" in step_of(gpu, spec)


def test_a_long_queue_is_worth_compiling_unless_it_is_deterministic(gpu):
    spec = job("resnet20", size=10, recipe=RECIPE | {"epochs": 1, "batch_size": 10})
    repays = gpu._backend._worth_compiling

    assert not repays(spec, 0)
    assert step_of(gpu, spec, similar_queued=backend.MIN_STEPS_TO_COMPILE) == "compiled CUDA graph"
    assert repays(spec, 0)
    assert not repays(spec.model_copy(update={"deterministic": True}), 10**6)


def test_a_failed_compilation_leaves_the_plain_graph(gpu, monkeypatch):
    monkeypatch.setattr(backend.GpuBackend, "_worth_compiling", lambda *_: True)
    monkeypatch.setattr(torch, "compile", lambda *_, **__: partial(failing, None))
    assert step_of(gpu, job()).startswith("CUDA graph; gave up the compiled CUDA graph (Runtime")


def test_running_out_of_memory_frees_the_run_and_the_idle_runners(gpu, monkeypatch):
    weights, step = [], Learner.step

    def watched(learner, plan, *others):
        weights.extend(map(weakref.ref, learner.network.parameters()))
        if len(plan) == 7:
            raise torch.OutOfMemoryError
        step(learner, plan, *others)

    monkeypatch.setattr(Learner, "step", watched)
    train(job(), gpu)
    with pytest.raises(MemoryError) as raised, gpu.start(job(recipe={"batch_size": 7})) as run:
        list(run.epochs(one_thread))

    assert "out of memory" in str(raised.value)
    assert not any(weight() is not None for weight in weights)
    assert step_of(gpu, job()) == "CUDA graph"


def test_idle_runners_are_bounded_and_give_their_streams_back(gpu, monkeypatch):
    monkeypatch.setattr(backend, "_MAX_IDLE", 2)
    for size in range(10, 14):
        train(job("logistic", size=size), gpu)
    assert (len(gpu._backend._idle), len(gpu._backend._streams)) == (2, 30)


@pytest.mark.gpu
@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("network", ["resnet32", "alexnet"])
def test_the_papers_networks_pass_the_check_and_are_deterministic(real, network, precision):
    spec = job(network, size=200, recipe=RECIPE, precision=precision, deterministic=True)
    free = spec.model_copy(update={"deterministic": False})
    alone = train(spec, real)

    assert step_of(real, spec) == "CUDA graph"
    assert step_of(real, free, similar_queued=10**6) == "compiled CUDA graph"
    real._backend.free_memory()
    assert_same(train(spec, real), alone)
    assert alone[0][1]["metrics"]["train_loss"] == pytest.approx(
        train(spec)[0][1]["metrics"]["train_loss"], rel=0.05
    )
