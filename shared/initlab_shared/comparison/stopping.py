"""Taking a contrast through its checkpoints: its verdict, and whether it needs more seeds."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from initlab_shared.comparison.intervals import LEVEL
from initlab_shared.comparison.rule import Criteria, Evidence, Pair, weigh
from initlab_shared.comparison.samples import Sample, best_rate
from initlab_shared.specs.families import Family, SeedCheckpoint

_MIN_LEVEL = 1e-100
"""Keeps intervals finite after hundreds of extensions."""


@dataclass(frozen=True)
class Schedule:
    """When one contrast is judged."""

    seeds: Sequence[int]
    """In the order in which they were planned."""
    family: Family
    contrasts: int
    """In the family."""
    auto: bool = False
    adding_seeds: bool = False
    """Whether the service will give an open contrast more seeds."""

    def level(self, share: float) -> float:
        return max(LEVEL * share / self.contrasts, _MIN_LEVEL)


@dataclass(frozen=True)
class Judgement:
    evidence: Evidence
    checkpoint: int | None
    """The last number of seeds that was judged, or the one that gave the verdict."""
    missing: Counter[str]
    """The planned runs that have no result, by state. `absent` ones were never asked for."""
    next_checkpoint: int | None = None
    """While it is pending: the number of seeds at which it will be judged."""
    last_open: Evidence | None = None
    """While it is pending: the evidence at the last checkpoint."""
    rates_without_results: Sequence[Sample] = ()
    other_rates: tuple[float, float] | None = None
    """The arm's and the baseline's learning rate, if later seeds have changed which is best."""


def judge(
    arm: Sequence[Sample], baseline: Sequence[Sample], schedule: Schedule, criteria: Criteria
) -> Judgement:
    """Each side has a sample for every learning rate that it may choose from."""
    kept: Judgement | None = None
    for checkpoint in schedule.family.checkpoints:
        found = _at(checkpoint, arm, baseline, schedule, criteria)
        missing = found.missing
        awaited = missing["absent"] and schedule.adding_seeds and not missing["cancelled"]
        if missing["queued"] or missing["running"] or (awaited and _may_go_on(kept)):
            return Judgement(
                found.evidence.withheld("pending"),
                kept.checkpoint if kept else None,
                missing,
                checkpoint.seeds,
                kept.evidence if kept else None,
            )
        if missing["cancelled"] or missing["absent"] or found.rates_without_results:
            evidence = kept.evidence if kept else found.evidence.withheld("inconclusive")
            kept = Judgement(
                evidence,
                kept.checkpoint if kept else None,
                missing,
                rates_without_results=found.rates_without_results,
                other_rates=kept.other_rates if kept else None,
            )
        elif found.evidence.verdict != "inconclusive":
            kept = found
            if schedule.auto:
                break
        elif kept is None or kept.evidence.verdict == "inconclusive":
            kept = found
    assert kept is not None
    return kept


def _may_go_on(last: Judgement | None) -> bool:
    """More seeds cannot help a contrast whose runs mostly fail, or all miss their target."""
    if last is None:
        return True
    enough_pairs = 2 * len(last.evidence.pairs) > (last.checkpoint or 0)
    return enough_pairs and not (last.rates_without_results or last.evidence.all_broken)


def _at(
    checkpoint: SeedCheckpoint,
    arm: Sequence[Sample],
    baseline: Sequence[Sample],
    schedule: Schedule,
    criteria: Criteria,
) -> Judgement:
    """Uses only the checkpoint's own seeds, so that later runs never change its evidence."""
    seeds = schedule.seeds[: checkpoint.seeds]
    runs = (sample.outcomes.get(seed) for sample in (*arm, *baseline) for seed in seeds)
    missing = Counter(
        run.state if run else "absent" for run in runs if not (run and run.has_result)
    )
    chosen = best_rate(arm, seeds), best_rate(baseline, seeds)
    own, base = (sample.outcomes for sample in chosen)
    changed = chosen[0] is not best_rate(arm) or chosen[1] is not best_rate(baseline)
    rates = (chosen[0].learning_rate, chosen[1].learning_rate) if changed else None
    pairs = {seed: Pair(own[seed], base[seed]) for seed in seeds if seed in own and seed in base}
    whole = {seed: p for seed, p in pairs.items() if p.arm.has_result and p.baseline.has_result}
    empty = [s for side in (arm, baseline) if len(side) > 1 for s in side if not s.results(seeds)]
    evidence = weigh(whole, schedule.level(checkpoint.share), criteria)
    return Judgement(
        evidence, checkpoint.seeds, missing, rates_without_results=empty, other_rates=rates
    )
