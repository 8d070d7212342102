import os

import pytest
from hypothesis import settings

pytest_plugins = [f"tests.support.{name}" for name in ("data", "servers", "stack", "api")]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

SLOW_FIXTURES = {"browser", "data_dir", "live", "postgres"}


def pytest_configure(config):
    """No test may reach a database, broker or service that the user has configured."""
    # Otherwise every test's worker, having a new home, would compile the kernels again.
    os.environ.setdefault("NUMBA_CACHE_DIR", str(config.rootpath / ".numba_cache"))
    for name in [name for name in os.environ if name.startswith("INITLAB_")]:
        del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Mark what `make test-quick` leaves out: whole-service tests, and those of slow fixtures."""
    for item in items:
        parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
        needs = {*item.fixturenames, *(value for value in parameters if isinstance(value, str))}
        if needs & SLOW_FIXTURES or item.path.is_relative_to(config.rootpath / "tests/system"):
            item.add_marker("slow")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("Missing: a CUDA device")
