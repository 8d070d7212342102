"""Distributions of weights: each initializer's own, and a job's as it trains."""

from initlab_api.figures.chart import Chart, chosen, number, tooltip
from initlab_api.figures.study import Study
from initlab_api.figures.style import Vega, colour
from initlab_shared.comparison.formatting import rounded
from initlab_shared.store.search import measurements
from initlab_shared.store.search.listing import View

MAX_LAYERS = 60
WEIGHT_AXIS = number(
    "x", "Weight", axis={"tickCount": 3, "format": ".2~g", "grid": False}, scale={"nice": False}
)
DENSITY_AXIS = number(
    "density", "Density", axis={"tickCount": 3, "format": ".6~g", "labelFlush": True}
)


def initial(study: Study) -> Vega:
    chart, (label, group) = Chart(study.options), study.first_group()
    names: list[str] = []
    rows, layers = [], set()
    for arm in group.arms:
        run = next((run for run in arm.runs if run.has_epochs), None)
        if run and (found := _layers(study, run.job_id, 0)):
            layer = max(found, key=lambda each: (each["kind"] == "conv", each["count"]))
            shared = {"panel": len(names), "colour": colour(study.labels.index(arm.label))}
            rows += [shared | point for point in _density(layer)]
            names.append(arm.label)
            layers.add(layer["layer"])
    encoding = {
        "x": WEIGHT_AXIS | {"field": "from"},
        "x2": {"field": "to"},
        "y": DENSITY_AXIS,
        "y2": {"datum": 0},
        "color": {"field": "colour", "type": "nominal", "scale": None},
        "tooltip": tooltip(x="Weight", density="Density"),
    }
    panel = {"mark": "rect", "encoding": encoding}
    body = chart.small_multiples(names, rows, panel) if rows else None
    caption = (
        f"The weights of {', '.join(sorted(layers))} in {label} before training, from each arm's "
        "first seed. Each panel has its own axes."
    )
    return chart.finish("Initial weights", caption, body)


def histograms(study: Study) -> Vega:
    chart, run = Chart(study.options), study.selection.groups[0].arms[0].runs[0]
    stored = range(0 if run.epoch is None else run.epoch + 1)
    epochs = chart.sample(stored, 16 if study.options.layer else 5, "epochs")
    found = [layer for epoch in epochs for layer in _layers(study, run.job_id, epoch)]
    names = chart.sample(list(dict.fromkeys(each["layer"] for each in found)), MAX_LAYERS, "layers")
    rows = [
        {"panel": names.index(layer["layer"]), "epoch": layer["epoch"]}
        | {"x": point["x"], "density": point["density"]}
        for layer in found
        if layer["layer"] in names
        for point in _density(layer)
    ]
    scale = {"scheme": {"name": "viridis", "extent": [0.25, 0.9]}}
    shown_epochs = sorted({layer["epoch"] for layer in found})
    legend: Vega = {
        "type": "symbol",
        "values": shown_epochs,
        "format": "d",
        "direction": "horizontal",
    }
    legend |= {"columns": chart.options.width // 60, "symbolStrokeWidth": 3}
    encoding = {
        "x": WEIGHT_AXIS,
        "y": DENSITY_AXIS,
        "color": number("epoch", "Epoch", scale=scale, legend=legend),
        "detail": {"field": "epoch"},
        "tooltip": tooltip(epoch="Epoch"),
    }
    panel = {"mark": {"type": "line", "strokeWidth": 1.3}, "encoding": encoding}
    body = chart.small_multiples(names, rows, panel) if rows else None
    return chart.finish("Weights through the epochs", "The histogram of each weight layer.", body)


def _layers(study: Study, job_id: int, epoch: int) -> list[View]:
    """The layers asked for, or else all but the norm layers."""
    found = measurements.layers(
        study.db, job_id, range(epoch, epoch + 1), ("min", "max", "histogram")
    )
    asked = study.options.layer
    found = [found[index] for index in chosen([each["layer"] for each in found], asked, "layer")]
    finite = [each for each in found if each["histogram"] and each["max"] is not None]
    return [each for each in finite if asked or each["kind"] != "norm"]


def _density(layer: View) -> list[Vega]:
    """An all-zero layer has no range of its own, and shows as a spike between −1 and 1."""
    counts = layer["histogram"]
    peak = max(-layer["min"], layer["max"]) or 1
    width, total = 2 * peak / len(counts), sum(counts)
    return [
        {
            "from": rounded(index * width - peak),
            "x": rounded((index + 0.5) * width - peak),
            "to": rounded((index + 1) * width - peak),
            "density": rounded(count / (total * width)),
        }
        for index, count in enumerate(counts)
    ]
