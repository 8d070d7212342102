"""At which numbers of seeds a contrast is judged, and how they share the 5% of false verdicts.

A family's shares add up to at most 1, however often it is extended.
"""

from collections.abc import Sequence
from typing import Self

from initlab_shared.specs.base import Spec

_AUTO_SEEDS = (6, 10, 16, 25, 40, 64, 100)


class SeedCheckpoint(Spec):
    """A number of seeds at which verdicts are given."""

    seeds: int
    """It is judged once this many seeds, from the first, have ended in both arms."""
    share: float
    """Its share of the family's 5% chance of a false verdict."""


class Family(Spec):
    """Arms that were asked for together. All their intervals hold together at 95%."""

    labels: list[str]
    """Its arms."""
    checkpoints: list[SeedCheckpoint]
    """In rising order of seeds."""
    next_share: float
    """The share that another extension would get."""

    @classmethod
    def planned(cls, labels: Sequence[str], seeds: int, *, auto: bool = False) -> Self:
        """With `auto`, `seeds` is the most that may be run."""
        early = [count for count in _AUTO_SEEDS if auto and count < seeds]
        checkpoints = [SeedCheckpoint(seeds=count, share=0.4 / len(early)) for count in early]
        checkpoints.append(SeedCheckpoint(seeds=seeds, share=0.5 if auto else 0.8))
        return cls(labels=[*labels], checkpoints=checkpoints, next_share=0.05 if auto else 0.1)

    def extended(self, seeds: int) -> Self:
        """With one more checkpoint, at this total of seeds."""
        checkpoints = [*self.checkpoints, SeedCheckpoint(seeds=seeds, share=self.next_share)]
        return self.model_copy(
            update={"checkpoints": checkpoints, "next_share": self.next_share / 2}
        )
