"""A figure's title, caption, panels and legend.

Users' text is never part of an expression or a field's name. Marks are keyed by number, and their
labels are looked up in Vega parameters, which are data.
"""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import TypeVar

from initlab_api.figures.options import ChartOptions
from initlab_api.figures.style import CHARACTER_WIDTH, THEMES, Vega, colour
from initlab_shared.errors import Invalid, unknown

T = TypeVar("T")

_AXIS_WIDTH = 56
_GAP = 20


class Chart:
    """Collects the texts of one figure while its panels are built."""

    def __init__(self, options: ChartOptions) -> None:
        self.options, self.theme = options, THEMES[options.theme]
        self.remarks: list[str] = []
        """Sentences for the end of the caption, such as what was left out."""
        self._parameters: list[Vega] = []

    def text_list(self, texts: Iterable[str], pixels: float | None = None) -> str:
        """The name of a parameter that lists these texts, each wrapped to a width if given."""
        return self._parameter([wrap(t, pixels) if pixels else printable(t) for t in texts])

    def text(self, text: str, pixels: float, lines: int = 3) -> Vega:
        return {"expr": self._parameter(wrap(text, pixels, lines))}

    def _parameter(self, value: object) -> str:
        name = f"text{len(self._parameters)}"
        self._parameters.append({"name": name, "value": value})
        return name

    def lookup(self, field: str, texts: Iterable[str]) -> Vega:
        """A transform that adds `<field>_name` for tooltips."""
        return {"calculate": f"{self.text_list(texts)}[datum.{field}]", "as": f"{field}_name"}

    def grid(
        self, panels: int, min_width: int, axis: int = _AXIS_WIDTH, margin: int = 0
    ) -> tuple[int, int]:
        """The number of columns, and the width of each plot, which is at least `min_width`."""
        room = self.options.width + _GAP - 12 - margin
        fitting = max(1, room // (min_width + axis + _GAP))
        columns = math.ceil(panels / math.ceil(panels / fitting))
        return columns, room // columns - axis - _GAP

    def titled_panels(self, panels: Sequence[tuple[str, Vega]], columns: int) -> Vega:
        """Groups' panels, each under its label. A single group's label goes in the caption."""
        if len(panels) == 1:
            self.remarks.append(f"Network: {panels[0][0]}.")
            return panels[0][1]
        heading = {"fontSize": 12, "offset": 8}
        titled = [
            panel | {"title": heading | {"text": self.text(label, panel["width"] * 0.9)}}
            for label, panel in panels
        ]
        return side_by_side(titled, columns)

    def colours(self, field: str, labels: Sequence[str], shown: Iterable[int]) -> Vega:
        """A colour channel with its legend. A position in `labels` always has the same colour."""
        domain = sorted(set(shown))
        room = self.options.width - _AXIS_WIDTH - 40
        widths = [len(labels[each]) * CHARACTER_WIDTH + 28 for each in domain]
        fitting = (
            count
            for count in range(len(domain), 1, -1)
            if sum(max(widths[column::count]) for column in range(count)) <= room + 40
        )
        return {
            "field": field,
            "type": "nominal",
            "scale": {"domain": domain, "range": [colour(each) for each in domain]},
            "legend": {
                "title": None,
                "labelExpr": f"{self.text_list(labels, room)}[datum.value]",
                "columns": next(fitting, 1),
                "symbolType": "circle",
                "symbolOpacity": 1,
                "symbolSize": 90,
                "symbolStrokeWidth": 0,
            },
        }

    def small_multiples(self, names: Sequence[str], rows: list[Vega], panel: Vega) -> Vega:
        """A panel for each name, of the rows whose `panel` is its position."""
        columns, width = self.grid(len(names), min_width=max(115, self.options.width // 8), axis=54)
        header = {"title": None, "labelExpr": f"{self.text_list(names, width + 25)}[datum.value]"}
        return {
            "data": {"values": rows},
            "facet": {"field": "panel", "type": "ordinal", "header": header},
            "columns": columns,
            "spacing": _GAP,
            "align": "all",
            "spec": panel | {"width": width, "height": min(280, round(width * 0.72))},
            "resolve": {"scale": {"x": "independent", "y": "independent"}},
        }

    def sample(self, items: Sequence[T], limit: int, what: str) -> list[T]:
        """At most `limit` items, evenly spaced. The caption says if any are left out."""
        if len(items) <= limit:
            return list(items)
        self.remarks.append(f"{limit} of {len(items)} {what} are shown, evenly spaced.")
        return [items[round(step * (len(items) - 1) / (limit - 1))] for step in range(limit)]

    def finish(self, title: str, caption: str, body: Vega | None) -> Vega:
        """The whole Vega-Lite figure. Without a body, it says that there is nothing to show."""
        caption = printable(" ".join([caption, *self.remarks])) if body else ""
        figure = body or self._placeholder()
        if self.options.title:
            heading = {"text": title, "fontSize": 15, "offset": 14, "subtitlePadding": 6}
            subtitle = self.text(caption, self.options.width * 1.05, lines=12)
            figure["title"] = heading | {"subtitle": subtitle, "subtitleLineHeight": 15}
        return {
            "$schema": "https://vega.github.io/schema/vega-lite/v6.json",
            "description": f"{title}. {caption}".strip(),
            "usermeta": {"title": title, "caption": caption, "empty": body is None},
            "config": self.theme.config(),
            "params": self._parameters,
            **figure,
        }

    def _placeholder(self) -> Vega:
        mark = {"type": "text", "text": "Nothing to show yet.", "color": self.theme.muted}
        return {
            "data": {"values": [{}]},
            "mark": mark,
            "width": self.options.width - 12,
            "height": 60,
        }


def side_by_side(panels: list[Vega], columns: int) -> Vega:
    return {"concat": panels, "columns": columns, "spacing": _GAP}


def number(field: str, title: str | None = None, **more: object) -> Vega:
    return {"field": field, "type": "quantitative", "title": title, **more}


def tooltip(**titles: str) -> list[Vega]:
    """Tooltip rows, given each field's title. A field that ends in `name` is text."""
    return [
        {"field": field, "title": title}
        if field.endswith("name")
        else number(field, title, format=".5~g")
        for field, title in titles.items()
    ]


def chosen(names: Sequence[str], asked: Sequence[str], field: str) -> list[int]:
    """The positions of the names that were asked for, or of all."""
    if names and (missing := set(asked) - set(names)):
        raise Invalid(unknown(field, min(missing), names), field=field)
    return [position for position, name in enumerate(names) if not asked or name in asked]


def printable(text: str) -> str:
    """XML, and so SVG, has no way to write most control characters."""
    return "".join(each if each.isprintable() else " " for each in text)


def wrap(text: str, pixels: float, lines: int = 3) -> list[str]:
    width = max(8, int(pixels / CHARACTER_WIDTH))
    if len(text) <= width:
        return [printable(text)]
    # A space after each bracket lets `name(option=value)` break there.
    spaced = printable(text).replace("(", "( ")
    wrapped = textwrap.wrap(spaced, width, max_lines=lines, placeholder="…")
    return [line.replace("( ", "(") for line in wrapped]
