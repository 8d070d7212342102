"""Reading a spec that this release, or an earlier one, has stored."""

from collections.abc import Mapping
from typing import Any, TypeVar

from initlab_shared.specs.base import Spec

S = TypeVar("S", bound=Spec)


def read_spec(model: type[S], stored: Mapping[str, Any]) -> S:
    """A stored job, analysis or grid as today's model. Every stored spec is read through here.

    An option that was added since takes its default, which must therefore mean what the spec did
    without it. Limits and the compatibility of a spec's parts are checked only at submission.
    """
    return model.model_validate(stored)
