"""From a run's curve to the one number that is compared."""

import re
from dataclasses import dataclass
from typing import Literal

import numpy as np

from initlab_shared.comparison.intervals import Floats
from initlab_shared.comparison.runs import Group
from initlab_shared.comparison.scores import CHANCE, Trajectories
from initlab_shared.errors import Invalid
from initlab_shared.schemas.questions import ComparisonQuestion
from initlab_shared.specs.recipes import Recipe

Unit = Literal["accuracy", "loss", "epochs"]


@dataclass(frozen=True)
class Metric:
    question: ComparisonQuestion

    @property
    def unit(self) -> Unit:
        if self.question.reach:
            return "epochs"
        return "accuracy" if self.question.metric.endswith("accuracy") else "loss"

    @property
    def sign(self) -> int:
        """1 where higher is better, else -1."""
        return 1 if self.unit == "accuracy" else -1

    @property
    def validation(self) -> str:
        """The score by which an epoch or a rate is chosen."""
        return re.sub("train|test", "validation", self.question.metric)

    def end(self, recipe: Recipe) -> int:
        return recipe.epochs if self.question.epoch is None else self.question.epoch

    def span(self, recipe: Recipe) -> range:
        """The epochs that a value rests on."""
        question, end = self.question, self.end(recipe)
        if question.area or question.reach:
            return range(int(question.metric.startswith("train")), end + 1)
        if question.best_epoch:
            return range(min(1, end), end + 1)
        return range(end + 1 - (question.last or 1), end + 1)

    def resolution(self, group: Group) -> float:
        """One image, one epoch, or about the last digit of a float32 loss."""
        if self.unit != "accuracy":
            return 1 if self.unit == "epochs" else 1e-6
        held_out: int = group.spec.recipe.validation_size
        images: dict[str, int] = {
            "train_accuracy": group.spec.dataset.train_size - held_out,
            "validation_accuracy": held_out,
            "test_accuracy": group.spec.dataset.test_size,
        }
        return 1 / images[self.question.metric.removeprefix("averaged_")]

    def incompatibility(self, recipe: Recipe) -> Invalid | None:
        """Why runs of this recipe cannot answer the question, if they cannot."""
        question, end = self.question, self.end(recipe)
        if end > recipe.epochs:
            return Invalid(f"The runs end at epoch {recipe.epochs}.", field="epoch")
        if question.last and question.last > end:
            return Invalid(f"There are not {question.last} epochs up to epoch {end}.", field="last")
        if end == 0 and question.metric.startswith("train"):
            return Invalid("There are no training scores at epoch 0.", field="metric")
        choosing = [name for name in ("best_epoch", "best_rate") if getattr(question, name)]
        needs = [*choosing, *(["metric"] if question.metric == self.validation else [])]
        if needs and not recipe.validation_size:
            message = "This needs a validation split: set recipe.validation_size for the runs."
            return Invalid(message, field=needs[0])
        return None

    def values(self, arm: Trajectories, score: str, span: range) -> Floats:
        """One for each run, which means something if it has a result. Infinity ranks worst."""
        question = self.question
        window = slice(span.start - arm.epochs.start, span.stop - arm.epochs.start)
        curves = arm.scores[score][:, window]
        if question.reach:
            # An accuracy that was worked out in float32 may fall just short of the same fraction.
            reached = curves >= question.reach - 1e-7
            return np.where(reached.any(axis=1), reached.argmax(axis=1) + span.start, np.inf)
        if question.best_epoch:
            best = (self.sign * arm.scores[self.validation][:, window]).argmax(axis=1)
            return np.take_along_axis(curves, best[:, None], axis=1)[:, 0]
        weights = np.ones(len(span))
        weights[[0, -1]] = 0.5 if question.area else 1
        return np.average(curves, axis=1, weights=weights)

    def collapsed(self, values: Floats) -> int:
        """How many of an arm's finite runs are at chance, where its best is far above.

        A network whose units have all died stays finite, and breaks the t-test as a diverged one.
        """
        if self.unit == "accuracy":
            lost, learned = values <= CHANCE + 0.005, values >= 2 * CHANCE
        elif self.unit == "loss":
            # An untrained or overfitted network can be above ln 10 too, so both ends are narrow.
            guessing = -np.log(CHANCE)
            lost, learned = (
                (abs(values - guessing) < 0.005) | (values > 1e3),
                values < 0.9 * guessing,
            )
        else:
            return 0
        return int(lost.sum()) if learned.any() else 0

    def description(self) -> str:
        question = self.question
        score = question.metric.replace("train_", "training ").replace("_", " ")
        end = "the last epoch" if question.epoch is None else f"epoch {question.epoch}"
        if question.reach:
            text = f"epochs to reach {question.reach * 100:g}% {score}, up to {end}"
        elif question.best_epoch:
            text = f"{score} at each run's best epoch on validation, up to {end}"
        elif question.area:
            text = f"mean height of the {score} curve up to {end}"
        elif question.last and question.last > 1:
            text = f"mean {score} of the {question.last} epochs up to {end}"
        else:
            text = f"{score} at {end}"
        return f"{text}, each arm at its best rate on validation" if question.best_rate else text
