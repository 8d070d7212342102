"""Layer statistics through the network, arm beside arm."""

from initlab_api.figures import lines
from initlab_api.figures.chart import Chart, number, tooltip
from initlab_api.figures.study import Study
from initlab_api.figures.style import CHARACTER_WIDTH, Spec, name_of
from initlab_shared.comparison.formatting import rounded
from initlab_shared.schemas.comparisons import GroupLayers

_MAX_EPOCHS = 41
_MAX_CELLS = 30_000


def signal(study: Study) -> Spec:
    return _by_depth(study, "signal_std", "Signal by depth")


def gradient(study: Study) -> Spec:
    return _by_depth(study, "gradient_norm", "Gradient by depth")


def _by_depth(study: Study, statistic: str, title: str) -> Spec:
    chart, epoch = Chart(study.options), study.options.layer_epoch
    group = study.layers(statistic, [epoch])
    names, rows = _rows(study, group, statistic)
    when = f"after epoch {epoch}" if epoch else "before training"
    caption = f"{name_of(statistic)} at each weight layer of {group.label}, {when}."
    if not rows:
        return chart.finish(title, caption, None)
    values = [row["value"] for row in rows]
    if log := lines.spans_decades(values):
        rows = lines.for_log_scale(rows)
        chart.remarks += ["The logarithmic axis leaves out zeros."] * (0 in values)
    _, width = chart.grid(1, least=100)
    x = lines.whole_numbers("depth", "Weight layer, from the input", 1, len(names), width)
    y = lines.value_axis(name_of(statistic), rows, log)
    tint = chart.colours("arm", study.labels, (row["arm"] for row in rows))
    hover = tooltip(arm_name="Arm", depth_name="Layer", value=name_of(statistic))
    body = {
        "data": {"values": rows},
        "transform": [chart.lookup("arm", study.labels), chart.lookup("depth", ["", *names])],
        "layer": lines.line_layers(x, y, tint, hover),
        "width": width,
        "height": 220,
    }
    return chart.finish(title, caption, body)


def heatmap(study: Study) -> Spec:
    chart, statistic = Chart(study.options), study.options.statistic
    planned = range(study.first_group()[1].spec.recipe.epochs + 1)
    epochs = chart.some(planned, _MAX_EPOCHS, "epochs")
    group = study.layers(statistic, epochs)
    names, rows = _rows(study, group, statistic)
    title = f"{name_of(statistic)} by layer and epoch"
    caption = f"The weight layers of {group.label}, with the input at the top."
    if not rows:
        return chart.finish(title, caption, None)
    arms = sorted({row["arm"] for row in rows})
    most = max(2, _MAX_CELLS // (len(arms) * len(epochs)))
    depths = chart.some(range(1, len(names) + 1), most, "layers")
    kept = set(depths)
    rows = [row for row in rows if row["depth"] in kept]
    if len(rows) < len(arms) * len(epochs) * len(depths):
        chart.remarks.append("A blank cell has no figure, as after a run has diverged.")
    margin = min(130, round(max(map(len, names)) * CHARACTER_WIDTH)) + 10
    columns, width = chart.grid(len(arms), least=130, axis=0, margin=margin)
    height = min(420, max(110, 13 * len(depths)))
    labels = f"{chart.words(study.labels, width * 0.92)}[datum.value]"
    body = {
        "data": {"values": rows},
        "transform": [chart.lookup("arm", study.labels), chart.lookup("depth", ["", *names])],
        "facet": {"field": "arm", "header": {"title": None, "labelExpr": labels}},
        "columns": columns,
        "resolve": {"axis": {"x": "independent"}},
        "spec": {
            "mark": "rect",
            "encoding": {
                "x": _cells("epoch", "Epoch", epochs, width // 32),
                "y": _cells("depth", None, depths, height // 13, chart.words(["", *names])),
                "color": _shade(chart, statistic, [row["value"] for row in rows]),
                "tooltip": tooltip(
                    arm_name="Arm", depth_name="Layer", epoch="Epoch", value=name_of(statistic)
                ),
            },
            "width": width,
            "height": height,
        },
    }
    return chart.finish(title, caption, body)


def _cells(field: str, title: str | None, domain: list[int], labels: int, words: str = "") -> Spec:
    step = next(n for n in (1, 2, 5, 10, 20, 50, 100, len(domain)) if len(domain) <= n * labels)
    axis = {"values": domain[::step], "labelAngle": 0, "domain": False, "ticks": False}
    axis |= {"labelExpr": f"{words}[datum.value]", "labelLimit": 130} if words else {}
    scale = {"domain": domain}
    return {"field": field, "type": "ordinal", "title": title, "scale": scale, "axis": axis}


def _shade(chart: Chart, statistic: str, values: list[float]) -> Spec:
    legend = {"format": ".4~g", "gradientLength": min(280, chart.look.width - 150)}
    legend |= {"gradientThickness": 10, "titleLimit": 0, "labelFontSize": 11, "tickCount": 4}
    scale: Spec = {"scheme": "viridis"}
    shade = number("value", name_of(statistic), scale=scale, legend=legend)
    if lines.spans_decades(values):
        ends = [min(value for value in values if value > 0), max(values)]
        scale |= {"type": "log", "domain": ends}
        legend["values"] = lines.log_ticks(*ends)
        shade["condition"] = {"test": "datum.value === 0", "value": chart.theme.rule}
        chart.remarks += ["Grey is exactly zero."] * (0 in values)
    return shade


def _rows(study: Study, group: GroupLayers, statistic: str) -> tuple[list[str], list[Spec]]:
    """The names of the conv and linear layers, and a row for each figure of theirs."""
    places = [place for place, kind in enumerate(group.kinds) if kind != "norm"]
    rows = [
        {"arm": study.labels.index(arm.label), "epoch": epoch, "depth": depth, "value": value}
        for arm in group.arms
        for epoch, means in zip(arm.epochs, arm.statistics[statistic], strict=True)
        for depth, place in enumerate(places, 1)
        if (value := rounded(means[place])) is not None
    ]
    return [group.layers[place] for place in places], rows
