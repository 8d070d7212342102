"""Applying an initializer to a user's own module."""

import copy
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from initlab_shared.errors import Invalid, unknown
from initlab_shared.results import Layer
from initlab_shared.results_analysis import LayerQuantiles
from initlab_shared.specs.base import Seed
from initlab_shared.specs.initializers import Initializer, InitializerOptions
from initlab_shared.specs.initializers.structured import Fixup
from initlab_worker.training.initializers.apply import (
    describe,
    is_chosen,
    needs_batch,
    redraw,
    reproducibly,
)
from initlab_worker.training.initializers.layers import (
    Branches,
    find_branches,
    norm_scales,
    weight_layers,
)
from initlab_worker.training.initializers.rules import Conv, WeightLayer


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
    and memory format. It keeps them, and all that the initializer leaves alone. After an error it
    is unchanged.

    Args:
        initializer: A name, or a dict with a name and options, as in a job.
        batch: Inputs to the module, for `lsuv` and `pca_shuffle`.
        quantiles: The `layers` of an analysis, for `empirical`.
        branches: For each residual block, the names of the layers on its branch, in order. For
            `fixup`, `zero_hadamard` and `zero_gamma`. Blocks like torchvision's are found unaided.
    """
    options: InitializerOptions = TypeAdapter(Initializer).validate_python(initializer)
    seed = TypeAdapter(Seed).validate_python(seed)
    analysed = TypeAdapter(list[LayerQuantiles]).validate_python(quantiles)
    if needs_batch(options) and batch is None:
        raise Invalid(f"{options.name} needs a batch of the module's inputs.", field="batch")
    twin = _cpu_copy(module)
    branches = find_branches(twin) if branches is None else branches
    layers = weight_layers(twin, seed, branches, analysed)
    _check_layers(options, layers)
    _check_branches(options, twin, branches)
    with reproducibly():
        drawn = redraw(twin, options, layers, branches, batch)
        for name in drawn:
            target, source = module.get_submodule(name), twin.get_submodule(name)
            target.get_parameter("weight").copy_(source.get_parameter("weight"))
            is_norm = not isinstance(source, Conv | nn.Linear)
            if options.bias == "zero" and not is_norm and source.bias is not None:
                target.get_parameter("bias").zero_()
    return describe(twin, layers, drawn)


def _cpu_copy(module: nn.Module) -> nn.Module:
    """Tensors go straight to the CPU, so that a GPU never holds the module twice."""
    copies: dict[int, Any] = {}
    for name, tensor in chain(module.named_parameters(), module.named_buffers()):
        if nn.parameter.is_lazy(tensor) or tensor.is_meta or tensor.is_complex():
            raise Invalid(f"{name} is lazy, complex or on the meta device.", field="module")
        dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
        moved = tensor.detach().to("cpu", dtype, copy=True).contiguous()
        is_parameter = isinstance(tensor, nn.Parameter)
        copies[id(tensor)] = nn.Parameter(moved, requires_grad=False) if is_parameter else moved
    return copy.deepcopy(module, copies)


def _check_layers(options: InitializerOptions, layers: list[WeightLayer]) -> None:
    chosen = [layer for layer in layers if is_chosen(options, layer)]
    if not chosen:
        raise Invalid(f"The module has no layer for {options.label} to redraw.", field="module")
    for layer in chosen:
        if not isinstance(layer.module.weight, nn.Parameter):
            message = f"The weight of {layer.name!r} is computed. Parametrize it afterwards."
            raise Invalid(message, field="module")


def _check_branches(options: InitializerOptions, module: nn.Module, branches: Branches) -> None:
    names, on_branches = dict(module.named_modules()), set(chain(*branches))
    for name in sorted(on_branches - names.keys()):
        raise Invalid(unknown("layer", name, names), field="branches")
    if isinstance(options, Fixup) and not on_branches:
        raise Invalid("fixup found no residual block. Name their layers.", field="branches")
    if options.zero_gamma and not on_branches & norm_scales(module).keys():
        raise Invalid("zero_gamma found no norm layer in a residual block.", field="branches")
