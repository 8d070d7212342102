"""What the options of networks and of initializers have in common."""

import json
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar, get_args

from pydantic import ConfigDict, field_validator

from initlab_shared.specs.base import Name, Spec, refuse


def _describe_name(schema: dict[str, Any]) -> None:
    """Subclasses narrow `name` to their own, which would leave it without a description."""
    schema["properties"]["name"].setdefault("description", "The name in the catalogue.")


class Options(Spec):
    """A name and its options. A subclass's docstring is its description in the catalogue."""

    model_config = ConfigDict(json_schema_extra=_describe_name)

    formula: ClassVar[str] = ""
    source: ClassVar[str] = ""

    name: Name
    """The name in the catalogue."""

    @field_validator("*")
    @classmethod
    def _unsigned_zero(cls, value: Any) -> Any:
        """Adding 0 turns -0.0 into 0.0, so that both are the same job."""
        return value + 0.0 if isinstance(value, float) else value

    @property
    def label(self) -> str:
        return self.label_of(self.model_dump())

    @classmethod
    def label_of(cls, options: Mapping[str, Any]) -> str:
        """The name with any non-default options, such as `nspl(alpha=1.5, layers=conv)`."""
        defaults = {field.alias or name: field.default for name, field in cls.model_fields.items()}
        changed = {
            option: value
            for option, value in sorted(options.items())
            if option != "name" and value is not None and value != defaults.get(option)
        }
        name: str = options["name"]
        return f"{name}({', '.join(assignments(changed))})" if changed else name

    def _refuse_changes(self, *options: str, because: str) -> None:
        for option in options:
            if getattr(self, option) != type(self).model_fields[option].default:
                refuse(option, f"{option} would have no effect, because {because}.")


def assignments(values: Mapping[str, Any]) -> list[str]:
    return [f"{name}={_shown(value)}" for name, value in values.items()]


def _shown(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True).removesuffix(".0")


Kind = TypeVar("Kind", bound=Options)


def by_name(base: type[Kind]) -> dict[str, type[Kind]]:
    """The classes below `base` so far, under each name that their `name: Literal[...]` allows."""
    found = dict.fromkeys(get_args(base.model_fields["name"].annotation), base)
    for subclass in base.__subclasses__():
        found |= by_name(subclass)
    return found
