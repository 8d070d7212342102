"""Where weights stand in a network: on which residual branch, or as its classifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from torch import Tensor, nn

from initlab_shared.errors import Invalid
from initlab_worker.training.weights import residuals, tracing
from initlab_worker.training.weights.branches import (
    BranchNames,
    ResidualBranch,
    declaration,
    declared,
    given,
)
from initlab_worker.training.weights.flow import Flow
from initlab_worker.training.weights.weight import Weight

_ADVICE = (
    "Name each branch's layers in its block's `residual_branch`, or in `initialize(branches=...)`."
)


@dataclass(frozen=True)
class Places:
    found: Sequence[ResidualBranch] = ()
    classifier: Weight | None = None
    unclear: str | None = None
    """Why the branches are not known, if they are not."""

    @property
    def branches(self) -> Sequence[ResidualBranch]:
        """Raises `Invalid` if they are unclear."""
        if self.unclear:
            message = f"The residual branches are unclear: {self.unclear}. {_ADVICE}"
            raise Invalid(message, field="branches")
        return self.found


def find_places(
    network: nn.Module,
    weights: Sequence[Weight],
    batch: Tensor | None = None,
    names: BranchNames | None = None,
) -> Places:
    """The branches that `names` gives, else those that blocks declare, else the traced ones.

    Tracing runs the network on `batch` in its present mode, or is symbolic if there is none.
    """
    stated = declared(network, weights) if names is None else given(network, weights, names)
    is_stated = names is not None or bool(stated)
    places = Places(stated, _last_layer(weights, stated))
    if _is_chain(network):
        return places
    try:
        flow = _flow(network, weights, batch)
        places = replace(places, classifier=residuals.classifier(flow))
        return places if is_stated else replace(places, found=residuals.traced(flow))
    except residuals.Unclear as reason:
        return places if is_stated else replace(places, unclear=str(reason))


def _is_chain(module: nn.Module) -> bool:
    """Whether its structure shows without tracing: sequences of layers and of declared blocks."""
    if declaration(module):
        return True
    if type(module).forward is nn.Sequential.forward:
        return all(map(_is_chain, module.children()))
    return not any(True for _ in module.children())


def _flow(network: nn.Module, weights: Sequence[Weight], batch: Tensor | None) -> Flow:
    if batch is not None:
        return tracing.run(network, weights, batch)
    try:
        return tracing.symbolic(network, weights)
    except Exception as error:  # A user's `forward` may raise anything when it is given a proxy.
        reason = f"the module cannot be traced without a `batch` ({type(error).__name__})"
        raise residuals.Unclear(reason) from error


def _last_layer(weights: Sequence[Weight], branches: Sequence[ResidualBranch]) -> Weight | None:
    """The last conv or linear layer, unless it belongs to a residual block."""
    last = next((each for each in reversed(weights) if each.kind in ("conv", "linear")), None)
    blocks = {w.module_name.rpartition(".")[0] for branch in branches for w in branch.weights}
    in_block = last and any(last.name.startswith(f"{block}.") for block in blocks)
    return None if in_block or any(last in branch.weights for branch in branches) else last
