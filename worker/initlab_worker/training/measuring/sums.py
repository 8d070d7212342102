"""Measuring has two steps: reduce on the device to a few sums, then finish them on the host."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Array = NDArray[np.float64]
DeviceSums = dict[str, Tensor]
Sums = dict[str, Array]
Stats = dict[str, Any]
"""One layer's statistics by name."""

_CPU_BLOCK = 32_000
"""Values at a time. They stay in the processor's cache, and are too few for torch to share among
threads: on a busy machine, thousands of waits for a second thread took ten times the work itself.
"""
_GPU_BLOCK = 1 << 24


def blocks(rows: Tensor) -> Iterator[Tensor]:
    """A matrix's columns in float64 copies, which hold the fourth power of any float32."""
    size = _CPU_BLOCK if rows.is_cpu else _GPU_BLOCK
    for block in rows.split(max(1, size // len(rows)), dim=1):
        yield block.to(torch.float64, copy=True)


def row_norms(rows: Tensor, origin: Tensor | None = None) -> Tensor:
    """The length of each row, or its distance from the same row of `origin`."""
    parts = blocks(rows)
    if origin is not None:
        parts = map(Tensor.sub_, parts, blocks(origin))
    return torch.stack([part.square_().sum(1) for part in parts]).sum(0).sqrt()


def read_back(parts: Sequence[DeviceSums]) -> list[Sums]:
    """The same sums on the host, in one transfer."""
    tensors = [tensor.flatten().double() for part in parts for tensor in part.values()]
    ends = np.cumsum([len(tensor) for tensor in tensors])
    pieces = iter(np.split(torch.cat(tensors).cpu().numpy(), ends))
    return [
        {name: next(pieces).reshape(tensor.shape) for name, tensor in part.items()}
        for part in parts
    ]
