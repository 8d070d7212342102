"""The made-up study that both services store, and the timing that both get."""

import statistics
import time
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

ARMS = ("he_normal", "he_uniform", "nspl", "torch_default")
RATES = (0.01, 0.1)
SEEDS = 25
EPOCHS = 30
LAYERS = 32
SCORES = ("train_loss", "train_accuracy", "test_loss", "test_accuracy")
STATISTICS = ("mean", "std", "min", "max", "norm", "excess_kurtosis")
RUNS = [(rate, arm, seed) for seed in range(SEEDS) for rate in RATES for arm in ARMS]

LIST = "Filtered, sorted list of 100 runs"
CURVES = "Curves of 30 runs"
ONE_RUN = "Six statistics of all layers of one run"
VERDICT = "Curves with bands and a verdict, 100 runs"
STORE = "Storing one epoch"
BYTES = "Bytes per stored value"


def figures(run: int, epoch: int) -> tuple[list[float], NDArray[np.float64]]:
    """An epoch's scores, and its statistics by layer."""
    chance = np.random.default_rng([run, epoch])
    return chance.random(len(SCORES)).tolist(), chance.random((LAYERS, len(STATISTICS)))


def milliseconds(work: Callable[[], object], repeats: int) -> float:
    """The median, after one call to warm up."""
    work()
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times) * 1000
