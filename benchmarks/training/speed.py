"""Epochs a minute across a study."""

import time
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from benchmarks.training import product, scripts
from benchmarks.training.workload import Workload, ceiling


@dataclass(frozen=True)
class Side:
    name: str
    precision: str
    seconds_per_run: float
    start_seconds: float
    """What a cold start adds: processes, data and compiling."""
    accuracy: float


def _scripts(work: Workload) -> Iterator[Side]:
    for kind, precision in (scripts.Ordinary, "fp32"), (scripts.Expert, "bf16"):
        seconds, start, accuracy, note = scripts.measure(kind, work)
        name = f"{kind.__name__} script" + (f" ({note})" if note else "")
        yield Side(name, precision, seconds, start, accuracy)


def _initlab(work: Workload, precision: str, options: Namespace) -> Iterator[Side]:
    runs, started = options.runs, time.perf_counter()
    with product.service(work.device) as client:
        product.study(client, work, precision, range(runs))
        cold = time.perf_counter() - started
        warm, jobs = product.study(client, work, precision, range(runs, 2 * runs))
        studies = [(f"{runs} runs", warm, jobs)]
        if options.alone:
            alone = range(2 * runs, 2 * runs + 1)
            studies.append(("1 run", *product.study(client, work, precision, alone)))
    for name, seconds, jobs in studies:
        step = jobs[-1].provenance and jobs[-1].provenance.step
        accuracy = fmean(job.test_accuracy or 0 for job in jobs)
        yield Side(
            f"initlab, {name} ({step})", precision, seconds / len(jobs), cold - warm, accuracy
        )


def report(works: list[Workload], options: Namespace) -> None:
    ceilings = {each: ceiling(works[0].torch_device, each) for each in ("fp32", "bf16")}
    print(
        "Ceiling:", ", ".join(f"{name} {top / 1e9:,.0f} GFLOP/s" for name, top in ceilings.items())
    )
    print(
        "\n| Network | Side | Precision | Epochs a minute, warm | Images a second | × ordinary "
        "| × expert | Share of ceiling | A cold start adds | Accuracy |\n" + "|---" * 10 + "|"
    )
    for work in works:
        ordinary, expert = sides = list(_scripts(work))
        sides += [side for each in options.precisions for side in _initlab(work, each, options)]
        operations = work.operations_per_epoch()
        for side in sides:
            rate = work.epochs / side.seconds_per_run
            print(
                f"| {work.network} | {side.name} | {side.precision} | {60 * rate:.2f} "
                f"| {rate * work.train_size:,.0f} "
                f"| {ordinary.seconds_per_run / side.seconds_per_run:.2f} "
                f"| {expert.seconds_per_run / side.seconds_per_run:.2f} "
                f"| {rate * operations / ceilings[side.precision]:.0%} "
                f"| {side.start_seconds:.0f} s | {side.accuracy:.1%} |",
                flush=True,
            )
