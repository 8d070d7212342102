"""Everything random about an epoch, as a function of the seed and the epoch's number.

All arms of a seed thus see the same batches on any device, and checkpoints need no random state.
"""

from enum import IntEnum

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from initlab_shared.specs.recipes import Recipe

PADDING = 4


class Stream(IntEnum):
    ORDER = 1
    AUGMENTATION = 2
    DROPOUT = 3
    CONSTRUCTOR = 4


def random_bits(seed: int, epoch: int, stream: Stream, count: int) -> NDArray[np.uint64]:
    """PCG64's raw output, which NumPy keeps the same on every platform and version."""
    sequence = np.random.SeedSequence(seed, spawn_key=(stream, epoch))
    return np.random.PCG64(sequence).random_raw(count)


def batch_plan(rows: NDArray[np.intp], recipe: Recipe, seed: int, epoch: int) -> Tensor:
    """One int32 row per image, in training order: dataset row, top, left, mirrored, dropout key.

    `top` and `left` place the crop in the padded image.
    """
    count, places = len(rows), 2 * PADDING + 1
    order = np.argsort(random_bits(seed, epoch, Stream.ORDER, count), kind="stable")
    top, left, mirrored = random_bits(seed, epoch, Stream.AUGMENTATION, 3 * count).reshape(3, count)
    centre = np.full(count, PADDING)
    columns = (
        rows[order],
        top % places if recipe.crop else centre,
        left % places if recipe.crop else centre,
        mirrored % 2 * recipe.flip,
        random_bits(seed, epoch, Stream.DROPOUT, count) >> 33,
    )
    return torch.from_numpy(np.stack([column.astype(np.int32) for column in columns], axis=1))
