"""What a comparison can be asked. These models are the routes' query parameters."""

from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from initlab_shared.schemas.results import SCORES, STATISTICS
from initlab_shared.specs.base import refuse

if TYPE_CHECKING:
    Score = str
    Statistic = str
else:
    Score = Literal[SCORES]
    Statistic = Literal[STATISTICS]


def _split(values: list[Any]) -> list[Any]:
    return list(dict.fromkeys(part for value in values for part in str(value).split(",")))


COMMA_SEPARATED = BeforeValidator(_split)
EpochNumber = Annotated[int, Field(ge=0, le=1_000)]


class Question(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)


class CurvesQuestion(Question):
    baseline: str | None = Field(None, max_length=1_000)
    """The label of the arm to compare with. By default the experiment's, or else `he_normal`."""


class ComparisonQuestion(CurvesQuestion):
    metric: Score = "test_accuracy"
    """The score to compare."""
    epoch: EpochNumber | None = None
    """Compare the runs as they stood after this epoch. By default the last."""
    last: int | None = Field(None, ge=1, le=1_000)
    """Compare the mean of the last so many epochs."""
    area: bool = False
    """Compare the area under the curve by the trapezoid rule, divided by the epochs it spans."""
    reach: float | None = Field(None, gt=0, le=1)
    """Compare the epochs needed to reach this accuracy, a fraction."""
    best_epoch: bool = False
    """Compare each run at its best epoch, chosen on the validation split."""
    best_rate: bool = False
    """Compare each arm at its own best learning rate, chosen on the validation split."""
    margin: float | None = Field(None, gt=0, le=1e6)
    """Arms shown to lie within this are `equivalent`. In the metric's units: 0.01 is one point."""
    gap: float | None = Field(None, ge=1e-9, le=1e6)
    """The true difference that `seeds_needed` is worked out for. By default the one observed."""
    curves: bool = False
    """Include each arm's mean curves with their bands."""

    @model_validator(mode="after")
    def _is_one_question(self) -> Self:
        asked = [name for name in ("last", "area", "reach", "best_epoch") if getattr(self, name)]
        if len(asked) > 1:
            refuse(asked[1], f"Give {asked[0]} or {asked[1]}, not both.")
        if self.reach and not self.metric.endswith("accuracy"):
            refuse("reach", f"This needs an accuracy as the metric, not {self.metric}.")
        for name in ("margin", "gap"):
            if (
                self.metric.endswith("accuracy")
                and not self.reach
                and (getattr(self, name) or 0) > 0.2
            ):
                refuse(
                    name, "Accuracies are fractions, so half a point is 0.005. Give at most 0.2."
                )
        return self


class LayersQuestion(Question):
    statistic: Annotated[list[Statistic], COMMA_SEPARATED] = Field(
        ["std"], min_length=1, max_length=len(STATISTICS)
    )
    """The layer statistic, or several."""
    epoch: Annotated[list[EpochNumber], COMMA_SEPARATED] = Field([], max_length=1_001)
    """Only this epoch, or these. By default all."""
