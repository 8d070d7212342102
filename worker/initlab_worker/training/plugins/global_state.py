"""Process-wide state that users' code may change, and that the next job must not inherit."""

import os
import random
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

_LOCK = threading.RLock()

_FLAGS = [
    *((torch.backends.cudnn, f) for f in ("enabled", "benchmark", "deterministic", "allow_tf32")),
    (torch.backends.mkldnn, "enabled"),
]
_SETTINGS: list[tuple[Callable[[], Any], Callable[[Any], object]]] = [
    (torch.get_default_dtype, torch.set_default_dtype),
    (torch.get_default_device, lambda _: torch.set_default_device(None)),
    (torch.is_grad_enabled, torch.set_grad_enabled),
    (torch.is_anomaly_enabled, torch.set_anomaly_enabled),
    (torch.are_deterministic_algorithms_enabled, torch.use_deterministic_algorithms),
    (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision),
    (np.geterr, lambda handling: np.seterr(**handling)),
    (Path.cwd, os.chdir),
    *((partial(getattr, *flag), partial(setattr, *flag)) for flag in _FLAGS),
]
_LAYERS = {
    base
    for layer in vars(nn).values()
    if isinstance(layer, type) and issubclass(layer, nn.Module)
    for base in layer.__mro__[: layer.__mro__.index(nn.Module)]
}
_PATCHABLE = (nn, nn.init, nn.functional, *_LAYERS)
_GLOBAL_HOOKS = [
    hooks
    for name, hooks in vars(nn.modules.module).items()
    if name.startswith("_global_") and isinstance(hooks, dict)
]


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Lock and seed the global generators, and undo the block's changes to PyTorch's settings."""
    with _LOCK, torch.random.fork_rng(devices=[]), settings_restored(), ExitStack() as stack:
        stack.callback(
            _reset, torch.get_num_threads, torch.set_num_threads, torch.get_num_threads()
        )
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        # Where NumPy gets the entropy for a generator that is given no seed.
        entropy = vars(np.random.bit_generator)
        stack.callback(entropy.update, randbits=entropy["randbits"])
        entropy["randbits"] = random.getrandbits
        torch.default_generator.manual_seed(seed)
        random.seed(seed)
        np.random.seed(divmod(seed, 2**32))
        yield


@contextmanager
def settings_restored() -> Iterator[None]:
    # Under the lock, so as not to take another job's passing change for the setting.
    with _LOCK:
        values = [_read(get) for get, _ in _SETTINGS]
    try:
        yield
    finally:
        with _LOCK:
            for (get, put), value in zip(_SETTINGS, values, strict=True):
                _reset(get, put, value)


def _reset(get: Callable[[], Any], put: Callable[[Any], object], value: Any) -> None:
    if value is not None and _read(get) != value:
        with suppress(OSError):
            put(value)


def _read(get: Callable[[], Any]) -> Any:
    """None if the working directory is gone, or a precision was set through PyTorch's newer API."""
    with suppress(OSError, RuntimeError):
        return get()
    return None


class _Patches:
    """Undoes changes such as `nn.Linear.reset_parameters = ...`, and removes global hooks.

    Jobs on a GPU overlap, so each goes back to the state from before the first of them.
    """

    def __init__(self) -> None:
        self._jobs = 0
        self._attributes: list[dict[str, Any]] = []
        self._hooks: list[dict[Any, Any]] = []

    @contextmanager
    def undone(self) -> Iterator[None]:
        with _LOCK:
            if not self._jobs:
                self._attributes = [dict(vars(owner)) for owner in _PATCHABLE]
                self._hooks = [dict(hooks) for hooks in _GLOBAL_HOOKS]
            self._jobs += 1
        try:
            yield
        finally:
            with _LOCK:
                self._jobs -= 1
                self._undo()

    def _undo(self) -> None:
        for owner, before in zip(_PATCHABLE, self._attributes, strict=True):
            now = dict(vars(owner))
            for name, value in before.items():
                if name not in now or now[name] is not value:
                    setattr(owner, name, value)
            for name in now.keys() - before.keys():
                if callable(now[name]):
                    delattr(owner, name)
        for hooks, earlier in zip(_GLOBAL_HOOKS, self._hooks, strict=True):
            for key in hooks.keys() - earlier.keys():
                del hooks[key]


patches_undone = _Patches().undone
