"""Short names for arms and groups, made of what sets them apart."""

from collections.abc import Mapping
from typing import Any

from initlab_shared.specs.initializers import INITIALIZERS, PluginInitializer
from initlab_shared.specs.networks import NETWORKS, PluginNetwork

USUAL_BASELINE = "he_normal"


def arm_label(initializer: Mapping[str, Any]) -> str:
    """The name, with any options that are not at their default: `nspl(alpha=1.5)`."""
    return INITIALIZERS.get(initializer["name"], PluginInitializer).label_of(initializer)


def network_label(network: Mapping[str, Any]) -> str:
    return NETWORKS.get(network["name"], PluginNetwork).label_of(network)


def default_baseline(names: Mapping[str, str]) -> str:
    """Given each label's initializer: the plain He normal arm, else any such, else the first."""
    return min(names, key=lambda label: (label != USUAL_BASELINE, names[label] != USUAL_BASELINE))
