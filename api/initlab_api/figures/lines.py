"""A panel of lines over epochs or layers, with bands where the rows have them."""

import math
from collections.abc import Sequence

from initlab_api.figures.chart import number
from initlab_api.figures.style import Spec

FEW = 3
"""Up to so many epochs make no curve, and get bars in place of bands."""
_DECADES_APART = 12
"""Positive values further apart than this get a logarithmic scale."""


def spans_decades(values: Sequence[float]) -> bool:
    positive = [value for value in values if value > 0]
    return bool(positive) and min(values) >= 0 and max(positive) > _DECADES_APART * min(positive)


def size(width: int) -> Spec:
    return {"width": width, "height": max(190, min(280, round(width * 0.5)))}


def whole_numbers(field: str, title: str, first: int, last: int, pixels: int) -> Spec:
    """An x channel whose ticks never fall between two epochs or layers."""
    ticks = max(2, min(last - first + 1, pixels // 50))
    margin = 0.4 if last - first < FEW else 0
    scale = {"domain": [first - margin, last + margin], "nice": False, "padding": 8}
    axis = {"format": "d", "tickCount": ticks, "tickMinStep": 1, "grid": False}
    return number(field, title, scale=scale, axis=axis)


def value_axis(title: str, rows: list[Spec], log: bool, bars: bool = False) -> Spec:
    """A y channel. Bands of two or three seeds can be vast, so they may run off the panel."""
    values = [row["value"] for row in rows if row["value"] is not None]
    least, most = min(values), max(values)
    axis: Spec = {"format": ".6~g", "tickCount": 5, "labelFlush": True}
    if log:
        axis |= {"values": log_ticks(least / 1.3, most * 1.3), "tickCount": 100}
        scale: Spec = {"type": "log", "domain": [least / 1.3, most * 1.3], "nice": False}
    else:
        ends = [row[end] for row in rows for end in ("low", "high") if row.get(end) is not None]
        slack = (most - least) / 2 or abs(most) / 10 or 1
        beyond = math.inf if bars else slack
        low = max(min([least, *ends]), least - beyond)
        high = min(max([most, *ends]), most + beyond)
        domain = [low, high] if low < high else [low - slack, high + slack]
        scale = {"domain": domain, "zero": False, "nice": True}
    return number("value", title, scale=scale, axis=axis)


def log_ticks(least: float, most: float) -> list[float]:
    """Up to about seven round values. Vega's own are uneven, and crowd the grid."""
    powers = range(math.floor(math.log10(least)), math.ceil(math.log10(most)) + 1)
    leads = (1, 2, 5) if most < 200 * least else (1,)
    step = len(powers) // 8 + 1
    ticks = (float(f"{lead}e{power}") for power in powers if power % step == 0 for lead in leads)
    return [tick for tick in ticks if least <= tick <= most]


def for_log_scale(rows: list[Spec]) -> list[Spec]:
    """Without what a logarithmic axis cannot place: a line then has a gap."""
    return [
        row | {end: None for end in ("value", "low", "high") if (row.get(end) or 0) <= 0}
        for row in rows
    ]


def line_layers(x: Spec, y: Spec, colour: Spec, hover: list[Spec], **channels: Spec) -> list[Spec]:
    first, last = x["scale"]["domain"]
    common = {"x": x, "y": y, "color": colour}
    # The unseen stroke widens the target for the pointer.
    dot = {"type": "circle", "size": 30 if last - first <= 15 else 9, "opacity": 1}
    dot |= {"stroke": "white", "strokeOpacity": 0, "strokeWidth": 10}
    return [
        {"mark": {"type": "line", "strokeWidth": 1.8}, "encoding": common | channels},
        {"mark": dot, "encoding": common | {"tooltip": hover}},
    ]


def interval_layer(x: Spec, y: Spec, colour: Spec, bars: bool) -> Spec:
    mark = {"type": "rule", "strokeWidth": 1.5} if bars else {"type": "area", "opacity": 0.15}
    return {
        "mark": mark | {"clip": True},
        "encoding": {"x": x, "y": y | {"field": "low"}, "y2": {"field": "high"}, "color": colour},
    }
