"""Arms' labels, and the choice of a baseline among them."""

from collections import Counter
from collections.abc import Mapping, Sequence

from initlab_shared.errors import Invalid, unknown
from initlab_shared.specs.initializers import InitializerOptions
from initlab_shared.specs.networks import NetworkOptions
from initlab_shared.specs.plugins import Plugin

USUAL_BASELINE = "he_normal"


def arm_label(
    initializer: InitializerOptions,
    networks: Sequence[NetworkOptions],
    plugin: Plugin | None = None,
) -> str:
    """The name, with the options that differ from their defaults on these networks."""
    shortest = initializer if plugin and plugin.plain else initializer.abbreviated(networks)
    if plugin is None:
        return shortest.label_with({})
    own = plugin.completed(shortest.model_extra or {})
    defaults = plugin.completed({}) | {"layers": None, "bias": None}
    return shortest.model_copy(
        update={name: own[name] for name in shortest.model_extra or ()}
    ).label_with(defaults)


def with_code(label: str, code: str | None) -> str:
    """The label of one of several versions, such as `idea.py::mine@3fa94c1e`."""
    return f"{label[:190]}@{code[:8]}" if code else label


def told_apart(labelled: Sequence[tuple[str, str | None]]) -> list[str]:
    """Given labels and their code's digests: the labels, with the digest where it varies."""
    versions = Counter(label for label, _ in set(labelled))
    return [with_code(label, code) if versions[label] > 1 else label for label, code in labelled]


def choose_baseline(asked: str | None, names: Mapping[str, str]) -> str:
    """`names` gives each label's initializer. Raises `Invalid` for a label that is not there.

    By default it is the plain He normal arm, else any He normal arm, else the first arm.
    """
    if asked is None:
        return min(names, key=lambda arm: (arm != USUAL_BASELINE, names[arm] != USUAL_BASELINE))
    if asked not in names:
        raise Invalid(unknown("arm", asked, names), field="baseline")
    return asked
