"""The learning rate at every step."""

import numpy as np
from numpy.typing import NDArray

from initlab_shared.specs.recipes import Recipe


def learning_rates(recipe: Recipe, epoch: int, steps: int) -> NDArray[np.float64]:
    """The learning rate at each step of an epoch. Epochs count from 1.

    The schedule spans the whole run, and warm-up multiplies it by a linear ramp that reaches
    1 at the last warm-up step.
    """
    taken = (epoch - 1) * steps + np.arange(steps)
    progress = taken / (recipe.epochs * steps)
    match recipe.schedule:
        case "constant":
            decay = np.ones(steps)
        case "step":
            decay = 1 / 10.0 ** np.digitize(progress, [1 / 2, 3 / 4])
        case "cosine":
            decay = (1 + np.cos(np.pi * progress)) / 2
    ramp = np.minimum(1, (taken + 1) / max(1, recipe.warmup_epochs * steps))
    return np.asarray(recipe.learning_rate * decay * ramp)
