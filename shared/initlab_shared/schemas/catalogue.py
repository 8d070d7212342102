"""The networks and initializers that can be asked for, described for people and for forms."""

from collections.abc import Iterable
from functools import cache
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import WithDefaultSchema

from initlab_shared.schemas.base import Record
from initlab_shared.specs.options import Options
from initlab_shared.specs.plugins import BUILT_IN, Plugin, PluginKind


class CatalogueEntry(Record):
    """A network or an initializer."""

    name: str
    """The name that specs use."""
    description: str
    """What it is."""
    formula: str
    """Its definition in a line."""
    source: str
    """Where it was published."""
    options: dict[str, Any]
    """Self-contained JSON Schema of its options, apart from `name`, with their defaults."""
    plugin_version: str | None
    """The version of the package that provides it. Null if it is built in."""


class _WithAllDefaults(GenerateJsonSchema):
    """pydantic leaves out the defaults that come from a factory."""

    def get_default_value(self, schema: WithDefaultSchema) -> Any:
        factory: Any = schema.get("default_factory")
        return factory() if factory else super().get_default_value(schema)


def options_schema(options: type[Options]) -> dict[str, Any]:
    """The JSON Schema of everything but the name."""
    schema = options.model_json_schema(schema_generator=_WithAllDefaults)
    del schema["properties"]["name"]
    schema["required"] = [name for name in schema.get("required", []) if name != "name"]
    schema.pop("description", None)
    return schema


@cache
def _built_in(kind: PluginKind) -> list[CatalogueEntry]:
    return [
        CatalogueEntry(
            name=name,
            description=" ".join(str(options.__doc__).split()),
            formula=options.formula,
            source=options.source,
            options=options_schema(options),
            plugin_version=None,
        )
        for name, options in BUILT_IN[kind].items()
    ]


def entries(kind: PluginKind, plugins: Iterable[Plugin] = ()) -> list[CatalogueEntry]:
    """If several plug-ins share a name, only the first is listed, since jobs use that one."""
    found = {entry.name: entry for entry in _built_in(kind)}
    for plugin in plugins:
        if plugin.kind == kind and plugin.name not in found:
            described = plugin.model_dump(exclude={"kind", "version", "plain", "code_digest"})
            found[plugin.name] = CatalogueEntry(**described, plugin_version=plugin.version)
    return list(found.values())
