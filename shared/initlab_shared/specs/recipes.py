"""How a network is trained: a preset, with overrides."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, create_model

from initlab_shared.specs.base import ALL_FIELDS, Spec

Preset = Literal["paper", "he2016"]


class Recipe(Spec):
    """A recipe with every value filled in."""

    preset: Preset
    """The source of the values that were not given: the NSPL `paper`, or He et al. 2016."""
    epochs: int = Field(ge=0, le=1_000)
    """Passes over the training set. 0 initializes and probes without training."""
    optimizer: Literal["sgd", "adamw"]
    """SGD with momentum, or AdamW."""
    learning_rate: float = Field(ge=1e-12, le=1e6)
    """The learning rate after warm-up and before any decay."""
    batch_size: int = Field(ge=1, le=4_096)
    """Images in a step. The last batch of an epoch may be shorter."""
    momentum: float = Field(ge=0, lt=1)
    """SGD's momentum, or AdamW's first beta."""
    weight_decay: float = Field(ge=0, le=10)
    """Applied to every parameter: coupled under SGD, decoupled under AdamW."""
    warmup_epochs: int = Field(ge=0, le=1_000)
    """The learning rate rises linearly, step by step, over this many epochs."""
    schedule: Literal["constant", "step", "cosine"]
    """`step` divides the learning rate by 10 at 1/2 and 3/4 of the run. `cosine` decays it."""
    crop: bool
    """Pad each training image by 4 pixels and take a random 32×32 crop."""
    flip: bool
    """Mirror each training image with probability 1/2."""
    validation_size: int = Field(ge=0, le=25_000)
    """Training images held out, class-balanced, and evaluated after every epoch."""


_PAPER = Recipe(
    preset="paper",
    epochs=30,
    optimizer="sgd",
    learning_rate=0.01,
    batch_size=128,
    momentum=0.9,
    weight_decay=0,
    warmup_epochs=0,
    schedule="constant",
    crop=False,
    flip=False,
    validation_size=0,
)
_PAPER_ALEXNET = _PAPER.model_copy(update={"learning_rate": 0.015, "batch_size": 64})
_HE2016 = _PAPER.model_copy(
    update={
        "preset": "he2016",
        "epochs": 164,
        "learning_rate": 0.1,
        "weight_decay": 1e-4,
        "schedule": "step",
        "crop": True,
        "flip": True,
    }
)


def preset_recipe(preset: Preset, network: str) -> Recipe:
    if preset == "he2016":
        return _HE2016
    return _PAPER_ALEXNET if network == "alexnet" else _PAPER


class Overrides(Spec):
    """Some of a recipe's values."""

    def resolve(self, network: str) -> Recipe:
        given = self.model_dump(exclude_none=True)
        preset = preset_recipe(given.get("preset", "paper"), network)
        return Recipe.model_validate(preset.model_dump() | given)


def _optional_fields() -> dict[str, Any]:
    return {
        name: (field.rebuild_annotation() | None, Field(None, description=field.description))
        for name, field in Recipe.model_fields.items()
    }


RecipeOverrides = create_model(
    "RecipeOverrides",
    __base__=Overrides,
    __doc__="A preset, `paper` unless named, and the values that differ from it.",
    **_optional_fields(),
)


def _expand(given: Any) -> Overrides:
    return RecipeOverrides.model_validate({"preset": given} if isinstance(given, str) else given)


RecipeOrPreset = Annotated[
    Overrides, PlainValidator(_expand, json_schema_input_type=Preset | RecipeOverrides), ALL_FIELDS
]
