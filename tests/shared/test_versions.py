"""The code version changes with the training code, and with nothing else."""

import inspect
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from initlab_shared import versions
from initlab_shared.specs.initializers import INITIALIZERS
from initlab_shared.specs.networks import NETWORKS
from tests.support import ROOT


@pytest.mark.parametrize(
    ("edited", "changes"),
    [
        ("initlab_worker/training/optimizer.py", True),
        ("initlab_shared/specs/initializers/base.py", True),
        ("initlab_shared/store/search/filters.py", False),
        ("initlab_worker/supervisor/worker.py", False),
        ("initlab_worker/training/analysis/tail.py", False),
    ],
)
def test_only_an_edit_to_training_code_changes_the_version(tmp_path, edited, changes):
    for part in "shared", "worker":
        package = f"initlab_{part}"
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(ROOT / part / package, tmp_path / package, ignore=skipped)
    (tmp_path / edited).write_text((tmp_path / edited).read_text() + "EDITED = True\n")
    script = "from initlab_shared import versions; print(versions.code_version())"
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert (printed.strip() != versions.code_version()) == changes


def test_the_options_of_every_built_in_count_as_training_code():
    files = {Path(inspect.getfile(options)) for options in (INITIALIZERS | NETWORKS).values()}
    assert files <= set(versions.training_files())
