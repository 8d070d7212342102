"""Corrections for asking many questions of the same runs."""

from collections.abc import Sequence

import numpy as np


def holm(p_values: Sequence[float], looks: int = 1) -> list[float]:
    """Holm's (1979) step-down adjustment, times the number of looks (Bonferroni).

    The i-th smallest of m p-values is multiplied by m - i + 1, and none ends below an earlier one.
    """
    order = np.argsort(p_values)
    scaled = np.asarray(p_values)[order] * np.arange(len(order), 0, -1) * looks
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return [float(p) for p in adjusted]
