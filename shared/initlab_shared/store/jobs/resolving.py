"""Resolving a spec against the workers: plug-ins' defaults and versions, and `auto`."""

from collections.abc import Sequence
from typing import Any

from initlab_shared import versions
from initlab_shared.schemas.workers import Profile
from initlab_shared.specs.jobs import JobSpec
from initlab_shared.specs.labels import arm_label
from initlab_shared.specs.options import OptionsT
from initlab_shared.specs.plugins import Plugin, PluginKind, complete
from initlab_shared.store import workers
from initlab_shared.store.jobs.identity import JobRow, training_row


def resolve(specs: Sequence[JobSpec], profiles: Sequence[Profile]) -> list[JobRow[JobSpec]]:
    """The specs of one submission, which all get the same device and precision."""
    plugins = workers.plugins(profiles)
    checked: dict[str, Any] = {}

    def completed(kind: PluginKind, options: OptionsT) -> tuple[OptionsT, Plugin | None]:
        if (key := repr(options)) not in checked:
            checked[key] = complete(kind, options, plugins)
        return checked[key]  # type: ignore[no-any-return]

    parts = [
        (completed("network", s.network), completed("initializer", s.initializer)) for s in specs
    ]
    for _, plugin in checked.values():
        able = [w for w in profiles if plugin and plugin.requirement in w.provides(plugin.kind)]
        profiles = able or profiles
    hardware = resolve_auto(specs[0].device, specs[0].precision, profiles)
    return [
        training_row(
            spec.model_copy(update={"network": network, "initializer": initializer, **hardware}),
            arm_label(initializer, [network], of_initializer),
            versions.NUMERICS,
            {"network": _requirement(of_network), "initializer": _requirement(of_initializer)},
        )
        for spec, ((network, of_network), (initializer, of_initializer)) in zip(
            specs, parts, strict=True
        )
    ]


def resolve_auto(device: str, precision: str, profiles: Sequence[Profile]) -> dict[str, str]:
    """The device and precision that these workers imply. Without workers they stay `auto`."""
    if device == "auto" and profiles:
        able = [w for w in profiles if not w.paused and (precision != "bf16" or w.native_bf16)]
        device = "gpu" if any(worker.device == "gpu" for worker in able or profiles) else "cpu"
    peers = [worker for worker in profiles if worker.device == device]
    if precision == "auto" and peers:
        precision = "bf16" if all(worker.native_bf16 for worker in peers) else "fp32"
    return {"device": device, "precision": precision}


def _requirement(plugin: Plugin | None) -> str | None:
    return plugin.requirement if plugin else None
