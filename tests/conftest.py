import math
import os
from collections import defaultdict

import pytest
from hypothesis import settings

pytest_plugins = [f"tests.support.{name}" for name in ("data", "servers", "stack", "api")]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

SLOW_NAMES = {"browser", "data_dir", "live", "postgres", "start_api", "start_worker", "subprocess"}
"""Fixtures, parameters and calls that start other processes or read the real dataset."""
QUICK_CASES = 20


def pytest_configure(config):
    """No test may reach a database, broker or service that the user has configured."""
    # Otherwise every test's worker, having a new home, would compile the kernels again.
    os.environ.setdefault("NUMBA_CACHE_DIR", str(config.rootpath / ".numba_cache"))
    for name in [name for name in os.environ if name.startswith("INITLAB_")]:
        del os.environ[name]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Mark as slow what `make test-quick` leaves out, besides the tests that are marked by hand.

    These are the whole-service tests, the tests that use any of `SLOW_NAMES`, and all but an even
    sample of the cases of a long parametrized test.
    """
    cases = defaultdict(list)
    for item in items:
        if names_in(item) & SLOW_NAMES or item.path.is_relative_to(
            config.rootpath / "tests/system"
        ):
            item.add_marker("slow")
        else:
            cases[item.function].append(item)
    for group in cases.values():
        for item in set(group) - set(group[:: math.ceil(len(group) / QUICK_CASES)]):
            item.add_marker("slow")


def names_in(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    texts = (value for value in parameters if isinstance(value, str))
    return {*item.fixturenames, *item.function.__code__.co_names, *texts}


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("Missing: a CUDA device")
