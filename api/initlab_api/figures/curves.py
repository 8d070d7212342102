"""Scores by epoch: each arm's mean with its band, or one job's own."""

from initlab_api.figures import lines
from initlab_api.figures.chart import Chart, side_by_side, tooltip
from initlab_api.figures.intervals import MOST_GROUPS
from initlab_api.figures.numbers import rounded
from initlab_api.figures.study import Study
from initlab_api.figures.style import Spec, colour, name_of, unit_of
from initlab_shared.comparison.replies import GroupCurves
from initlab_shared.store import measurements

_BANDS = "Bands are 95% intervals over seeds."
_SPLITS = {"test": [1, 0], "train": [6, 4], "validation": [2, 2]}


def curves(study: Study) -> Spec:
    return _mean_curves(study, study.options.metric, differences=False)


def training_loss(study: Study) -> Spec:
    return _mean_curves(study, "train_loss", differences=False)


def difference_curves(study: Study) -> Spec:
    return _mean_curves(study, study.options.metric, differences=True)


def _mean_curves(study: Study, score: str, differences: bool) -> Spec:
    chart, found, unit = Chart(study.options), study.curves(), unit_of(score)
    name, groups = name_of(score), chart.some(found.groups, MOST_GROUPS, "groups")
    title, axis = f"{name} by epoch", f"{name} ({unit.of_value})"
    caption = f"The mean of each arm. {_BANDS}"
    if differences:
        title, axis = "Difference by epoch", f"Difference ({unit.of_difference})"
        caption = f"{name} of each arm less {found.baseline}, seed by seed. {_BANDS}"
    if any(any(arm.diverged) for group in groups for arm in study.shown(group.arms)):
        fate = "counts as chance" if score.endswith("accuracy") else "ends its arm's line"
        chart.remarks.append(f"A diverged run {fate}.")
    data = [(group, _rows(study, group, score, differences)) for group in groups]
    data = [(group, rows) for group, rows in data if any(r["value"] is not None for r in rows)]
    if not data:
        return chart.finish(title, caption, None)
    columns, width = chart.grid(len(data), least=250)
    tint = chart.colours("arm", study.labels, (row["arm"] for _, rows in data for row in rows))
    names = {"transform": [chart.lookup("arm", study.labels)]}
    may_be_log = score.endswith("loss") and not differences
    panels = [
        (group.label, _panel(chart, rows, tint, axis, width, may_be_log, differences) | names)
        for group, rows in data
    ]
    return chart.finish(title, caption, chart.headed(panels, columns))


def _rows(study: Study, group: GroupCurves, score: str, differences: bool) -> list[Spec]:
    first, factor = study.options.first_epoch, unit_of(score).factor
    if first is None:
        # At epoch 0 all arms are at chance, which would flatten what follows.
        first = int(max(len(arm.epochs) for arm in group.arms) > 3)
    rows = []
    for arm in study.shown(group.arms):
        if band := ((arm.differences or {}) if differences else arm.scores).get(score):
            for epoch in arm.epochs[first:]:
                ends = {"value": band.mean, "low": band.low, "high": band.high}
                row = {name: rounded(series[epoch], factor) for name, series in ends.items()}
                position = study.labels.index(arm.label)
                rows.append({"arm": position, "epoch": epoch, "n": arm.n[epoch], **row})
    return rows


def _panel(
    chart: Chart, rows: list[Spec], tint: Spec, axis: str, width: int, may_be_log: bool, zero: bool
) -> Spec:
    drawn = [row for row in rows if row["value"] is not None]
    log = may_be_log and lines.spans_decades([row["value"] for row in drawn])
    rows = lines.for_log_scale(rows) if log else rows
    epochs = [row["epoch"] for row in drawn]
    x = lines.whole_numbers("epoch", "Epoch", min(epochs), max(epochs), width)
    y = lines.value_axis(axis, [*rows, {"value": 0}] if zero else rows, log)
    hover = tooltip(
        arm_name="Arm", epoch="Epoch", value=axis, low="Interval from", high="Interval to", n="Runs"
    )
    layers = [lines.band_layer(x, y, tint), *lines.line_layers(x, y, tint, hover)]
    if zero:
        rule = {"type": "rule", "color": chart.theme.muted, "strokeDash": [4, 3]}
        layers.insert(0, {"data": {"values": [{"value": 0}]}, "mark": rule, "encoding": {"y": y}})
    return {"data": {"values": rows}, "layer": layers, "width": width, "height": _height(width)}


def _height(width: int) -> int:
    return max(190, min(300, round(width * 0.56)))


def job_curves(study: Study) -> Spec:
    chart, (group,) = Chart(study.options), study.selection.groups
    (arm,) = group.arms
    (epochs,) = measurements.epochs(study.db, [arm.runs[0].job_id]).values()
    tint = {"value": colour(study.labels.index(arm.label))}
    splits = [split for split in _SPLITS if any(e[f"{split}_accuracy"] is not None for e in epochs)]
    dashes = {
        "field": "split_name",
        "scale": {"domain": splits, "range": [_SPLITS[split] for split in splits]},
        "legend": {"title": None, "symbolStrokeColor": tint["value"], "symbolSize": 500},
    }
    columns, width = chart.grid(2, least=250)
    x = lines.whole_numbers("epoch", "Epoch", 0, group.recipe["epochs"], width)
    panels = []
    for kind in ("accuracy", "loss"):
        unit = unit_of(f"test_{kind}")
        rows = [
            {"split_name": split, "epoch": epoch["epoch"], "value": rounded(value, unit.factor)}
            for split in splits
            for epoch in epochs
            if (value := epoch[f"{split}_{kind}"]) is not None
        ]
        if rows:
            log = kind == "loss" and lines.spans_decades([row["value"] for row in rows])
            rows = lines.for_log_scale(rows) if log else rows
            y = lines.value_axis(f"{kind.capitalize()} ({unit.of_value})", rows, log)
            hover = tooltip(split_name="Images", epoch="Epoch", value=y["title"])
            layers = lines.line_layers(x, y, tint, hover, strokeDash=dashes)
            size = {"width": width, "height": _height(width)}
            panels.append({"data": {"values": rows}, "layer": layers, **size})
    caption = "Training figures are means over the epoch's own batches. Epoch 0 is before training."
    body = side_by_side(panels, columns) if panels else None
    return chart.finish("Accuracy and loss by epoch", caption, body)
