"""A comparison, for people to read. Every figure and sentence is the service's."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from initlab.aliases import Json
from initlab.terminal import line, table

if TYPE_CHECKING:
    from rich.table import Table
    from rich.text import Text


_COLOURS = {"better": "green", "worse": "red"}
_LOST = ("diverged", "failed", "cancelled", "unfinished", "never_reached")


def describe(comparison: Json) -> Iterator["Text | Table"]:
    if not comparison["groups"]:
        yield line("No job matches.")
    for group in comparison["groups"]:
        yield from _group(comparison, group)
    yield from (line(f"Note: {note}") for note in comparison["notes"])


def _group(comparison: Json, group: Json) -> Iterator["Text | Table"]:
    data, unit = group["dataset"], comparison["unit"]
    yield line()
    yield line(f"{group['label']} on {data['name']} ({data['train_size']:,} images)", "bold")
    yield line(f"{comparison['description']}, against {comparison['baseline']}")
    yield line()
    mean, difference = ("mean %", "points") if unit == "accuracy" else ("mean", "difference")
    headings = ("arm", "rate>", "n>", f"{mean}>", "std>", f"{difference}>", "95% interval>")
    several_rates = isinstance(group["recipe"]["learning_rate"], list)
    rows = (_row(arm, unit, several_rates) for arm in group["arms"])
    yield table((*headings, "wins>", "adj. p>", "verdict", "runs"), rows)
    yield line()
    for contrast in filter(None, (arm["vs_baseline"] for arm in group["arms"])):
        yield line(contrast["sentence"], _COLOURS.get(contrast["verdict"], ""))
    yield from (line(f"Note: {note}") for note in group["notes"])


def _row(arm: Json, unit: str, with_rate: bool) -> list[object]:
    def amount(value: float | None, sign: str = "") -> str:
        if value is None:
            return ""
        # Accuracies often tie at the last digit, where rounding noise must not decide.
        return (
            f"{round(value * 100, 12):{sign}.2f}" if unit == "accuracy" else f"{value:{sign}#.4g}"
        )

    versus = arm["vs_baseline"] or {}
    return [
        arm["label"],
        f"{arm['learning_rate']:g}" if with_rate else "",
        arm["n"],
        amount(arm["mean"]),
        amount(arm["std"]),
        amount(versus.get("difference"), "+"),
        " to ".join(amount(end, "+") for end in versus.get("ci") or ()),
        f"{versus['wins']}/{versus['pairs']}" if versus.get("pairs") else "",
        "" if versus.get("p_adjusted") is None else f"{versus['p_adjusted']:.2g}",
        versus.get("verdict"),
        ", ".join(f"{arm[name]} {name.replace('_', ' ')}" for name in _LOST if arm[name]),
    ]
