"""An arm's findings: what its runs' layer statistics revealed, counted over its seeds."""

from collections import Counter
from collections.abc import Sequence

from initlab_shared.comparison.formatting import count
from initlab_shared.comparison.runs import Run
from initlab_shared.schemas.comparisons import ArmFinding
from initlab_shared.schemas.results import Finding

_PHRASES = {
    "symmetry_never_broken": "the units of {layers} stay copies of each other",
    "signal_vanishes": "the signal vanishes before {layers} {when}",
    "signal_explodes": "the signal explodes in {layers} {when}",
    "units_saturated": "the units of {layers} are saturated {when}",
    "units_dead": "the units of {layers} are dead {when}",
}


def summarize(runs: Sequence[Run], epoch: int) -> list[ArmFinding]:
    """One for each kind that had shown by this epoch, the most frequent first."""
    started = [run for run in runs if run.has_epochs]
    by_kind: dict[str, list[Finding]] = {}
    for finding in (finding for run in started for finding in run.findings):
        # Symmetry is reported with the run's latest epoch, and has held since the first.
        if finding.epoch <= epoch or finding.kind == "symmetry_never_broken":
            by_kind.setdefault(finding.kind, []).append(finding)
    return [
        _summary(found, len(started)) for found in sorted(by_kind.values(), key=len, reverse=True)
    ]


def _summary(found: Sequence[Finding], runs: int) -> ArmFinding:
    (layer, _), *others = Counter(finding.layer for finding in found).most_common()
    first, last = min(each.epoch for each in found), max(each.epoch for each in found)
    phrase = _PHRASES[found[0].kind].format(
        layers=f"{layer} or another layer" if others else layer,
        when=f"from epoch {first}" if first == last else f"by epoch {last}",
    )
    sentence = f"{len(found)} of {count(runs, 'run')}: {phrase}."
    return ArmFinding(
        kind=found[0].kind, layer=layer, epoch=first, runs=len(found), sentence=sentence
    )
