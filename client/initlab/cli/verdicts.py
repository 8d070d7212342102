"""A comparison, for people to read. Every figure and sentence is the service's."""

from initlab import terminal
from initlab.cli.common import Json, say

_COLOURS = {"better": "green", "worse": "red"}
_LOST = ("diverged", "failed", "cancelled", "unfinished", "never_reached")


def show(comparison: Json) -> None:
    if not comparison["groups"]:
        say("No job matches.")
    for group in comparison["groups"]:
        _group(comparison, group)
    for note in comparison["notes"]:
        say(f"Note: {note}")


def _group(comparison: Json, group: Json) -> None:
    data, unit = group["dataset"], comparison["unit"]
    say()
    say(f"{group['label']} on {data['name']} ({data['train_size']:,} images)", bold=True)
    say(f"{comparison['description']}, against {comparison['baseline']}")
    say()
    mean, difference = ("mean %", "points") if unit == "accuracy" else ("mean", "difference")
    headings = ("arm", "rate>", "n>", f"{mean}>", "std>", f"{difference}>", "95% interval>")
    several_rates = isinstance(group["recipe"]["learning_rate"], list)
    rows = (_row(arm, unit, several_rates) for arm in group["arms"])
    terminal.table((*headings, "wins>", "adj. p>", "verdict", "runs"), rows)
    say()
    for contrast in filter(None, (arm["vs_baseline"] for arm in group["arms"])):
        say(contrast["sentence"], fg=_COLOURS.get(contrast["verdict"]))
    for note in group["notes"]:
        say(f"Note: {note}")


def _row(arm: Json, unit: str, with_rate: bool) -> list[object]:
    def amount(value: float | None, sign: str = "") -> str:
        if value is None:
            return ""
        return f"{value * 100:{sign}.2f}" if unit == "accuracy" else f"{value:{sign}#.4g}"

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
