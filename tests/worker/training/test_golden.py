"""A change to what a spec computes fails here, until it comes with a new numerics version."""

import pytest

from initlab_shared import versions
from tests.worker.training import golden

ADVICE = (
    "If this change is intended, raise NUMERICS in initlab_shared/versions.py. For that, or for a "
    "new built-in, then run `python -m tests.worker.training.golden`."
)

# The errors quoted are the largest seen between AVX2 and scalar or SSE kernels, and between one and
# three threads. Initial weights differed by 7e-8 after a QR factorization, and otherwise by 0.
INITIAL_TOLERANCE = 1e-5
# The tanh MLP of the recipe cases is smooth, and differed by 3e-6.
SMOOTH_TOLERANCE = 5e-5
# Deep networks amplify rounding, and a ReLU may flip. ResNet-110 differed by 6e-5.
DEEP_TOLERANCE = 2e-3
# It starts with channels that are constant, whose rounding batch norm magnifies: 6e-4.
HADAMARD_TOLERANCE = 2e-2


def expected(case):
    assert case in golden.recorded(), f"No golden values are recorded for {case}. {ADVICE}"
    return golden.recorded()[case]


def test_batches_augmentation_and_dropout_are_exactly_as_recorded():
    assert golden.random_streams() == expected("random streams"), ADVICE


@pytest.mark.parametrize("case", golden.SPECS)
def test_initial_weights_and_a_short_curve_are_as_recorded(case):
    errors = golden.errors(golden.CASES[case](), expected(case))
    trained = SMOOTH_TOLERANCE if case.startswith("recipe") else DEEP_TOLERANCE
    trained = HADAMARD_TOLERANCE if "zero_hadamard" in case else trained
    for part, error in errors.items():
        assert error <= (INITIAL_TOLERANCE if part == "initial" else trained), f"{part}. {ADVICE}"


def test_recording_adds_cases_and_versions_but_overwrites_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(golden, "FOLDER", tmp_path)
    monkeypatch.setattr(golden, "CASES", {"old": lambda: 1})
    golden.record()
    monkeypatch.setattr(golden, "CASES", {"old": lambda: 2, "new": lambda: 3})
    golden.record()
    with pytest.raises(SystemExit, match="raise NUMERICS"):
        golden.record()
    assert golden.recorded() == {"old": 1, "new": 3}
    monkeypatch.setattr(versions, "NUMERICS", versions.NUMERICS + 1)
    golden.record()
    assert golden.recorded() == {"old": 2, "new": 3}
