"""Putting a request together from a file and overrides. The service alone checks its values."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from initlab.aliases import Json
from initlab.errors import Invalid, TooLarge
from initlab.references import Kind
from initlab_shared import limits

SHORTHANDS = {
    "epochs": "recipe.epochs",
    "lr": "recipe.learning_rate",
    "recipe.lr": "recipe.learning_rate",
    "learning_rate": "recipe.learning_rate",
    "batch_size": "recipe.batch_size",
    "preset": "recipe.preset",
    "train_size": "dataset.train_size",
    "test_size": "dataset.test_size",
}
_AXES = {"network": "networks", "initializer": "initializers", "seed": "seeds"}
_TWINS = _AXES | {plural: singular for singular, plural in _AXES.items()}
_NAMED_BY = {"recipe": "preset", "dataset": "name"}


def compose(given: Mapping[str, Any], overrides: Mapping[str, Any]) -> tuple[Kind, Json]:
    """The kind and body of a request. In both arguments a key may be a dotted path.

    A job becomes an experiment when it is given seeds, several arms or a list in its recipe.
    """
    base, changes = _paths(given), _paths(overrides)
    body: Json = {}
    for path, value in base.items():
        body = _put(body, path.split("."), value)
    for path, value in changes.items():
        if _TWINS.get(path) in body and _TWINS[path] not in changes:
            del body[_TWINS[path]]
        body = _put(body, path.split("."), value)
    if "source" in body:
        return "analysis", body
    grid = any(plural in body or isinstance(body.get(one), list) for one, plural in _AXES.items())
    swept = (path for path, value in (base | changes).items() if isinstance(value, list))
    if not grid and not any(path.startswith("recipe.") for path in swept):
        return "job", body
    return "experiment", as_grid("experiment", body)


def as_grid(kind: Kind, body: Json) -> Json:
    """The request as an experiment. A job is a grid of one."""
    if kind == "analysis":
        raise Invalid("An analysis has no dry run.")
    grid = ({"seed": 0} if kind == "job" else {}) | body
    for one, plural in _AXES.items():
        if one in grid and plural not in grid:
            value = grid.pop(one)
            grid[plural] = value if isinstance(value, list) else [value]
    return grid


def _paths(given: Mapping[str, Any]) -> Json:
    """Recipe and dataset taken apart, so that an override of one value keeps the others."""
    found: Json = {}
    for key, value in given.items():
        parts = {str(key): value}
        if key in _NAMED_BY and isinstance(value, str):
            parts = {f"{key}.{_NAMED_BY[key]}": value}
        elif key in _NAMED_BY and isinstance(value, Mapping):
            parts = {f"{key}.{name}": inner for name, inner in value.items()}
        for name, inner in parts.items():
            if (path := SHORTHANDS.get(name, name)) in found:
                raise Invalid(f"{path}: It is given twice.", field=path)
            found[path] = _listed(inner)
    # A whole comes before its parts, which it would otherwise replace.
    return dict(sorted(found.items(), key=lambda item: item[0].count(".")))


def _listed(value: Any) -> Any:
    if isinstance(value, range | tuple):
        return list(value)
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's


def _put(holder: Any, path: list[str], value: Any) -> Any:
    """A copy with the value set. In a list, a number picks one item and a name sets all."""
    if not path:
        return value
    head, *rest = path
    if isinstance(holder, list):
        if not head.isdecimal():
            return [_put(item, path, value) for item in holder]
        if (chosen := int(head)) >= len(holder):
            raise Invalid(f"There is no item {head} in a list of {len(holder)}: they count from 0.")
        return [*holder[:chosen], _put(holder[chosen], rest, value), *holder[chosen + 1 :]]
    if not isinstance(holder, Mapping):
        holder = {} if holder is None else {"name": holder}
    return {**holder, head: _put(holder.get(head), rest, value)}


def read(path: Path) -> Json:
    """One request, from a YAML or JSON file."""
    with path.open("rb") as file:
        return parse_request(file.read(limits.BODY_BYTES + 1), str(path))


def parse_request(content: bytes, where: str) -> Json:
    if len(content) > limits.BODY_BYTES:
        raise TooLarge(f"{where} is past the limit of {limits.BODY_BYTES >> 20} MiB.")
    request = parse_value(content, where)
    if not isinstance(request, dict):
        raise Invalid(f"{where} must hold one request, with fields such as `network: resnet32`.")
    return request


def parse_value(text: bytes | str, where: str) -> Any:
    """YAML 1.2, which takes JSON too, and in which `1e-3` is a number."""
    from ruamel.yaml import YAML
    from ruamel.yaml.constructor import SafeConstructor
    from ruamel.yaml.error import MarkedYAMLError, YAMLError

    class Constructor(SafeConstructor):
        """JSON has no dates, so `name: 2027-01-31` stays text."""

    Constructor.add_constructor("tag:yaml.org,2002:timestamp", SafeConstructor.construct_yaml_str)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = Constructor
    try:
        return yaml.load(text)
    except MarkedYAMLError as error:
        mark, reason = error.problem_mark, ", ".join(filter(None, (error.context, error.problem)))
        # Quoted, the line shows a tab or a no-break space for what it is.
        near = mark.get_snippet(indent=0).partition("\n")[0]
        raise Invalid(f"{where}, line {mark.line + 1}, {near!r}: {reason[:300]}.") from None
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        reason = str(error).partition("\n")[0]
        raise Invalid(f"{where} cannot be read as YAML or JSON in UTF-8: {reason}.") from None
