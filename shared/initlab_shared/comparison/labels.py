"""Short names for arms and groups, made of what sets them apart."""

from collections.abc import Mapping
from typing import Any

from initlab_shared.specs.base import Spec
from initlab_shared.specs.initializers import INITIALIZERS, PluginInitializer
from initlab_shared.specs.networks import NETWORKS, PluginNetwork

USUAL_BASELINE = "he_normal"


def arm_label(initializer: Mapping[str, Any]) -> str:
    """The name, with any options that are not at their default: `nspl(alpha=1.5)`."""
    return _with_options(initializer, INITIALIZERS.get(initializer["name"], PluginInitializer))


def network_label(network: Mapping[str, Any]) -> str:
    return _with_options(network, NETWORKS.get(network["name"], PluginNetwork))


def default_baseline(names: Mapping[str, str]) -> str:
    """Given each label's initializer: the plain He normal arm, else any such, else the first."""
    return min(names, key=lambda label: (label != USUAL_BASELINE, names[label] != USUAL_BASELINE))


def assignments(values: Mapping[str, Any]) -> list[str]:
    return [f"{name}={_value(value)}" for name, value in values.items()]


def _with_options(options: Mapping[str, Any], model: type[Spec]) -> str:
    defaults = {field.alias or name: field.default for name, field in model.model_fields.items()}
    changed = {
        name: value
        for name, value in sorted(options.items())
        if name != "name" and (name not in defaults or value != defaults[name])
    }
    return f"{options['name']}({', '.join(assignments(changed))})" if changed else options["name"]


def _value(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)
