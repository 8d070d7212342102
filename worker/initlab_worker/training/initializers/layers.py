"""Finding a network's weight layers, norm layers and residual branches."""

from collections.abc import Sequence
from itertools import chain

from torch import Tensor, nn

from initlab_shared.errors import Invalid
from initlab_shared.schemas.analyses import LayerQuantiles
from initlab_worker.training.initializers.base import Branch, Conv, WeightLayer

BatchNorm = nn.modules.batchnorm._BatchNorm
Branches = Sequence[Sequence[str]]
"""For each residual block, the names of the conv, linear and norm layers on its branch."""

BLOCKS = ("BasicBlock", "Bottleneck")
"""The class names of residual blocks, in initlab as in torchvision and timm."""


def check_initializable(network: nn.Module) -> None:
    """Refuse a network that would not keep the weights that are written to it."""
    for name, tensor in chain(network.named_parameters(), network.named_buffers()):
        if nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_complex():
            raise Invalid(f"{name} is lazy, complex or on the meta device.", field="module")
    for name, module in network.named_modules():
        if isinstance(module, Conv | nn.Linear) and "weight" not in module._parameters:
            message = f"The weight of {name!r} is computed from other parameters, not stored."
            raise Invalid(message, field="module")


def norm_scales(network: nn.Module) -> dict[str, Tensor]:
    return {
        name: module.weight.detach()
        for name, module in network.named_modules()
        if isinstance(module, BatchNorm | nn.GroupNorm | nn.LayerNorm) and module.weight is not None
    }


def find_branches(network: nn.Module) -> Branches:
    """The direct children of each block, apart from its shortcut."""
    return [
        [
            f"{name}.{child}".removeprefix(".")
            for child, _ in block.named_children()
            if child not in ("downsample", "shortcut")
        ]
        for name, block in network.named_modules()
        if type(block).__name__ in BLOCKS
    ]


def padded_channels(network: nn.Module, layer: str) -> int:
    """How many of the last channels of a layer's block get only zeros from its shortcut."""
    block = network.get_submodule(layer.rpartition(".")[0])
    return getattr(getattr(block, "downsample", None), "new_channels", 0)


def weight_layers(
    network: nn.Module, seed: int, branches: Branches, quantiles: Sequence[LayerQuantiles]
) -> list[WeightLayer]:
    modules = {
        name: module
        for name, module in network.named_modules()
        if isinstance(module, Conv | nn.Linear)
    }
    places = {}
    for branch in branches:
        members = [name for name in branch if name in modules]
        for name in members:
            padded = padded_channels(network, name)
            places[name] = Branch(name == members[-1], len(members), len(branches), padded)
    linear = [name for name, module in modules.items() if isinstance(module, nn.Linear)]
    convs = [name for name, module in modules.items() if isinstance(module, Conv)]
    depths = {
        name: index / max(len(names) - 1, 1)
        for names in (linear, convs)
        for index, name in enumerate(names)
    }
    last = next(reversed(modules), None)
    return [
        WeightLayer(
            name=name,
            module=module,
            seed=seed,
            depth=depths[name],
            is_classifier=name == last and name not in places,
            branch=places.get(name),
            quantiles=quantiles,
        )
        for name, module in modules.items()
    ]
