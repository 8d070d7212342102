"""An arm's values on the metric, one for each seed that has a result."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from initlab_shared.comparison.intervals import Floats
from initlab_shared.schemas.results import ACTIVE, State


@dataclass(frozen=True)
class Sample:
    label: str
    seeds: NDArray[np.int64]
    """In rising order."""
    values: Floats
    """Infinite for a run that ranks worst."""
    diverged: NDArray[np.bool_]
    """By the epoch compared."""
    resolution: float
    """The least step by which a value can change."""
    states: Counter[State] = field(default_factory=Counter)
    """Of all the planned runs that the verdict rests on."""
    collapsed: int = 0
    """Runs that stayed finite and learned nothing, in an arm where others learned."""

    @property
    def unfinished(self) -> int:
        return sum(self.states[state] for state in ACTIVE)

    @property
    def cut_short(self) -> bool:
        """Whether runs are missing by someone's choice, or for now."""
        return bool(self.unfinished or self.states["cancelled"])

    @property
    def sound(self) -> NDArray[np.bool_]:
        """The runs that neither diverged nor rank worst."""
        return ~self.diverged & np.isfinite(self.values)

    @property
    def bell_shaped(self) -> bool:
        """Whether no run is so far from the rest that it breaks a t-test."""
        return bool(self.sound.all()) and not self.collapsed


def mean(values: Floats) -> float | None:
    return float(values.mean()) if len(values) and np.isfinite(values).all() else None


def has_spread(values: Floats) -> bool:
    """Whether a standard deviation can be worked out."""
    return len(values) > 1 and bool(np.isfinite(values).all())
