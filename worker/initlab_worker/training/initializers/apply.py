"""Applying an initializer to every layer of a network on the CPU."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from initlab_shared.schemas.analyses import LayerQuantiles
from initlab_shared.schemas.results import Layer
from initlab_shared.specs.initializers import InitializerOptions, PluginInitializer
from initlab_shared.specs.initializers.classic import TorchDefault
from initlab_worker.training import plugins
from initlab_worker.training.initializers.base import (
    Conv,
    Drawn,
    WeightLayer,
    initialize_layer,
    stream,
)
from initlab_worker.training.initializers.classic import fill_uniform
from initlab_worker.training.initializers.layers import (
    BatchNorm,
    Branches,
    check_initializable,
    find_branches,
    norm_scales,
    padded_channels,
    weight_layers,
)
from initlab_worker.training.initializers.structured import zero_branch_end
from initlab_worker.training.measuring import batch_statistics

_DEFAULT = TorchDefault(name="torch_default")


@contextmanager
def reproducibly() -> Iterator[None]:
    """Use one thread and float32: the thread count changes how sums and factorizations round."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.no_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_num_threads(threads)


def needs_batch(options: InitializerOptions) -> bool:
    if isinstance(options, PluginInitializer):
        return bool(
            getattr(plugins.find("initializer", options.name).options, "needs_batch", False)
        )
    return options.needs_batch


def initialize_job(
    network: nn.Module,
    options: InitializerOptions,
    seed: int,
    batch: Tensor,
    quantiles: Sequence[LayerQuantiles] | None = None,
) -> list[Layer]:
    """Set every parameter and buffer of a CPU, float32, contiguous network from the seed.

    What the initializer leaves alone gets PyTorch's default, the same in every arm of that seed.
    Returns the conv, linear and norm layers in order. `batch` is a standardized training batch.
    """
    options = options.for_network(None)
    check_initializable(network)
    branches = find_branches(network)
    layers = weight_layers(network, seed, branches, quantiles or ())
    with reproducibly():
        _reset_others(network, seed)
        drawn = dict.fromkeys(norm_scales(network), Drawn("constant 1", 0.0))
        for layer in layers:
            _default_bias(layer)
            # A batch may miss a layer, and a plug-in may fill only some of the weights.
            overwritten = not (options.needs_batch or isinstance(options, PluginInitializer))
            if not (overwritten and is_selected(options, layer)):
                drawn[layer.name] = _default_weight(layer)
        drawn |= initialize_layers(network, options, layers, branches, batch)
    return describe(network, layers, drawn)


def _reset_others(network: nn.Module, seed: int) -> None:
    """Reset children before their parents, in the order of construction."""
    for name, module in reversed(list(network.named_modules())):
        reset = getattr(module, "reset_parameters", getattr(module, "_reset_parameters", None))
        if isinstance(module, BatchNorm):
            module.reset_parameters()
        elif reset and not isinstance(module, Conv | nn.Linear):
            with plugins.seeded(int(stream(seed, name).integers(2**63))):
                reset()


def _default_weight(layer: WeightLayer) -> Drawn:
    """Fills a copy of `layer`, so that its own generator stays unused for the initializer."""
    rule, std = initialize_layer(_DEFAULT, replace(layer))
    return Drawn(f"PyTorch's default: {rule}", std)


def _default_bias(layer: WeightLayer) -> None:
    if layer.module.bias is not None:
        bound, random = 1 / math.sqrt(layer.fans[0]), stream(layer.seed, f"{layer.name}.bias")
        fill_uniform(layer.module.bias.detach().numpy(), random, -bound, bound)


def is_selected(options: InitializerOptions, layer: WeightLayer) -> bool:
    return options.layers in ("all", layer.kind)


def initialize_layers(
    network: nn.Module,
    options: InitializerOptions,
    layers: list[WeightLayer],
    branches: Branches,
    batch: Tensor | None,
) -> dict[str, Drawn]:
    """Change what the options ask for and nothing else. Returns the changed layers by name."""
    drawn = _zero_gammas(network, branches) if options.zero_gamma else {}

    def visit(layer: WeightLayer, inputs: Tensor | None = None) -> None:
        if layer.name not in drawn:
            if options.bias == "zero" and layer.module.bias is not None:
                layer.module.bias.zero_()
            drawn[layer.name] = initialize_layer(options, replace(layer, inputs=inputs))

    selected = [layer for layer in layers if is_selected(options, layer)]
    if batch is None or not needs_batch(options):
        for layer in selected:
            visit(layer)
    else:
        _visit_during_forward(network, selected, batch, visit)
    return drawn


def _visit_during_forward(
    network: nn.Module,
    layers: list[WeightLayer],
    batch: Tensor,
    visit: Callable[[WeightLayer, Tensor], None],
) -> None:
    """In one forward pass, visit each layer just before it runs."""

    def hook(layer: WeightLayer, _: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        visit(layer, (*args, *kwargs.values())[0])

    with ExitStack() as hooks, batch_statistics(network):
        for layer in layers:
            register = layer.module.register_forward_pre_hook
            hooks.enter_context(register(partial(hook, layer), with_kwargs=True))
        network(on_cpu(batch))


def on_cpu(tensor: Tensor) -> Tensor:
    """A contiguous copy on the CPU, in float32 unless it holds integers."""
    dtype = torch.float32 if tensor.is_floating_point() else tensor.dtype
    return tensor.detach().to("cpu", dtype, copy=True).contiguous()


def _zero_gammas(network: nn.Module, branches: Branches) -> dict[str, Drawn]:
    scales, drawn = norm_scales(network), {}
    for branch in branches:
        for name in [name for name in branch if name in scales][-1:]:
            drawn[name] = zero_branch_end(
                scales[name], padded_channels(network, name), "constant 1"
            )
    return drawn


def describe(network: nn.Module, layers: list[WeightLayer], drawn: dict[str, Drawn]) -> list[Layer]:
    """The conv, linear and norm layers in order, each with the rule that it got."""
    shapes: dict[str, dict[str, Any]] = {
        name: {"kind": "norm", "count": scales.numel()}
        for name, scales in norm_scales(network).items()
    }
    for layer in layers:
        fans = dict(zip(("fan_in", "fan_out"), layer.fans, strict=True))
        shapes[layer.name] = {"kind": layer.kind, "count": layer.weight.numel(), **fans}
    return [
        Layer(layer=name, **shapes[name], **drawn.get(name, Drawn("left as it was"))._asdict())
        for name, _ in network.named_modules()
        if name in shapes
    ]
