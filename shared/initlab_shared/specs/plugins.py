"""Plug-ins as workers advertise them, and the check of a spec against them."""

from collections.abc import Iterable
from typing import Any, Literal

from initlab_shared.results import Record

PluginKind = Literal["network", "initializer"]


class Plugin(Record):
    """A network or initializer from a package that is installed on a worker."""

    kind: PluginKind
    """What the plug-in adds."""
    name: str
    """The name that specs use."""
    version: str
    """The version of the package that provides it."""
    description: str
    """What it does."""
    options: dict[str, Any]
    """JSON Schema of its options, with their defaults."""

    @property
    def requirement(self) -> str:
        """What a job records, and a worker must have to claim it."""
        return f"{self.name}=={self.version}"


def check_plugin(
    kind: PluginKind, given: dict[str, Any], known: Iterable[Plugin]
) -> tuple[Plugin, dict[str, Any]]:
    """The first of `known` that `given` names, and `given` with every default filled in.

    Raises `Invalid`, with the field and the nearest valid name (built-in ones included).
    """
    from initlab_shared.errors import Invalid, unknown
    from initlab_shared.specs.initializers import INITIALIZERS
    from initlab_shared.specs.networks import NETWORKS

    plugins = [plugin for plugin in known if plugin.kind == kind]
    for plugin in plugins:
        if plugin.name == given["name"]:
            return plugin, given
    names = [*(NETWORKS if kind == "network" else INITIALIZERS), *(p.name for p in plugins)]
    raise Invalid(unknown(kind, given["name"], names), field=f"{kind}.name")
