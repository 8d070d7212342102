"""Which weights each kind of module holds."""

import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace

from torch import Tensor, nn

from initlab_shared.schemas.results import LayerKind
from initlab_worker.training.weights.weight import (
    Conv,
    Embedding,
    Recurrent,
    TransposedConv,
    Weight,
)

ATTENTION = {"q": "query", "k": "key", "v": "value"}

_FUSED_ATTENTION = re.compile(r"(?:to_|w_?)?(qkv|qk|kv)(?:_proj)?", re.IGNORECASE)
_GATES = {4: ("input", "forget", "cell", "output"), 3: ("reset", "update", "new")}
"""Of an LSTM and of a GRU, in the order in which PyTorch stacks them."""


def describe(network: nn.Module) -> list[Weight]:
    """Every parameter of a network, as a weight or as a weight's bias.

    Matrices and norm scales come in the order of their modules, and the kind `other` comes last.
    """
    modules = list(network.named_modules())
    weights = [weight for name, module in modules for weight in _weights_of(name, module)]
    known = {id(each) for weight in weights for each in (weight.parameter, weight.bias_parameter)}
    weights += [
        Weight(qualified(name, attribute), "other", module, name, parameter)
        for name, module in modules
        for attribute, parameter in module.named_parameters(recurse=False)
        if id(parameter) not in known
    ]
    return list(_with_ties([weight for weight in weights if weight.parameter.numel()]))


def qualified(module_name: str, child: str) -> str:
    return f"{module_name}.{child}" if module_name else child


def memory_of(tensor: Tensor) -> Hashable:
    """Equal for tied tensors, also when they were tied through `.data`."""
    return tensor.device, tensor.data_ptr(), tensor.shape, tensor.stride()


def _with_ties(weights: Sequence[Weight]) -> Iterator[Weight]:
    first: dict[Hashable, Weight] = {}
    for weight in weights:
        owner = first.setdefault(memory_of(weight.tensor), weight)
        yield weight if owner is weight else replace(weight, tied_to=owner.name)


def _weights_of(name: str, module: nn.Module) -> Iterator[Weight]:
    if isinstance(module, nn.MultiheadAttention):
        yield from _attention(name, module)
    elif isinstance(module, Recurrent):
        yield from _recurrent(name, module)
    elif (parameter := module._parameters.get("weight")) is not None and (kind := _kind(module)):
        whole = Weight(name, kind, module, name, parameter, module._parameters.get("bias"))
        yield from _split(whole, _fused_attention(whole))


def _kind(module: nn.Module) -> LayerKind | None:
    if isinstance(module, Conv | TransposedConv):
        return "conv"
    if isinstance(module, nn.Linear):
        return "linear"
    if isinstance(module, Embedding):
        return "embedding"
    # Norm layers share no base class, but PyTorch's, timm's and transformers' all have an epsilon.
    has_epsilon = any(hasattr(module, name) for name in ("eps", "epsilon", "variance_epsilon"))
    is_vector = module.get_parameter("weight").squeeze().dim() <= 1
    is_norm = isinstance(module, nn.LayerNorm | nn.RMSNorm) or (has_epsilon and is_vector)
    return "norm" if is_norm else None


def _fused_attention(whole: Weight) -> list[str]:
    """The parts of a layer that is named like `qkv`, if its shape fits that name."""
    found = _FUSED_ATTENTION.fullmatch(whole.name.rpartition(".")[2])
    if not found or whole.kind not in ("conv", "linear") or whole.is_transposed:
        return []
    parts = [ATTENTION[letter] for letter in found[1].lower()]
    groups, units, inputs = whole.grouped.shape[:3]
    return parts if groups == 1 and units % (len(parts) * inputs) == 0 else []


def _split(whole: Weight, parts: Sequence[str]) -> Iterator[Weight]:
    """Equal blocks of rows, one for each part. With no parts, the whole."""
    if not parts:
        yield whole
    for index, part in enumerate(parts):
        height = len(whole.parameter) // len(parts)
        rows = slice(index * height, (index + 1) * height)
        yield replace(whole, name=qualified(whole.name, part), part=part, rows=rows, bias_rows=rows)


def _attention(name: str, module: nn.MultiheadAttention) -> Iterator[Weight]:
    """Its output projection is a linear layer of its own."""
    stored = module._parameters
    for index, (letter, part) in enumerate(ATTENTION.items()):
        rows = slice(index * module.embed_dim, (index + 1) * module.embed_dim)
        fused = stored.get("in_proj_weight")
        if (parameter := stored.get(f"{letter}_proj_weight") if fused is None else fused) is None:
            continue
        yield Weight(
            qualified(name, part), "linear", module, name, parameter, stored.get("in_proj_bias"),
            part=part, rows=None if fused is None else rows, bias_rows=rows,
        )  # fmt: skip


def _recurrent(name: str, module: Recurrent) -> Iterator[Weight]:
    for attribute, parameter in module.named_parameters(recurse=False):
        if re.fullmatch(r"weight_(ih|hh|hr)(_l\d+(_reverse)?)?", attribute):
            matrix = attribute.removeprefix("weight_")
            bias = module._parameters.get(f"bias_{matrix}")
            whole = Weight(qualified(name, matrix), "recurrent", module, name, parameter, bias)
            yield from _split(whole, _GATES.get(len(parameter) // module.hidden_size, ()))
