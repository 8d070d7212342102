import pytest


@pytest.fixture
def lab(shared_lab):
    """The module's own `shared_lab`, with nothing left over from another test."""
    yield shared_lab
    shared_lab.cancel_all()
