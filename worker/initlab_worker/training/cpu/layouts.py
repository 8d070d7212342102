"""Layers that keep activations in one memory order, whatever their logical (N, C, H, W) shape.

A tensor in another order costs a transposition, or a scalar loop in every kernel that meets it.
"""

from dataclasses import dataclass

from torch import Tensor, nn
from torch.nn import functional

from initlab_worker.training.networks.resnet import PaddedShortcut


@dataclass(frozen=True)
class Layout:
    order: tuple[int, int, int, int]
    """The logical dimensions from outermost to innermost in memory. Channels come last."""

    def stored(self, logical: Tensor) -> Tensor:
        return logical.permute(self.order).contiguous()

    def logical(self, stored: Tensor) -> Tensor:
        return stored.permute([self.order.index(dimension) for dimension in range(4)])


NHWC = Layout((0, 2, 3, 1))
HWNC = Layout((2, 3, 0, 1))


class BatchInnerConv(nn.Module):
    """A 2D convolution as a 3D one whose innermost axis is the batch, with a kernel of 1 along it.

    oneDNN's kernels run along that axis, so their rows are as long as the batch where a feature
    map's are 4 or 8, and they skip the taps that fall on padding.
    """

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv = conv
        self.stride, self.padding = (*conv.stride, 1), (*map(int, conv.padding), 0)

    @staticmethod
    def fits(conv: nn.Conv2d) -> bool:
        """Whether it is dense, and padded with a stated number of zeros."""
        is_dense = conv.groups == 1 and conv.dilation == (1, 1)
        return is_dense and conv.padding_mode == "zeros" and not isinstance(conv.padding, str)

    def forward(self, x: Tensor) -> Tensor:
        volume = HWNC.stored(x).unsqueeze(0).movedim(-1, 1)
        weight = NHWC.stored(self.conv.weight).unsqueeze(3).movedim(-1, 1)
        output = functional.conv3d(volume, weight, self.conv.bias, self.stride, self.padding)
        return HWNC.logical(output.movedim(1, -1).squeeze(0))


class BatchInnerPool(nn.Module):
    """Pools one image whose channels are those of the whole batch."""

    def __init__(self, pool: nn.Module) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, x: Tensor) -> Tensor:
        image = NHWC.logical(HWNC.stored(x).flatten(2).unsqueeze(0))
        return HWNC.logical(NHWC.stored(self.pool(image)).squeeze(0).unflatten(2, x.shape[:2]))


class Norm(nn.Module):
    """Batch norm treats N, H and W alike, so any layout can be read as channels_last."""

    def __init__(self, norm: nn.BatchNorm2d, layout: Layout) -> None:
        super().__init__()
        self.norm, self.layout = norm, layout

    def forward(self, x: Tensor) -> Tensor:
        return self.layout.logical(NHWC.stored(self.norm(NHWC.logical(self.layout.stored(x)))))


class Shortcut(nn.Module):
    """`PaddedShortcut` on the stored tensor, since the gradient of a slice is always contiguous."""

    def __init__(self, shortcut: PaddedShortcut, layout: Layout) -> None:
        super().__init__()
        self.new_channels, self.layout = shortcut.new_channels, layout
        self.kept = tuple(slice(None, None, 2 if axis >= 2 else 1) for axis in layout.order)

    def forward(self, x: Tensor) -> Tensor:
        kept = self.layout.stored(x)[self.kept]
        return self.layout.logical(functional.pad(kept, (0, self.new_channels)))
