"""The tables."""

from collections.abc import Iterable

from initlab_api.figures.study import Study
from initlab_api.figures.style import UNITS, Unit, name_of, unit_of
from initlab_api.figures.trained import Trained
from initlab_shared.comparison.formatting import MISSING, fixed, interval, significant
from initlab_shared.schemas.comparisons import ArmResult
from initlab_shared.schemas.figures import Column, ColumnKind, Table
from initlab_shared.schemas.results import SCORES
from initlab_shared.store.search import measurements

_KINDS: dict[str, ColumnKind] = {
    "Group": "group",
    "Arm": "arm",
    "Verdict": "verdict",
    **dict.fromkeys(("Layer", "Kind", "Tail"), "text"),
}


def comparison(study: Study) -> Table:
    found = study.comparison()
    unit, several = UNITS[found.unit], len(found.groups) > 1
    titles = [
        *["Group"] * several,
        *("Arm", "Runs", "Diverged", f"Mean ({unit.of_value})", "Std", "Training loss"),
        *(f"Difference ({unit.of_difference})", "95% interval", "Wins", "Adjusted p", "Verdict"),
    ]
    rows = [
        [*[group.label] * several, *_result(arm, unit), *_contrast(arm, unit, found.baseline)]
        for group in found.groups
        for arm in study.shown(group.arms)
    ]
    where = "" if several else f" for {found.groups[0].label}"
    caption = (
        f"{found.description[0].upper()}{found.description[1:]}{where}, against {found.baseline}. "
        f"Holm's correction of p covers {found.contrasts} contrast{'s' * (found.contrasts != 1)}; "
        "the intervals are not corrected."
    )
    return _table(" ".join([caption, *found.notes]), titles, rows)


def _result(arm: ArmResult, unit: Unit) -> list[str]:
    mean = fixed(arm.mean, unit.decimals, unit.factor)
    if arm.survivors_mean is not None and (arm.diverged or arm.mean is None):
        mean += f" (survivors {fixed(arm.survivors_mean, unit.decimals, unit.factor)})"
    std = fixed(arm.std, unit.decimals, unit.factor)
    return [arm.label, str(arm.n), str(arm.diverged), mean, std, fixed(arm.train_loss, 3)]


def _contrast(arm: ArmResult, unit: Unit, baseline: str | None) -> list[str]:
    if (contrast := arm.vs_baseline) is None:
        return ["", "", "", "", "baseline" if arm.label == baseline else ""]
    return [
        fixed(contrast.difference, unit.decimals, unit.factor, "+"),
        interval(contrast.ci, unit.decimals, unit.factor, "+"),
        f"{contrast.wins} of {contrast.pairs}",
        significant(contrast.p_adjusted, 2),
        contrast.verdict,
    ]


def weights(study: Study) -> Table:
    label, group = study.first_group()
    run = next((run for arm in group.arms for run in arm.runs if run.has_epochs), None)
    found = measurements.layers(study.db, run.job_id, range(1), ()) if run else []
    layers = [layer for layer in found if layer["kind"] != "norm"]
    rows = [
        [each["layer"], each["kind"], *(f"{each[n]:,}" for n in ("fan_in", "fan_out", "count"))]
        for each in layers
    ]
    total = sum(layer["count"] for layer in layers)
    caption = f"The conv and linear layers of {label}: {total:,} weights, without biases."
    return _table(caption, ["Layer", "Kind", "Fan-in", "Fan-out", "Weights"], rows)


def epochs(study: Study) -> Table:
    job_id = study.selection.groups[0].arms[0].runs[0].job_id
    stored = measurements.epochs(study.db, [job_id])[job_id]
    units = {name: unit_of(name) for name in SCORES if any(e[name] is not None for e in stored)}
    titles = [f"{name_of(name)} ({unit.of_value})" for name, unit in units.items()]
    rows = [
        [
            str(epoch["epoch"]),
            *(fixed(epoch[name], unit.decimals, unit.factor) for name, unit in units.items()),
            significant(epoch["learning_rate"]),
            fixed(epoch["seconds"], 1),
        ]
        for epoch in stored
    ]
    return _table(f"The epochs of job {job_id}.", ["Epoch", *titles, "Rate", "Seconds"], rows)


def fits(trained: Trained) -> Table:
    titles = ["Layer", "Weights", "Std", "Excess kurtosis", "R²", "Slope"]
    titles += ["Gaussian R²", "Laplace R²", "Tail exponent", "Tail"]
    rows = [
        [
            each.layer,
            f"{each.count:,}",
            significant(each.std),
            fixed(each.excess_kurtosis, 2),
            fixed(each.loglog_r2, 3),
            fixed(each.loglog_slope, 2),
            fixed(each.gaussian_r2, 3),
            fixed(each.laplace_r2, 3),
            fixed(each.tail_alpha, 2),
            (each.tail_verdict or MISSING).replace("_", " "),
        ]
        for each in trained.layers
    ]
    caption = (
        "R² and slope are those of a straight line through the histogram of |w| on log-log axes. "
        "The tail's exponent is by maximum likelihood, and its verdict by likelihood ratios."
    )
    return _table(caption, titles, rows)


def _table(caption: str, titles: Iterable[str], rows: list[list[str]]) -> Table:
    columns = [Column(title=title, kind=_KINDS.get(title, "number")) for title in titles]
    return Table(caption=caption, columns=columns, rows=rows)
