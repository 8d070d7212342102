"""Recording a network's data flow: by running it on a batch, or symbolically without one."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves
from torch.utils.weak import WeakIdKeyDictionary

from initlab_worker.training.weights.flow import Flow, Node, by_parameter
from initlab_worker.training.weights.weight import Weight

_SHAPES = ("size", "dim", "numel", "shape", "ndim", "dtype", "device")


def _operation(function: Any) -> str:
    name = function if isinstance(function, str) else getattr(function, "__name__", "")
    name = name.strip("_").lower()
    return {"iadd": "add", "radd": "add", "imul": "mul", "rmul": "mul"}.get(name, name)


def _operands(operation: str, args: Any, kwargs: Any) -> list[Any]:
    """The arguments whose values matter, unlike those that only lend their shape or type."""
    if operation.startswith("new_") or operation.endswith("_like") or operation in _SHAPES:
        return []
    if operation.endswith("_as") or operation == "to":
        return list(args[:1])
    return tree_leaves((args, kwargs))


def run(network: nn.Module, weights: Sequence[Weight], batch: Tensor) -> Flow:
    recorder = _Recorder(weights)
    recorder.nodes[batch] = recorder.flow.add("input", [])
    with torch.no_grad(), recorder:
        outputs = network(batch)
    recorder.flow.outputs = recorder.nodes_of(tree_leaves(outputs))
    return recorder.flow


class _Recorder(TorchFunctionMode):
    def __init__(self, weights: Sequence[Weight]) -> None:
        super().__init__()
        self.flow = Flow()
        self.nodes: Any = WeakIdKeyDictionary()
        self._stored = by_parameter(weights)
        self._derived: Any = WeakIdKeyDictionary()
        """The weights behind a tensor that was computed from parameters alone."""

    def nodes_of(self, values: list[Any]) -> list[Node]:
        return [self.nodes[x] for x in values if isinstance(x, Tensor) and x in self.nodes]

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        operation = _operation(func)
        tensors = [x for x in _operands(operation, args, kwargs) if isinstance(x, Tensor)]
        inputs = self.nodes_of(tensors)
        held = (self._stored.get(id(x)) or self._derived.get(x, ()) for x in tensors)
        weights = list(dict.fromkeys(weight for some in held for weight in some))
        # Before the call, which may overwrite an input.
        summed = [x for x in tensors if operation == "add" and x in self.nodes and x.dim() > 1]
        zero_channels = {self.nodes[x]: _zero_channels(x) for x in summed}
        result = func(*args, **(kwargs or {}))
        results = args[:1] if operation == "setitem" else tree_leaves(result)
        outputs = [x for x in results if isinstance(x, Tensor)]
        if inputs and outputs:
            node = self.flow.add(operation, inputs, weights)
            node.zero_channels = zero_channels
            for output in outputs:
                self.nodes[output] = node
        elif weights:
            for output in outputs:
                self._derived[output] = weights
        return result


def _zero_channels(values: Tensor) -> tuple[int, ...]:
    return tuple((~values.transpose(0, 1).flatten(1).any(1)).nonzero()[:, 0].tolist())


class _Tracer(fx.Tracer):
    def is_leaf_module(self, m: nn.Module, module_qualified_name: str) -> bool:
        """A module with children, such as an encoder layer, may hide a residual sum."""
        is_simple = isinstance(m, nn.MultiheadAttention) or not any(True for _ in m.children())
        return is_simple and super().is_leaf_module(m, module_qualified_name)


def symbolic(network: nn.Module, weights: Sequence[Weight]) -> Flow:
    """Raises whatever `torch.fx` does, as where the control flow depends on the data."""
    flow, stored, parameters = Flow(), by_parameter(weights), dict(network.named_parameters())
    nodes: dict[fx.Node, Node] = {}
    derived: dict[fx.Node, list[Weight]] = {}
    for call in _Tracer().trace(network).nodes:
        operation, held = _operation(call.target), []
        if call.op == "call_module":
            module = network.get_submodule(call.target)
            operation = _operation(type(module))
            held = [w for parameter in module.parameters() for w in stored.get(id(parameter), ())]
        elif call.op == "get_attr":
            held = stored.get(id(parameters.get(call.target)), [])
        elif call.target is getattr:
            operation = call.args[1]
        operands = [x for x in _operands(operation, call.args, call.kwargs) if type(x) is fx.Node]
        inputs = [nodes[x] for x in operands if x in nodes]
        held = [*held, *(weight for x in operands for weight in derived.get(x, ()))]
        if call.op == "output":
            flow.outputs = inputs
        elif inputs or call.op == "placeholder":
            nodes[call] = flow.add(operation, inputs, list(dict.fromkeys(held)))
        else:
            derived[call] = held
    return flow
