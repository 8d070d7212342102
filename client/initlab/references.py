"""Naming a job, an analysis or an experiment."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from initlab.errors import Invalid, NotFound

if TYPE_CHECKING:
    from initlab.connection import Connection

Kind = Literal["job", "analysis", "experiment"]

COLLECTIONS: dict[Kind, str] = {
    "job": "/v1/jobs",
    "analysis": "/v1/analyses",
    "experiment": "/v1/experiments",
}


@dataclass(frozen=True)
class Reference:
    kind: Kind
    id: int

    @property
    def path(self) -> str:
        return f"{COLLECTIONS[self.kind]}/{self.id}"

    @property
    def short(self) -> str:
        return f"e{self.id}" if self.kind == "experiment" else str(self.id)

    def as_filter(self) -> dict[str, int]:
        """The filter that matches its jobs."""
        return {"experiment" if self.kind == "experiment" else "id": self.id}

    def __str__(self) -> str:
        return f"{self.kind.capitalize()} {self.short}"


def find(connection: "Connection", given: Any) -> Reference:
    """`e3` is an experiment. `12` is a job or an analysis, which are numbered together."""
    prefix, number = _parse(given)
    if prefix:
        return Reference("experiment", number)
    for reference in (Reference("job", number), Reference("analysis", number)):
        if connection.get(COLLECTIONS[reference.kind], {"id": number})["items"]:
            return reference
    raise NotFound(f"There is no job or analysis {number}. An experiment is written e{number}.")


def experiment(given: Any) -> Reference:
    """Where only an experiment makes sense, the `e` may be left out."""
    return Reference("experiment", _parse(given)[1])


def comparison(of: Reference | None) -> str:
    """Where an experiment's comparison is or, without one, that of filtered jobs."""
    return f"{of.path}/comparison" if of else "/v1/comparisons"


def _parse(given: Any) -> tuple[str, int]:
    if not (match := re.fullmatch(r"([eE]?)([0-9]{1,15})", str(given))):
        raise Invalid(f"{str(given)[:40]!r} is no id. Write 12 for a job, e3 for an experiment.")
    return match[1], int(match[2])
