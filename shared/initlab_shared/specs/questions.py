"""What is asked of a comparison. An experiment stores its question, and a query can change it."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from initlab_shared.errors import Invalid
from initlab_shared.specs.base import Spec
from initlab_shared.specs.recipes import Recipe

Score = Literal[
    "averaged_test_accuracy", "averaged_test_loss",
    "averaged_validation_accuracy", "averaged_validation_loss",
    "test_accuracy", "test_loss", "validation_accuracy", "validation_loss",
    "train_accuracy", "train_loss",
]  # fmt: skip
EpochNumber = Annotated[int, Field(ge=0, le=1_000)]

_SUMMARIES = ("last", "area", "reach", "best_epoch")
"""The ways to reduce a curve to one value, of which a question has at most one."""


class QuestionFields(BaseModel):
    """A field that is left out of a query comes from the experiment's own question."""

    model_config = ConfigDict(allow_inf_nan=False, use_attribute_docstrings=True)

    metric: Score | None = None
    """The score to compare. By default `averaged_test_accuracy`, where the runs have it."""
    baseline: str | None = Field(None, max_length=1_000)
    """The label of the arm to compare with. By default the experiment's, or else `he_normal`."""
    epoch: EpochNumber | None = None
    """Compare the runs as they stood after this epoch. By default the last."""
    last: int | None = Field(None, ge=1, le=1_000)
    """Compare the mean of this many epochs at the end."""
    area: bool | None = None
    """Compare the area under the curve by the trapezoid rule, divided by the epochs it spans."""
    reach: float | None = Field(None, gt=0, le=1)
    """Compare the epochs needed to reach this accuracy, a fraction."""
    best_epoch: bool | None = None
    """Compare each run at its best epoch, chosen on the validation split."""
    best_rate: bool | None = None
    """Compare each arm at its own best learning rate, chosen on the validation split."""
    margin: float | None = Field(None, gt=0, le=1e6)
    """Arms shown to differ by less are `equivalent`. In the metric's units: 0.01 is one point.
    With automatic seeds the default is half a point, or 2% of the baseline's loss."""
    gap: float | None = Field(None, ge=1e-9, le=1e6)
    """The true difference that `seeds_needed` is computed for. By default the observed one."""


class Question(QuestionFields, Spec):
    """What an experiment's verdicts are about."""

    metric: Score = "averaged_test_accuracy"
    """The score to compare."""

    @property
    def unit(self) -> Literal["accuracy", "loss", "epochs"]:
        if self.reach:
            return "epochs"
        return "accuracy" if self.metric.endswith("accuracy") else "loss"

    @property
    def is_averaged(self) -> bool:
        return self.metric.startswith("averaged_")

    def end(self, recipe: Recipe) -> int:
        return recipe.epochs if self.epoch is None else self.epoch

    def changed_by(self, query: QuestionFields) -> Self:
        """With the query's fields in place of its own. Raises `Invalid`."""
        given = query.model_dump(include=set(QuestionFields.model_fields), exclude_none=True)
        dropped: dict[str, Any] = {}
        if any(given.get(name) for name in _SUMMARIES):
            dropped = dict.fromkeys(_SUMMARIES)
        elif given.get("metric", "").endswith("loss"):
            dropped = {"reach": None}
        if self.model_copy(update=dropped | given).unit != self.unit:
            dropped |= {"margin": None, "gap": None}
        return self.model_copy(update=dropped | given).checked()

    def checked(self) -> Self:
        """Raises `Invalid` if its fields contradict each other."""
        asked = [name for name in _SUMMARIES if getattr(self, name)]
        if len(asked) > 1:
            raise Invalid(f"Give {asked[0]} or {asked[1]}, not both.", field=asked[1])
        if self.reach and not self.metric.endswith("accuracy"):
            raise Invalid(
                f"This needs an accuracy as the metric, not {self.metric}.", field="reach"
            )
        for name in ("margin", "gap"):
            if self.unit == "accuracy" and (getattr(self, name) or 0) > 0.2:
                message = "Accuracies are fractions, so half a point is 0.005. Give at most 0.2."
                raise Invalid(message, field=name)
        return self

    def incompatibility(self, recipe: Recipe) -> Invalid | None:
        """Why runs of this recipe cannot answer the question, if they cannot."""
        end = self.end(recipe)
        if end > recipe.epochs:
            return Invalid(f"The runs end at epoch {recipe.epochs}.", field="epoch")
        if self.last and self.last > end:
            return Invalid(f"There are not {self.last} epochs up to epoch {end}.", field="last")
        if end == 0 and self.metric.startswith("train"):
            return Invalid("There are no training scores at epoch 0.", field="metric")
        needs = [name for name in ("best_epoch", "best_rate") if getattr(self, name)]
        needs += ["metric"] if "validation" in self.metric else []
        if needs and not recipe.validation_size:
            message = "This needs a validation split: set recipe.validation_size for the runs."
            return Invalid(message, field=needs[0])
        return None
