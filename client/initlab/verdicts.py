"""A comparison, for people to read. Every cell and sentence is the service's."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from initlab.aliases import Json
from initlab.terminal import line, served_table

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text

_COLOURS = {"better": "green", "worse": "red"}


def describe(comparison: Json) -> Iterator["Text | Table"]:
    table = comparison["table"]
    rows = iter(table["rows"])
    yield line(table["caption"])
    for group in comparison["groups"]:
        data = group["dataset"]
        yield line()
        yield line(f"{group['label']} on {data['name']} ({data['train_size']:,} images)", "bold")
        yield from served_table(table["columns"], list(islice(rows, len(group["arms"]))))
        yield line()
        for contrast in filter(None, (arm["vs_baseline"] for arm in group["arms"])):
            yield line(contrast["sentence"], _COLOURS.get(contrast["verdict"], ""))
    yield from map(line, _notes(comparison))


def _notes(comparison: Json) -> Iterator[str]:
    """Each note once. One that applies to only some groups names them."""
    groups_of = defaultdict(list)
    for group in comparison["groups"]:
        for note in group["notes"]:
            groups_of[note].append(group["label"])
    for note, labels in groups_of.items():
        where = "" if len(labels) == len(comparison["groups"]) else f" on {'; '.join(labels)}"
        yield f"Note{where}: {note}"
    yield from (f"Note: {note}" for note in comparison["notes"])
