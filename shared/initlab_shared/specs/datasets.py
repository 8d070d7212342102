"""Which images a job trains and tests on."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from initlab_shared.specs.base import Spec

DatasetName = Literal["cifar10", "synthetic"]

CLASSES = 10
TRAIN_SIZE = 50_000
TEST_SIZE = 10_000

CHECKSUMS: dict[DatasetName, str] = {
    "cifar10": "32e5966899bde482c0ef7d076bf69809b4b1488c806f657a814cfca4646ec493",
    "synthetic": "d960e7589f5ed13b9fd53c1e7df0a1c869cc6a19b8a5e88d74b0704a3b0ce508",
}
"""SHA-256 of each dataset's decoded arrays, whichever form its files take."""


class Dataset(Spec):
    """A dataset, or a fixed, class-balanced subset of it."""

    name: DatasetName = "cifar10"
    """`synthetic` is generated, with the shape and size of CIFAR-10."""
    train_size: int = Field(default=TRAIN_SIZE, ge=CLASSES, le=TRAIN_SIZE)
    """Training images, including any that the recipe holds out for validation."""
    test_size: int = Field(default=TEST_SIZE, ge=CLASSES, le=TEST_SIZE)
    """Test images."""


def _expand(given: Any) -> Any:
    return {"name": given} if isinstance(given, str) else given


DatasetOrName = Annotated[
    Dataset, BeforeValidator(_expand, json_schema_input_type=DatasetName | Dataset)
]
