"""Keeping apart the runs of different versions of a user's code."""

from collections.abc import Sequence
from dataclasses import replace

from initlab_shared.comparison.runs import Arm
from initlab_shared.specs.labels import told_apart
from initlab_shared.specs.options import code_digest


def by_version(arms: Sequence[Arm]) -> list[Arm]:
    """Arms that share a label but not their code get labels of their own."""
    labels = told_apart([(arm.label, code_digest(arm.spec.initializer)) for arm in arms])
    return [replace(arm, label=label) for arm, label in zip(arms, labels, strict=True)]


def on_first_code(arms: Sequence[Arm]) -> list[Arm]:
    """An experiment's arms. Runs of other code than a label's first result count as cancelled.

    Only an experiment of 0.1.0 has any: its unfinished jobs follow the installed plug-in.
    """
    first: dict[str, str | None] = {}
    for arm in arms:
        if any(run.has_result for run in arm.runs):
            first.setdefault(arm.label, code_digest(arm.spec.initializer))
    return [
        arm
        if first.get(arm.label, code := code_digest(arm.spec.initializer)) == code
        else replace(arm, runs=[replace(run, state="cancelled") for run in arm.runs])
        for arm in arms
    ]
