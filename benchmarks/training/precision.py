"""Does bf16 land within seed noise of float32?"""

from argparse import Namespace
from statistics import fmean, stdev

from scipy import stats

from benchmarks.training import product
from benchmarks.training.workload import Workload


def report(works: list[Workload], options: Namespace) -> None:
    print(
        "| Network | Metric | float32, mean ± seed std | bf16 | Paired difference, 95% interval |"
    )
    print("|---" * 5 + "|")
    with product.service(works[0].device) as client:
        for work in works:
            arms = [
                product.study(client, work, each, range(options.runs))[1]
                for each in ("fp32", "bf16")
            ]
            for metric in "train_loss", "test_accuracy":
                exact, rounded = ([getattr(job, metric) for job in jobs] for jobs in arms)
                low, high = stats.ttest_rel(rounded, exact).confidence_interval()
                spreads = " | ".join(f"{fmean(v):.4f} ± {stdev(v):.4f}" for v in (exact, rounded))
                difference = f"{fmean(rounded) - fmean(exact):+.4f} ({low:+.4f} to {high:+.4f})"
                print(f"| {work.network} | {metric} | {spreads} | {difference} |", flush=True)
