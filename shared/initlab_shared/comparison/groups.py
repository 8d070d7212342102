"""What is said of a group: its label, and how its runs differ in ways that no spec shows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from initlab_shared.comparison.runs import Group, Run
from initlab_shared.schemas.comparisons import GroupHeading
from initlab_shared.specs.labels import network_label
from initlab_shared.specs.options import assignments
from initlab_shared.store.jobs.identity import without_preset


def headings(groups: Sequence[Group]) -> list[GroupHeading]:
    """Each is labelled by its network, and by the values that vary among that network's groups."""
    networks = [network_label(group.network) for group in groups]
    settings = [_settings(group) for group in groups]
    seen: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    for network, values in zip(networks, settings, strict=True):
        for name, value in values.items():
            seen[network, name].add(repr(value))
    found = []
    for group, network, values in zip(groups, networks, settings, strict=True):
        varied = {name: values[name] for name in sorted(values) if len(seen[network, name]) > 1}
        label = ", ".join([network, *assignments(varied)])
        found.append(
            GroupHeading(
                label=label, network=group.network, recipe=group.recipe, dataset=group.dataset
            )
        )
    return found


def mixtures(runs: Iterable[Run]) -> list[str]:
    """A note for each circumstance in which runs with a result differ."""
    seen: defaultdict[str, Counter[Any]] = defaultdict(Counter)
    for run in runs:
        for name, value in run.circumstances.items():
            if run.has_result and value is not None:
                seen[name][value] += 1
    return [
        f"The runs mix {name}: {', '.join(f'{value} ({n})' for value, n in counts.items())}."
        for name, counts in seen.items()
        if len(counts) > 1
    ]


def _settings(group: Group) -> dict[str, Any]:
    dataset = {"dataset" if name == "name" else name: each for name, each in group.dataset.items()}
    return without_preset(group.recipe) | dataset
