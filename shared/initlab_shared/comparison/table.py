"""The comparison as a table of finished cells, for the command, the page and papers alike."""

from initlab_shared.comparison.formatting import UNITS, Unit, fixed, interval, significant
from initlab_shared.schemas.comparisons import ArmResult, GroupResult, Verdicts
from initlab_shared.schemas.figures import Column, ColumnKind, Table

_KINDS: dict[str, ColumnKind] = {"Group": "group", "Arm": "arm", "Verdict": "verdict"}


def comparison_table(found: Verdicts) -> Table:
    """A column that is empty in every row is left out."""
    rows = [_row(found, group, arm) for group in found.groups for arm in group.arms]
    titles = [title for title in (rows[0] if rows else ()) if any(row[title] for row in rows)]
    return Table(
        caption=_caption(found) if rows else "No job matches.",
        columns=[Column(title=title, kind=_KINDS.get(title, "number")) for title in titles],
        rows=[[row[title] for title in titles] for row in rows],
    )


def _caption(found: Verdicts) -> str:
    where = f" for {found.groups[0].label}" if len(found.groups) == 1 else ""
    return (
        f"{found.description[0].upper()}{found.description[1:]}{where}, against {found.baseline}. "
        f"Holm's correction of p covers {found.contrasts} contrast{'s' * (found.contrasts != 1)}; "
        "the intervals are not corrected."
    )


def _row(found: Verdicts, group: GroupResult, arm: ArmResult) -> dict[str, str]:
    unit, planned = UNITS[found.unit], len(arm.values)
    several_rates = isinstance(group.recipe["learning_rate"], list)
    mean = fixed(arm.mean, unit.decimals, unit.factor)
    if arm.survivors_mean is not None and (arm.diverged or arm.mean is None):
        mean += f" (survivors {fixed(arm.survivors_mean, unit.decimals, unit.factor)})"
    return {
        "Group": group.label if len(found.groups) > 1 else "",
        "Arm": arm.label,
        "Rate": f"{arm.learning_rate:g}" if several_rates else "",
        "Runs": str(arm.n) if arm.n == planned else f"{arm.n} of {planned}",
        "Diverged": str(arm.diverged or ""),
        f"Mean ({unit.of_value})": mean,
        "Std": fixed(arm.std, unit.decimals, unit.factor),
        "Training loss": fixed(arm.train_loss, 3),
        **_contrast(arm, unit, found.baseline),
    }


def _contrast(arm: ArmResult, unit: Unit, baseline: str | None) -> dict[str, str]:
    titles = (f"Difference ({unit.of_difference})", "95% interval", "Wins", "Adjusted p", "Verdict")
    cells = ["", "", "", "", "baseline" if arm.label == baseline else ""]
    if contrast := arm.vs_baseline:
        cells = [
            fixed(contrast.difference, unit.decimals, unit.factor, "+"),
            interval(contrast.ci, unit.decimals, unit.factor, "+"),
            f"{contrast.wins} of {contrast.pairs}",
            significant(contrast.p_adjusted, 2),
            contrast.verdict,
        ]
    return dict(zip(titles, cells, strict=True))
