"""What the runs of two arms say about their difference, before any correction."""

from dataclasses import dataclass, field, replace

import numpy as np

from initlab_shared.comparison import ranks, t_tests
from initlab_shared.comparison.intervals import Estimate, Floats
from initlab_shared.comparison.samples import Sample, has_spread
from initlab_shared.schemas.comparisons import Test


@dataclass(frozen=True)
class Evidence:
    arm: Sample
    baseline: Sample
    gaps: Floats
    """The arm less the baseline, on each seed that they share."""
    estimate: Estimate | None = None
    tests: dict[Test, float] = field(default_factory=dict)
    test: Test | None = None
    """The one that decides."""
    higher: bool = False
    """Whether that test puts the arm above the baseline."""

    @property
    def seeds(self) -> int:
        return min(len(self.arm.values), len(self.baseline.values))

    @property
    def cut_short(self) -> bool:
        return self.arm.cut_short or self.baseline.cut_short

    @property
    def sound(self) -> bool:
        return self.arm.bell_shaped and self.baseline.bell_shaped

    @property
    def by_ranks(self) -> bool:
        return self.test in ("signed_rank", "rank_sum")

    def p_difference(self) -> float:
        """As it enters Holm's family: 1 while planned runs are missing, so a look buys nothing."""
        return 1 if self.test is None or self.cut_short else self.tests[self.test]

    def p_equivalence(self, margin: float) -> float:
        """Likewise. Arms with a collapsed run are never shown to be equivalent."""
        if self.estimate is None or self.cut_short or not self.sound:
            return 1
        return t_tests.equivalence(self.estimate, margin)


def weigh(arm: Sample, baseline: Sample) -> Evidence:
    """The t-test decides, paired if the seeds are the same, unless a run has collapsed."""
    _, mine, theirs = np.intersect1d(arm.seeds, baseline.seeds, True, return_indices=True)
    a, b = arm.values, baseline.values
    gaps = ranks.differences(a[mine], b[theirs])
    if min(len(a), len(b)) < 2:
        return Evidence(arm, baseline, gaps)
    paired = len(gaps) == len(a) == len(b)
    t_test, rank_test = _NAMES[paired]
    ranked = (ranks.signed_rank if paired else ranks.rank_sum)(a, b)
    tests = {rank_test: ranked.p_value}
    estimate = None
    # Between two arms that diverged on every seed, an interval would be made up.
    if has_spread(a) and has_spread(b) and (arm.sound.any() or baseline.sound.any()):
        estimate = (t_tests.paired if paired else t_tests.welch)(a, b)
        estimate = _with_spread(estimate, arm.resolution, min(len(a), len(b)))
        tests[t_test] = t_tests.two_sided(estimate)
        if arm.bell_shaped and baseline.bell_shaped:
            return Evidence(arm, baseline, gaps, estimate, tests, t_test, estimate.value > 0)
    return Evidence(arm, baseline, gaps, estimate, tests, rank_test, ranked.higher)


def _with_spread(estimate: Estimate, resolution: float, seeds: int) -> Estimate:
    """Where there is none but rounding: the error that one seed, off by one step, would give.

    Two seeds that happen to win by the same count of images would otherwise have p = 0.
    """
    least = resolution / seeds
    return estimate if estimate.error > least / 100 else replace(estimate, error=least)


_NAMES: dict[bool, tuple[Test, Test]] = {
    True: ("paired_t", "signed_rank"),
    False: ("welch_t", "rank_sum"),
}
