"""A network's matrices as the layers that an initializer fills, and which of them it selects."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from torch import nn

from initlab_shared.errors import Invalid
from initlab_shared.schemas.analyses import LayerQuantiles
from initlab_shared.schemas.results import MATRIX_KINDS
from initlab_shared.specs.initializers import InitializerOptions
from initlab_worker.training.initializers.base import WeightLayer
from initlab_worker.training.weights import Places, Weight
from initlab_worker.training.weights.weight import Conv, Embedding

_SELECTED = {"conv": ("conv",), "linear": ("linear", "recurrent")}
"""The kinds that each value of `layers` selects, apart from `all`."""


def check_initializable(network: nn.Module) -> None:
    """Refuse a network that would not keep the weights that are written to it."""
    for name, tensor in chain(network.named_parameters(), network.named_buffers()):
        if nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_complex():
            raise Invalid(f"{name} is lazy, complex or on the meta device.", field="module")
    for name, module in network.named_modules():
        if isinstance(module, Conv | nn.Linear) and "weight" not in module._parameters:
            message = f"The weight of {name!r} is computed from other parameters, not stored."
            raise Invalid(message, field="module")


def weight_layers(
    weights: Sequence[Weight], places: Places, seed: int, quantiles: Sequence[LayerQuantiles]
) -> list[WeightLayer]:
    matrices = [weight for weight in weights if weight.is_matrix]
    positions, depths = _spread(matrices), dict[Weight, float]()
    for kind in MATRIX_KINDS:
        depths |= _spread([weight for weight in matrices if weight.kind == kind])
    return [
        WeightLayer(weight, places, seed, depths[weight], positions[weight], quantiles)
        for weight in matrices
    ]


def _spread(weights: Sequence[Weight]) -> dict[Weight, float]:
    return {weight: index / max(len(weights) - 1, 1) for index, weight in enumerate(weights)}


def is_fixed_table(module: nn.Module) -> bool:
    """A frozen embedding holds given values, such as sinusoids or pretrained vectors."""
    return isinstance(module, Embedding) and not module.weight.requires_grad


def why_unselected(options: InitializerOptions, weight: Weight) -> str | None:
    """Why an initializer with these options does not draw a weight, or None if it does."""
    if weight.kind == "norm":
        return "It is a norm layer's scale, and the initializer draws matrices."
    if not weight.is_matrix:
        return "It is not the matrix of a conv, linear, recurrent or embedding layer."
    if weight.kind not in _SELECTED.get(str(options.layers), MATRIX_KINDS):
        return f"layers={options.layers} does not select it."
    return "It is a frozen embedding." if is_fixed_table(weight.module) else None


@contextmanager
def padding_kept(weights: Sequence[Weight]) -> Iterator[None]:
    """Give each embedding's padding row its values back afterwards."""
    rows = [
        weight.tensor[weight.module.padding_idx]
        for weight in weights
        if weight.kind == "embedding" and isinstance(weight.module.padding_idx, int)
    ]
    kept = [row.clone() for row in rows]
    yield
    for row, values in zip(rows, kept, strict=True):
        row.copy_(values)
