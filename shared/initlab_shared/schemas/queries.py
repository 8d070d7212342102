"""The query parameters of comparisons."""

from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from initlab_shared.schemas.results import STATISTICS
from initlab_shared.specs.questions import EpochNumber, QuestionFields

if TYPE_CHECKING:
    Statistic = str
else:
    Statistic = Literal[STATISTICS]


def _split(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(part for value in values for part in str(value).split(",")))


COMMA_SEPARATED = BeforeValidator(_split)


class QueryModel(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)


class CurvesQuery(QueryModel):
    baseline: str | None = Field(None, max_length=1_000)
    """The label of the arm that differences are taken from."""


class ComparisonQuery(QueryModel, QuestionFields):
    curves: bool = False
    """Include each arm's mean curves with their bands."""


class LayersQuery(QueryModel):
    statistic: Annotated[list[Statistic], COMMA_SEPARATED] = Field(
        ["std"], min_length=1, max_length=len(STATISTICS)
    )
    """The layer statistic, or several."""
    epoch: Annotated[list[EpochNumber], COMMA_SEPARATED] = Field([], max_length=1_001)
    """Only this epoch, or these. By default all."""
