"""Finding a network's weight layers, norm layers and residual branches."""

from collections.abc import Sequence

from torch import Tensor, nn

from initlab_shared.results_analysis import LayerQuantiles
from initlab_worker.training.initializers.rules import Branch, Conv, WeightLayer

BatchNorm = nn.modules.batchnorm._BatchNorm
Branches = Sequence[Sequence[str]]
"""For each residual block, the names of the conv, linear and norm layers on its branch."""

BLOCKS = ("BasicBlock", "Bottleneck")
"""The class names of residual blocks, in initlab as in torchvision and timm."""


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
        places |= {m: Branch(m == members[-1], len(members), len(branches)) for m in members}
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
