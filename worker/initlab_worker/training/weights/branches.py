"""Residual branches, and the two ways to state them: a block declares its own, or a caller does."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torch import nn

from initlab_shared.errors import Invalid, unknown
from initlab_worker.training.weights.description import qualified
from initlab_worker.training.weights.weight import Weight

BranchNames = Sequence[Sequence[str]]
"""For each residual block, the names of the modules on its branch, in the order of running."""


@dataclass(frozen=True)
class ResidualBranch:
    """The `f` of `shortcut(x) + f(x)`."""

    weights: Sequence[Weight]
    """Its matrices and scales, in the order of running. Those of a gate are left out."""
    length: int
    """How many matrices the signal passes through, one after another."""
    rectified: frozenset[Weight] = frozenset()
    """Those with a ReLU between them and the sum. Set to zero, they would get no gradient."""
    padded: tuple[int, ...] = ()
    """The channels that get only zeros from the shortcut."""

    @property
    def last_matrix(self) -> Weight | None:
        return next((weight for weight in reversed(self.weights) if weight.is_matrix), None)

    @property
    def last_scales(self) -> Sequence[Weight]:
        """The norm layers and other scales that follow the last matrix."""
        last = self.last_matrix
        return self.weights[self.weights.index(last) + 1 :] if last else self.weights


def declared(network: nn.Module, weights: Sequence[Weight]) -> list[ResidualBranch]:
    """From each block's `residual_branch`, the names of its children on the branch."""
    layers = _Layers(network, weights)
    return [
        layers.branch([qualified(name, child) for child in children])
        for name, block in network.named_modules()
        if (children := declaration(block))
    ]


def declaration(block: nn.Module) -> Sequence[str]:
    """Empty also where `residual_branch` happens to be the name of a submodule."""
    children = getattr(block, "residual_branch", ())
    return children if isinstance(children, tuple | list) else ()


def given(
    network: nn.Module, weights: Sequence[Weight], branches: BranchNames
) -> list[ResidualBranch]:
    if any(isinstance(names, str) for names in branches):
        raise Invalid("Give a list of layer names for each residual block.", field="branches")
    layers = _Layers(network, weights)
    return [layers.branch(names) for names in branches]


class _Layers:
    def __init__(self, network: nn.Module, weights: Sequence[Weight]) -> None:
        self._modules: Mapping[str, nn.Module] = dict(network.named_modules(remove_duplicate=False))
        self._held: dict[nn.Module, list[Weight]] = {}
        for weight in weights:
            if weight.kind != "other":
                self._held.setdefault(weight.module, []).append(weight)

    def branch(self, names: Sequence[str]) -> ResidualBranch:
        """A name stands for its module and all modules inside it."""
        weights: list[Weight] = []
        rectified: frozenset[Weight] = frozenset()
        for name in names:
            if name not in self._modules:
                raise Invalid(unknown("layer", name, self._modules), field="branches")
            for module in self._modules[name].modules():
                weights += self._held.get(module, ())
                if isinstance(module, nn.ReLU | nn.ReLU6):
                    rectified = frozenset(weights)
        length = len({weight.module for weight in weights if weight.is_matrix})
        block = self._modules[names[-1].rpartition(".")[0]] if names else None
        padded = tuple(getattr(block, "padded_channels", ()))
        return ResidualBranch(weights, length, rectified, padded)
