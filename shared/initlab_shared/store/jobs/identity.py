"""What makes two jobs the same job, and the settling of `auto` that comes first."""

import hashlib
from collections.abc import Container, Sequence
from typing import Any, get_args

import orjson

from initlab_shared import versions
from initlab_shared.schemas.workers import Profile
from initlab_shared.specs.datasets import CHECKSUMS
from initlab_shared.specs.initializers import INITIALIZERS
from initlab_shared.specs.networks import NETWORKS
from initlab_shared.specs.plugins import Plugin, PluginKind, check_plugin

SpecDict = dict[str, Any]
Columns = dict[str, Any]
"""The columns of `jobs` that follow from a spec."""

PLUGIN_KINDS: tuple[PluginKind, ...] = get_args(PluginKind)
_BUILT_IN: dict[PluginKind, Container[str]] = {"network": NETWORKS, "initializer": INITIALIZERS}


def digest(value: object) -> str:
    return hashlib.sha256(orjson.dumps(value, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


def without_preset(recipe: dict[str, Any]) -> dict[str, Any]:
    """A preset only says where values came from, so it makes no two recipes differ."""
    return {name: value for name, value in recipe.items() if name != "preset"}


def complete(
    kind: PluginKind, options: dict[str, Any], plugins: Sequence[Plugin]
) -> tuple[dict[str, Any], str | None]:
    """Options with a plug-in's defaults filled in, and the requirement if it is a plug-in's."""
    if options["name"] in _BUILT_IN[kind]:
        return options, None
    plugin, filled = check_plugin(kind, options, plugins)
    return filled, plugin.requirement


def resolve_auto(device: str, precision: str, workers: Sequence[Profile]) -> dict[str, str]:
    """Resolve `auto` by these workers. What they cannot decide stays `auto`."""
    if device == "auto" and workers:
        able = [w for w in workers if not w.paused and (precision != "bf16" or w.native_bf16)]
        device = "gpu" if any(worker.device == "gpu" for worker in able or workers) else "cpu"
    peers = [worker for worker in workers if worker.device == device]
    if precision == "auto" and peers:
        precision = "bf16" if all(worker.native_bf16 for worker in peers) else "fp32"
    return {"device": device, "precision": precision}


def training_columns(spec: SpecDict, requirements: dict[PluginKind, str | None]) -> Columns:
    dataset = spec["dataset"]["name"]
    decisive = spec | {"recipe": without_preset(spec["recipe"]), "seed": None}
    arm = digest([decisive, CHECKSUMS[dataset], versions.NUMERICS, requirements])
    return {
        "kind": "training",
        "spec": spec,
        "identity": f"{arm}-{spec['seed']}",
        "arm": arm,
        "numerics": versions.NUMERICS,
        "dataset": dataset,
        **{kind: spec[kind]["name"] for kind in PLUGIN_KINDS},
        **{f"{kind}_plugin": requirements[kind] for kind in PLUGIN_KINDS},
        **{name: spec[name] for name in ("seed", "device", "precision")},
    }


def analysis_columns(spec: SpecDict) -> Columns:
    identity = digest([spec, versions.NUMERICS])
    return {
        "kind": "analysis",
        "spec": spec,
        "identity": identity,
        "arm": identity,
        "numerics": versions.NUMERICS,
    }
