"""What goes into each weight and what comes out of it, during a forward pass."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from initlab_worker.training.weights.description import ATTENTION
from initlab_worker.training.weights.weight import Weight

Before = Callable[[Weight, Tensor], None]
After = Callable[[Weight, Tensor, Tensor], None]

_IN_PROJECTION, _OUT_PROJECTION = 5, 11
"""Positions among the arguments of `multi_head_attention_forward`. A bias follows its weight."""


@contextmanager
def watching(
    weights: Sequence[Weight], *, before: Before | None = None, after: After | None = None
) -> Iterator[None]:
    """Report each weight's first use: its inputs before it, and its inputs and outputs after it.

    Recurrent matrices are not reported, since their products stay inside one kernel.
    """
    watcher, by_module = _Watcher(weights, before, after), defaultdict(list)
    for weight in weights:
        if weight.kind != "recurrent" and not isinstance(weight.module, nn.MultiheadAttention):
            by_module[weight.module].append(weight)
    with ExitStack() as hooks, watcher:
        for module, held in by_module.items():
            enter, leave = partial(watcher.enter, held), partial(watcher.leave, held)
            hooks.enter_context(module.register_forward_pre_hook(enter, with_kwargs=True))
            hooks.enter_context(module.register_forward_hook(leave, with_kwargs=True))
        yield


class _Watcher(TorchFunctionMode):
    """Hooks see modules that are called. Attention layers often pass a weight to a function."""

    def __init__(
        self, weights: Sequence[Weight], before: Before | None, after: After | None
    ) -> None:
        super().__init__()
        self._before, self._after = before, after
        self._entered: set[Weight] = set()
        self._left: set[Weight] = set()
        self._in_module = False
        self._linear: dict[int, list[Weight]] = defaultdict(list)
        for weight in weights:
            if weight.kind == "linear":
                self._linear[id(weight.parameter)].append(weight)

    def enter(self, held: list[Weight], _: nn.Module, args: Any, kwargs: dict[str, Any]) -> None:
        self._in_module = True
        self._report_inputs(held, next(iter((*args, *kwargs.values())), None))

    def leave(
        self, held: list[Weight], _: nn.Module, args: Any, kwargs: dict[str, Any], output: Any
    ) -> None:
        self._report_outputs(held, next(iter((*args, *kwargs.values())), None), output)
        self._in_module = False

    def __torch_function__(
        self, func: Any, types: Any, args: Any = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.multi_head_attention_forward:
            return self._attend(list(args), kwargs)
        if func is functional.linear and not self._in_module:
            return self._multiply(*args, **kwargs)
        return func(*args, **kwargs)

    def _multiply(self, input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        held = self._linear.get(id(weight), [])
        self._report_inputs(held, input)
        output = functional.linear(input, weight, bias)
        self._report_outputs(held, input, output)
        return output

    def _attend(self, args: list[Any], kwargs: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        """With the identity as its output projection, attention gives that projection's input."""
        for (letter, part), inputs in zip(ATTENTION.items(), args, strict=False):
            apart = kwargs.get(f"{letter}_proj_weight")
            parameter = args[_IN_PROJECTION] if apart is None else apart
            for weight in self._linear.get(id(parameter), []):
                if weight.part == part:
                    self._report_inputs([weight], inputs)
                    output = functional.linear(inputs.detach(), weight.tensor, weight.bias)
                    self._report_output(weight, inputs, output)
        matrix, bias = args[_OUT_PROJECTION : _OUT_PROJECTION + 2]
        identity = torch.eye(len(matrix), dtype=matrix.dtype, device=matrix.device)
        args[_OUT_PROJECTION : _OUT_PROJECTION + 2] = identity, None
        mixed, attention = functional.multi_head_attention_forward(*args, **kwargs)
        return self._multiply(mixed, matrix, bias), attention

    def _report_inputs(self, held: list[Weight], inputs: Any) -> None:
        for weight in held:
            if self._before and isinstance(inputs, Tensor) and weight not in self._entered:
                self._entered.add(weight)
                with torch._C.DisableTorchFunction():
                    self._before(weight, inputs)

    def _report_outputs(self, held: list[Weight], inputs: Any, output: Any) -> None:
        if isinstance(inputs, Tensor) and isinstance(output, Tensor):
            for weight in held:
                own = output
                if weight.rows and (axis := weight.unit_axis):
                    own = output.movedim(axis, 0)[weight.rows].movedim(0, axis)
                self._report_output(weight, inputs, own)

    def _report_output(self, weight: Weight, inputs: Tensor, output: Tensor) -> None:
        if self._after and weight not in self._left:
            self._left.add(weight)
            with torch._C.DisableTorchFunction():
                self._after(weight, inputs, output)
