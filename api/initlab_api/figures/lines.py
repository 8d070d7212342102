"""A panel of lines over epochs or layers, with bands where the rows have them."""

import math
from collections.abc import Sequence

from initlab_api.figures.chart import Chart, number, tooltip
from initlab_api.figures.style import Vega

MAX_BARS = 3
"""With this many epochs or fewer, intervals are bars and not bands."""
_LOG_SCALE_RATIO = 12
"""The scale is logarithmic if the largest positive value is over this times the smallest."""


def needs_log_scale(values: Sequence[float]) -> bool:
    positive = [value for value in values if value > 0]
    return bool(positive) and min(values) >= 0 and max(positive) > _LOG_SCALE_RATIO * min(positive)


def size(width: int) -> Vega:
    return {"width": width, "height": max(190, min(280, round(width * 0.5)))}


def integer_axis(field: str, title: str, first: int, last: int, pixels: int) -> Vega:
    """An x channel whose ticks never fall between two epochs or layers."""
    ticks = max(2, min(last - first + 1, pixels // 50))
    margin = 0.4 if last - first < MAX_BARS else 0
    scale = {"domain": [first - margin, last + margin], "nice": False, "padding": 8}
    axis = {"format": "d", "tickCount": ticks, "tickMinStep": 1, "grid": False}
    return number(field, title, scale=scale, axis=axis)


def value_axis(title: str, rows: list[Vega], log: bool, bars: bool = False) -> Vega:
    """A y channel. Bands of two or three seeds can be very wide, so they may run off the panel."""
    values = [row["value"] for row in rows if row["value"] is not None]
    minimum, maximum = min(values), max(values)
    axis: Vega = {"format": ".6~g", "tickCount": 5, "labelFlush": True}
    if log:
        axis |= {"values": log_ticks(minimum / 1.3, maximum * 1.3), "tickCount": 100}
        scale: Vega = {"type": "log", "domain": [minimum / 1.3, maximum * 1.3], "nice": False}
    else:
        ends = [row[end] for row in rows for end in ("low", "high") if row.get(end) is not None]
        padding = (maximum - minimum) / 2 or abs(maximum) / 10 or 1
        overshoot = math.inf if bars else padding
        low = max(min([minimum, *ends]), minimum - overshoot)
        high = min(max([maximum, *ends]), maximum + overshoot)
        domain = [low, high] if low < high else [low - padding, high + padding]
        scale = {"domain": domain, "zero": False, "nice": True}
    return number("value", title, scale=scale, axis=axis)


def log_ticks(minimum: float, maximum: float) -> list[float]:
    """Up to about seven round values. Vega's own are uneven, and crowd the grid."""
    powers = range(math.floor(math.log10(minimum)), math.ceil(math.log10(maximum)) + 1)
    leads = (1, 2, 5) if maximum < 200 * minimum else (1,)
    step = len(powers) // 8 + 1
    ticks = (float(f"{lead}e{power}") for power in powers if power % step == 0 for lead in leads)
    return [tick for tick in ticks if minimum <= tick <= maximum]


def for_log_scale(rows: list[Vega]) -> list[Vega]:
    """Values of zero or less become null, which leaves a gap in the line."""
    return [
        row | {end: None for end in ("value", "low", "high") if (row.get(end) or 0) <= 0}
        for row in rows
    ]


def line_layers(x: Vega, y: Vega, colour: Vega, hover: list[Vega], **channels: Vega) -> list[Vega]:
    first, last = x["scale"]["domain"]
    common = {"x": x, "y": y, "color": colour}
    # The transparent stroke makes the dot easier to hover over.
    dot = {"type": "circle", "size": 30 if last - first <= 15 else 9, "opacity": 1}
    dot |= {"stroke": "white", "strokeOpacity": 0, "strokeWidth": 10}
    return [
        {"mark": {"type": "line", "strokeWidth": 1.8}, "encoding": common | channels},
        {"mark": dot, "encoding": common | {"tooltip": hover}},
    ]


def by_depth(
    chart: Chart, rows: list[Vega], y: Vega, field: str, labels: list[str], layers: list[str]
) -> Vega:
    """A line for each of `labels`, which the rows' `field` indexes. Their `depth` counts from 1."""
    _, width = chart.grid(1, min_width=100)
    x = integer_axis("depth", "Weight layer, from the input", 1, len(layers), width)
    colours = chart.colours(field, labels, (row[field] for row in rows))
    hover = tooltip(**{f"{field}_name": field.capitalize()}, depth_name="Layer", value=y["title"])
    return {
        "data": {"values": rows},
        "transform": [chart.lookup(field, labels), chart.lookup("depth", ["", *layers])],
        "layer": line_layers(x, y, colours, hover),
        "width": width,
        "height": 220,
    }


def interval_layer(x: Vega, y: Vega, colour: Vega, bars: bool) -> Vega:
    mark = {"type": "rule", "strokeWidth": 1.5} if bars else {"type": "area", "opacity": 0.15}
    return {
        "mark": mark | {"clip": True},
        "encoding": {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "color": colour},
    }
