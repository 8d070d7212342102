"""A whole dataset in memory."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Images:
    """Pixels have the shape (count, 3, 32, 32), and labels (count,)."""

    train_pixels: Bytes
    train_labels: Bytes
    test_pixels: Bytes
    test_labels: Bytes

    @cached_property
    def checksum(self) -> str:
        digest = hashlib.sha256()
        for array in (self.train_pixels, self.train_labels, self.test_pixels, self.test_labels):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()
