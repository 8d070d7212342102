"""One entry in the description of a network's weights."""

import math
from dataclasses import dataclass

from torch import Tensor, nn

from initlab_shared.schemas.results import MATRIX_KINDS, Layer, LayerKind

Conv = nn.Conv1d | nn.Conv2d | nn.Conv3d
TransposedConv = nn.ConvTranspose1d | nn.ConvTranspose2d | nn.ConvTranspose3d
Embedding = nn.Embedding | nn.EmbeddingBag
Recurrent = nn.RNNBase | nn.RNNCellBase


@dataclass(frozen=True, eq=False)
class Weight:
    """A matrix, a norm layer's scales, or any other parameter. Its views share the network's."""

    name: str
    kind: LayerKind
    module: nn.Module
    """The module that holds the parameter."""
    module_name: str
    parameter: nn.Parameter
    bias_parameter: nn.Parameter | None = None
    part: str | None = None
    """Which of a module's matrices this is: `query`, `key`, `value`, or a recurrent gate."""
    rows: slice | None = None
    """Its rows of the parameter, if that holds several matrices."""
    bias_rows: slice | None = None
    tied_to: str | None = None
    """The first weight that is the same tensor, if this one is not the first."""

    def view_of(self, whole: Tensor) -> Tensor:
        """This weight's share of a tensor shaped like the parameter, such as its gradient."""
        return whole if self.rows is None else whole[self.rows]

    @property
    def tensor(self) -> Tensor:
        """The values, in the shape that PyTorch stores them."""
        return self.view_of(self.parameter.detach())

    @property
    def bias(self) -> Tensor | None:
        if self.bias_parameter is None:
            return None
        return self.bias_parameter.detach()[self.bias_rows or ...]

    @property
    def is_matrix(self) -> bool:
        return self.kind in MATRIX_KINDS

    @property
    def is_transposed(self) -> bool:
        return self.kind == "conv" and isinstance(self.module, TransposedConv)

    @property
    def grouped(self) -> Tensor:
        """A view shaped (groups, units, inputs, *kernel). A norm's scale is a unit's one input."""
        if not self.is_matrix:
            return self.tensor.view(1, -1, 1)
        groups = getattr(self.module, "groups", 1) if self.kind == "conv" else 1
        grouped: Tensor = self.tensor.unflatten(0, (groups, -1))
        return grouped.transpose(1, 2) if self.is_transposed else grouped

    @property
    def by_unit(self) -> Tensor:
        """The values with the units on the first axis. It may be a copy."""
        return self.grouped.flatten(0, 1) if self.is_transposed else self.tensor

    @property
    def fans(self) -> tuple[int, int]:
        """Inputs to one unit, and outputs that one input reaches.

        A transposed conv with stride s spreads its taps over s outputs, so each gets 1/s of them.
        """
        _, units, inputs, *kernel = self.grouped.shape
        taps: float = math.prod(kernel)
        if isinstance(self.module, TransposedConv):
            strides = zip(kernel, self.module.stride, strict=True)
            taps = math.prod(max(size / stride, 1) for size, stride in strides)
        return round(inputs * taps), units * math.prod(kernel)

    @property
    def unit_axis(self) -> int | None:
        """The axis of the layer's output that holds its units. None if the layer does not say."""
        by_channel = nn.modules.batchnorm._NormBase | nn.GroupNorm
        if self.kind == "conv" or isinstance(self.module, by_channel):
            return 1
        return -1 if self.is_matrix else None

    def record(
        self, rule: str, expected_std: float | None = None, left_alone: str | None = None
    ) -> Layer:
        """What a job stores about this weight, given how it was initialized."""
        fan_in, fan_out = self.fans if self.is_matrix else (None, None)
        return Layer(
            layer=self.name,
            kind=self.kind,
            count=self.tensor.numel(),
            fan_in=fan_in,
            fan_out=fan_out,
            rule=rule,
            expected_std=expected_std,
            left_alone=left_alone,
            tied_to=self.tied_to,
        )
