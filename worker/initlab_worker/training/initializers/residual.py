"""What the initializers that close residual branches need of a network."""

from collections.abc import Sequence
from typing import NoReturn

from torch import Tensor, nn

from initlab_shared.errors import Invalid
from initlab_shared.specs.initializers import InitializerOptions, PluginInitializer
from initlab_shared.specs.initializers.structured import Fixup, ZeroHadamard
from initlab_worker.training.initializers.base import Drawn
from initlab_worker.training.initializers.layers import why_unselected
from initlab_worker.training.initializers.structured import zero_branch_end
from initlab_worker.training.measuring import batch_statistics
from initlab_worker.training.weights import Places, Weight, find_places
from initlab_worker.training.weights.branches import BranchNames, ResidualBranch


def places_for(
    options: InitializerOptions,
    network: nn.Module,
    weights: Sequence[Weight],
    batch: Tensor | None,
    names: BranchNames | None = None,
) -> Places:
    """Traces only for an initializer that may ask. Refuses a branch that would never train."""
    may_ask = options.zero_gamma or isinstance(options, Fixup | ZeroHadamard | PluginInitializer)
    if not may_ask and names is None:
        return Places()
    with batch_statistics(network):
        places = find_places(network, weights, batch, names)
    if isinstance(options, Fixup) and not any(branch.length for branch in places.branches):
        _refuse("fixup found no residual block.")
    if isinstance(options, Fixup | ZeroHadamard):
        for branch in places.branches:
            if (last := branch.last_matrix) and not why_unselected(options, last):
                _check_trains(options.name, branch, last, zero_gamma=options.zero_gamma)
    if options.zero_gamma:
        _check_gammas(places.branches)
    return places


def zero_gammas(places: Places) -> dict[str, Drawn]:
    return {
        gamma.name: zero_branch_end(gamma, branch.padded, "constant 1")
        for branch in places.branches
        if (gamma := _gamma(branch))
    }


def _gamma(branch: ResidualBranch) -> Weight | None:
    return next((each for each in reversed(branch.last_scales) if each.kind == "norm"), None)


def _check_gammas(branches: Sequence[ResidualBranch]) -> None:
    for branch in branches:
        if gamma := _gamma(branch):
            _check_trains("zero_gamma", branch, gamma, zero_gamma=False)
        elif any(weight.kind == "norm" for weight in branch.weights):
            _refuse(
                "zero_gamma needs a norm layer after each residual branch's last matrix, and "
                f"there is none after {branch.weights[-1].name}."
            )
    if not any(map(_gamma, branches)):
        _refuse("zero_gamma found no norm layer on a residual branch.")


def _check_trains(rule: str, branch: ResidualBranch, zeroed: Weight, *, zero_gamma: bool) -> None:
    start = f"{rule} sets {zeroed.name} to zero, and its branch would never get a gradient"
    if zeroed in branch.rectified:
        _refuse(f"{start}: a ReLU follows it before the sum.")
    for scale in branch.last_scales:
        is_zero = not scale.tensor.any() or (zero_gamma and scale is _gamma(branch))
        if scale is not zeroed and is_zero:
            _refuse(f"{start}: {scale.name} is zero too.")


def _refuse(message: str) -> NoReturn:
    raise Invalid(message, field="branches")
