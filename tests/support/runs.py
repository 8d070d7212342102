"""Whole runs on the real CIFAR-10, through the trainer and without the service.

PYTEST_DONT_REWRITE, as tests import this before they name it as a plug-in.
"""

import pytest

from initlab_shared.specs.jobs import JobRequest


def mlp(depth, activation, **options):
    return {"name": "mlp", "depth": depth, "activation": activation, **options}


def job_spec(network, initializer, *, images=2_000, precision="fp32", **recipe):
    return JobRequest(
        network=network,
        initializer=initializer,
        recipe={"epochs": 0} | recipe,
        dataset={"train_size": images, "test_size": min(images, 1_000)},
        precision=precision,
        device="cpu",
    ).spec()


def one_thread(done, total):
    return 1


@pytest.fixture(scope="session")
def real_trainer(cifar10_images):
    from initlab_worker.training.trainer import Trainer

    return Trainer("cpu", lambda name: cifar10_images)


@pytest.fixture(scope="session")
def results_of(real_trainer):
    """Takes the arguments of `job_spec`, and gives every epoch's result."""

    def run(*args, **options):
        with real_trainer.start(job_spec(*args, **options)) as run:
            return list(run.epochs(one_thread))

    return run
