"""How much test accuracy varies over seeds, in the plain and in the averaged read-out."""

import json
from argparse import Namespace
from itertools import count, product

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from benchmarks.training.workload import Workload, load_dataset
from initlab_shared.specs.jobs import JobSpec
from initlab_worker.training.trainer import Trainer

Curve = list[tuple[float | None, float | None]]
"""Plain and averaged test accuracy after each epoch, from epoch 1."""


class Runs:
    """Trains on one thread. With `--results`, runs are kept in that file and not repeated."""

    def __init__(self, options: Namespace, device: str) -> None:
        self._file, self._options = options.results, options
        lines = self._file.read_text().splitlines() if self._file and self._file.exists() else []
        self._curves: dict[str, Curve] = dict(map(json.loads, lines))
        self._trainer = Trainer(device, load_dataset)

    def points(self, work: Workload, initializer: str) -> NDArray[np.float64]:
        """Accuracy in points, by seed, epoch and read-out."""
        precision, seeds = self._options.precisions[0], range(self._options.runs)
        specs = [work.spec(initializer, seed, precision) for seed in seeds]
        return 100 * np.array([self._curve(spec) for spec in specs], dtype=float)

    def _curve(self, spec: JobSpec) -> Curve:
        key = spec.model_dump_json()
        if key not in self._curves:
            with self._trainer.start(spec) as run:
                _, *epochs = (result.metrics for result in run.epochs(lambda *_: 1))
            self._curves[key] = [(e.test_accuracy, e.averaged_test_accuracy) for e in epochs]
            if self._file:
                with self._file.open("a") as file:
                    print(json.dumps([key, self._curves[key]]), file=file)
        return self._curves[key]


def seeds_for_one_point(std: float) -> int:
    """The fewest pairs whose 95% t interval is within ±1 point, if their differences have `std`."""
    return next(n for n in count(2) if not stats.t.ppf(0.975, n - 1) * std / n**0.5 > 1)


def _row(name: str, points: NDArray[np.float64], *, paired: bool) -> str:
    """`points` is by seed and read-out."""
    means, stds = points.mean(0), points.std(0, ddof=1)
    cells = [f"{mean:.1f} ± {std:.2f}" for mean, std in zip(means, stds, strict=True)]
    needed = " and ".join(str(2 * seeds_for_one_point(std)) for std in stds) if paired else ""
    return f"| {name} | {' | '.join(cells)} | {stds[1] / stds[0]:.2f} | {needed} |"


def report(works: list[Workload], options: Namespace) -> None:
    runs, baseline = Runs(options, works[0].device), options.initializers[0]
    print(
        "| Network | Arm | Epoch | Plain, mean ± std | Averaged | Ratio of the stds "
        "| Runs for ±1 point, plain and averaged |\n" + "|---" * 7 + "|"
    )
    for work in works:
        arms = {name: runs.points(work, name) for name in options.initializers}
        differences = {
            f"{name} − {baseline}": arms[name] - arms[baseline] for name in options.initializers[1:]
        }
        for (arm, points), epoch in product((arms | differences).items(), range(work.epochs)):
            name = f"{work.network} | {arm} | {epoch + 1}"
            print(_row(name, points[:, epoch], paired=arm in differences), flush=True)
