"""Fixtures for the datasets."""

import os
from pathlib import Path

import pytest

from initlab_shared.datasets import cifar10, synthetic
from initlab_shared.settings import Settings

DATA_DIR = Path(os.environ.setdefault("TEST_DATA_DIR", str(Settings().data_dir)))
"""conftest.py clears every INITLAB_ setting, so xdist's workers inherit it under another name."""


def missing(what):
    """Skip the test, unless the run is one that must have everything but a GPU."""
    if os.environ.get("REQUIRE_ALL_TESTS"):
        pytest.fail(f"Missing: {what}")
    pytest.skip(f"Missing: {what}")


@pytest.fixture(scope="session")
def data_dir():
    if not cifar10.copies_in(DATA_DIR):
        missing("the real CIFAR-10 (set INITLAB_DATA_DIR, or run `initlab data import PATH`)")
    return DATA_DIR


@pytest.fixture(scope="session")
def cifar10_images(data_dir):
    return cifar10.read(cifar10.copies_in(data_dir)[0]).images()


@pytest.fixture(scope="session")
def synthetic_images():
    return synthetic.generate()
