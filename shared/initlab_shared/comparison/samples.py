"""An arm's outcome on each seed, and the choice of its best learning rate."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf, isfinite, nan
from statistics import fmean
from typing import NamedTuple

from initlab_shared.schemas.results import WITH_RESULT, State


class Outcome(NamedTuple):
    """One run, reduced to what the question asks."""

    state: State
    value: float = nan
    """Infinite for a loss that is not finite, or a target that was never reached."""
    untrained: bool = False
    """Whether it had diverged, or was at chance, at the epoch compared."""
    validation: float = nan
    """The value on the validation split, signed so that higher is better."""

    @property
    def has_result(self) -> bool:
        return self.state in WITH_RESULT

    @property
    def broken(self) -> bool:
        return self.has_result and (self.untrained or not isfinite(self.value))


@dataclass(frozen=True)
class Sample:
    """One arm at one learning rate."""

    label: str
    learning_rate: float
    outcomes: dict[int, Outcome]
    """By seed."""

    def results(self, seeds: Iterable[int] | None = None) -> list[Outcome]:
        """Of these seeds, or of all."""
        found = self.outcomes.values() if seeds is None else map(self.outcomes.get, seeds)
        return [outcome for outcome in found if outcome and outcome.has_result]


def best_rate(samples: Sequence[Sample], seeds: Sequence[int] | None = None) -> Sample:
    """The one that does best on validation, on these seeds. A diverged run has the worst score."""

    def merit(sample: Sample) -> tuple[float, float]:
        values = [outcome.validation for outcome in sample.results(seeds)]
        finite = [value for value in values if isfinite(value)]
        return len(finite) / len(values) if values else -1, fmean(finite or [-inf])

    return samples[0] if len(samples) == 1 else max(samples, key=merit)


def mean(values: Sequence[float]) -> float | None:
    """None unless there are values, and all are finite."""
    return fmean(values) if values and all(map(isfinite, values)) else None
