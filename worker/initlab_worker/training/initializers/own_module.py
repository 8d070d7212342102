"""Applying an initializer to a user's own module."""

import copy
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

from pydantic import TypeAdapter
from torch import Tensor, nn

from initlab_shared.errors import Invalid, unknown
from initlab_shared.schemas.analyses import LayerQuantiles
from initlab_shared.schemas.results import Layer
from initlab_shared.specs.base import Seed
from initlab_shared.specs.initializers import Initializer, InitializerOptions
from initlab_shared.specs.initializers.structured import Fixup
from initlab_worker.training.initializers.apply import (
    describe,
    initialize_layers,
    is_selected,
    needs_batch,
    on_cpu,
    reproducibly,
)
from initlab_worker.training.initializers.base import Conv
from initlab_worker.training.initializers.layers import (
    Branches,
    check_initializable,
    find_branches,
    norm_scales,
    weight_layers,
)


def initialize(
    module: nn.Module,
    initializer: str | Mapping[str, Any] | InitializerOptions,
    *,
    seed: int = 0,
    batch: Tensor | None = None,
    quantiles: Sequence[LayerQuantiles | Mapping[str, Any]] = (),
    branches: Branches | None = None,
) -> list[Layer]:
    """Redraw the conv and linear layers of a module in place, and say what each layer got.

    The weights are drawn on a float32 copy on the CPU, so the module may have any device, dtype
    and memory format. Those stay the same, as does all that the initializer leaves alone. After an
    error the module is unchanged.

    Args:
        initializer: A name, or a dict with a name and options, as in a job.
        batch: Inputs to the module, for `lsuv` and `pca_shuffle`.
        quantiles: The `layers` of an analysis, for `empirical`.
        branches: For each residual block, the names of the layers on its branch, in order. For
            `fixup`, `zero_hadamard` and `zero_gamma`. Blocks like torchvision's need no entry.
    """
    options: InitializerOptions = TypeAdapter(Initializer).validate_python(initializer)
    options = options.for_network(None)
    seed = TypeAdapter(Seed).validate_python(seed)
    analysed = TypeAdapter(list[LayerQuantiles]).validate_python(quantiles)
    if needs_batch(options) and batch is None:
        raise Invalid(f"{options.name} needs a batch of the module's inputs.", field="batch")
    check_initializable(module)
    cpu_copy = _cpu_copy(module)
    branches = find_branches(cpu_copy) if branches is None else branches
    layers = weight_layers(cpu_copy, seed, branches, analysed)
    if not any(is_selected(options, layer) for layer in layers):
        raise Invalid(f"The module has no layer for {options.label} to redraw.", field="module")
    _check_branches(options, cpu_copy, branches)
    with reproducibly():
        drawn = initialize_layers(cpu_copy, options, layers, branches, batch)
        for name in drawn:
            _copy_back(
                cpu_copy.get_submodule(name),
                module.get_submodule(name),
                zero_bias=options.bias == "zero",
            )
    return describe(cpu_copy, layers, drawn)


def _cpu_copy(module: nn.Module) -> nn.Module:
    """Tensors go straight to the CPU, so that a GPU never holds the module twice."""
    copies: dict[int, Any] = {id(buffer): on_cpu(buffer) for buffer in module.buffers()}
    for parameter in module.parameters():
        copies[id(parameter)] = nn.Parameter(on_cpu(parameter), requires_grad=False)
    return copy.deepcopy(module, copies)


def _copy_back(cpu_copy: nn.Module, module: nn.Module, *, zero_bias: bool) -> None:
    module.get_parameter("weight").copy_(cpu_copy.get_parameter("weight"))
    if zero_bias and isinstance(module, Conv | nn.Linear) and module.bias is not None:
        module.bias.zero_()


def _check_branches(options: InitializerOptions, module: nn.Module, branches: Branches) -> None:
    names, on_branches = dict(module.named_modules()), set(chain(*branches))
    for name in sorted(on_branches - names.keys()):
        raise Invalid(unknown("layer", name, names), field="branches")
    if isinstance(options, Fixup) and not on_branches:
        raise Invalid("fixup found no residual block. Name their layers.", field="branches")
    if options.zero_gamma and not on_branches & norm_scales(module).keys():
        raise Invalid("zero_gamma found no norm layer in a residual block.", field="branches")
