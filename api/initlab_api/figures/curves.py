"""Scores by epoch: each arm's mean with its interval."""

from initlab_api.figures import lines
from initlab_api.figures.chart import Chart, tooltip
from initlab_api.figures.intervals import MAX_GROUPS
from initlab_api.figures.study import Study
from initlab_api.figures.style import Vega, name_of
from initlab_shared.comparison.formatting import rounded, unit_of
from initlab_shared.schemas.comparisons import GroupCurves


def curves(study: Study) -> Vega:
    return _mean_curves(study, study.metric, differences=False)


def training_loss(study: Study) -> Vega:
    return _mean_curves(study, "train_loss", differences=False)


def difference_curves(study: Study) -> Vega:
    return _mean_curves(study, study.metric, differences=True)


def _mean_curves(study: Study, score: str, differences: bool) -> Vega:
    chart, found, unit = Chart(study.options), study.curves(), unit_of(score)
    name, groups = name_of(score), chart.sample(found.groups, MAX_GROUPS, "groups")
    title, axis = f"{name} by epoch", f"{name} ({unit.of_value})"
    caption = "The mean of each arm over its seeds, with its 95% interval."
    if differences:
        title, axis = "Difference by epoch", f"Difference ({unit.of_difference})"
        caption = f"{name} of each arm minus {found.baseline}, seed by seed, with its 95% interval."
    if any(any(arm.diverged) for group in groups for arm in study.shown(group.arms)):
        effect = "counts as chance" if score.endswith("accuracy") else "ends its arm's line"
        chart.remarks.append(f"A diverged run {effect}.")
    data = [(group, _rows(study, group, score, differences)) for group in groups]
    data = [(group, rows) for group, rows in data if any(r["value"] is not None for r in rows)]
    if not data:
        return chart.finish(title, caption, None)
    columns, width = chart.grid(len(data), min_width=250)
    colours = chart.colours("arm", study.labels, (row["arm"] for _, rows in data for row in rows))
    names = {"transform": [chart.lookup("arm", study.labels)]}
    is_loss = score.endswith("loss")
    panels = [
        (group.label, _panel(chart, rows, colours, axis, width, is_loss, differences) | names)
        for group, rows in data
    ]
    return chart.finish(title, caption, chart.titled_panels(panels, columns))


def _rows(study: Study, group: GroupCurves, score: str, differences: bool) -> list[Vega]:
    first, factor = study.options.first_epoch, unit_of(score).factor
    if first is None:
        # At epoch 0 all arms are at chance, which would flatten what follows.
        first = int(max(len(arm.epochs) for arm in group.arms) > 1)
    rows = []
    for arm in study.shown(group.arms):
        if band := ((arm.differences or {}) if differences else arm.scores).get(score):
            for epoch in arm.epochs[first:]:
                ends = {"value": band.mean, "low": band.low, "high": band.high}
                row = {name: rounded(series[epoch], factor) for name, series in ends.items()}
                if not differences and row["low"] is not None:
                    row["low"] = max(row["low"], 0)
                position = study.labels.index(arm.label)
                rows.append({"arm": position, "epoch": epoch, "n": arm.n[epoch], **row})
    return rows


def _panel(
    chart: Chart, rows: list[Vega], colours: Vega, axis: str, width: int, is_loss: bool, zero: bool
) -> Vega:
    present = [row for row in rows if row["value"] is not None]
    log = is_loss and not zero and lines.needs_log_scale([row["value"] for row in present])
    rows = lines.for_log_scale(rows) if log else rows
    epochs = [row["epoch"] for row in present]
    x = lines.integer_axis("epoch", "Epoch", min(epochs), max(epochs), width)
    if bars := max(epochs) - min(epochs) < lines.MAX_BARS:
        x["field"] = "x"
        rows = _dodged(rows, spread=0.6 if min(epochs) == max(epochs) else 0.2)
    y = lines.value_axis(axis, [*rows, {"value": 0}] if zero else rows, log, bars)
    hover = tooltip(
        arm_name="Arm", epoch="Epoch", value=axis, low="Interval from", high="Interval to", n="Runs"
    )
    layers = lines.line_layers(x, y, colours, hover)
    if any(row["low"] is not None for row in rows):
        layers.insert(0, lines.interval_layer(x, y, colours, bars))
    if zero:
        rule = {"type": "rule", "color": chart.theme.muted, "strokeDash": [4, 3]}
        layers.insert(0, {"data": {"values": [{"value": 0}]}, "mark": rule, "encoding": {"y": y}})
    return {"data": {"values": rows}, "layer": layers, **lines.size(width)}


def _dodged(rows: list[Vega], spread: float) -> list[Vega]:
    """Shift each arm slightly along x, so that the bars do not overlap."""
    arms = sorted({row["arm"] for row in rows})
    step, middle = spread / len(arms), (len(arms) - 1) / 2
    return [row | {"x": row["epoch"] + (arms.index(row["arm"]) - middle) * step} for row in rows]
