"""Networks and initializers that installed packages add through entry points.

An entry point names a function. The annotation of its first parameter is its class of options.
"""

import inspect
import json
import logging
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, get_type_hints

import torch

from initlab_shared.errors import Invalid, unknown
from initlab_shared.schemas.catalogue import options_schema
from initlab_shared.specs.options import Options
from initlab_shared.specs.plugins import BASES, BUILT_IN, Plugin, PluginKind, check_storable

log = logging.getLogger(__name__)

_GENERATOR_LOCK = threading.RLock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Lock and seed PyTorch's global CPU generator, for code that takes no generator argument."""
    with _GENERATOR_LOCK, torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@dataclass(frozen=True)
class Installed:
    plugin: Plugin
    options: type[Options]
    function: Callable[..., Any]


def _options_class(kind: PluginKind, function: Callable[..., Any]) -> type[Options]:
    base = BASES[kind]
    first = next(iter(inspect.signature(function).parameters), "")
    options = get_type_hints(function).get(first)
    if not (isinstance(options, type) and issubclass(options, base)):
        raise TypeError(f"its first parameter must be annotated with a {base.__name__} class")
    usual = {"layers": "all", "bias": "zero"}
    for name, field in base.model_fields.items():
        allowed = (field.default, usual.get(name, field.default))
        if name != "name" and options.model_fields[name].default not in allowed:
            raise TypeError(f"it may not change the default of {name}")
    return options


def _load(kind: PluginKind, entry: EntryPoint) -> Installed:
    if not re.fullmatch(r"[A-Za-z0-9_.\-]{1,64}", entry.name):
        raise ValueError("its name must be at most 64 letters, digits, dots, dashes or underscores")
    assert entry.dist is not None
    function = entry.load()
    options = _options_class(kind, function)
    plugin = Plugin(
        kind=kind,
        name=entry.name,
        version=entry.dist.version,
        description=inspect.cleandoc(function.__doc__ or options.__doc__ or ""),
        formula=options.formula,
        source=options.source,
        options=options_schema(options),
    )
    check_storable(plugin.model_dump(), kind)
    return Installed(plugin, options, function)


@cache
def installed(kind: PluginKind) -> dict[str, Installed]:
    """The working plug-ins of a kind. Plug-ins whose name is not unique are skipped."""
    entries = entry_points(group=f"initlab.{kind}s")
    names = [*BUILT_IN[kind], *(entry.name for entry in entries)]
    found = {}
    for entry in entries:
        try:
            if names.count(entry.name) > 1:
                raise ValueError(f"another {kind} has that name")
            found[entry.name] = _load(kind, entry)
        except (Exception, SystemExit) as error:
            log.warning("Skipped the %s plug-in %s (%s): %r", kind, entry.name, entry.value, error)
    return found


def discover() -> list[Plugin]:
    """What this process can run, for a worker to advertise. Broken plug-ins are logged."""
    return [found.plugin for kind in BASES for found in installed(kind).values()]


def find(kind: PluginKind, name: str) -> Installed:
    if name not in installed(kind):
        names = [*BUILT_IN[kind], *installed(kind)]
        raise Invalid(unknown(kind, name, names), field=f"{kind}.name")
    return installed(kind)[name]


def call(kind: PluginKind, options: Options, *arguments: Any, seed: int) -> Any:
    """Call a plug-in with its own class of options, and PyTorch's generator seeded."""
    found = find(kind, options.name)
    # Through JSON, because only then does strict validation accept lists as tuples, and enums.
    own = found.options.model_validate_json(json.dumps(options.model_dump()))
    with seeded(seed):
        return found.function(own, *arguments)
