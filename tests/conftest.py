import os

import pytest
from hypothesis import settings

pytest_plugins = [f"tests.support.{name}" for name in ("data", "servers", "stack", "api")]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


def pytest_configure():
    """No test may reach a database, broker or service that the user has configured."""
    for name in [name for name in os.environ if name.startswith("INITLAB_")]:
        del os.environ[name]


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("Missing: a CUDA device")
