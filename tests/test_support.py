"""The test suite's own set-up."""

import os
import subprocess
import sys

from tests.support import ROOT
from tests.support.data import DATA_DIR


def test_the_data_folder_is_the_one_that_was_named():
    assert str(DATA_DIR) == os.environ.get("EXPECTED_DATA_DIR", os.environ["TEST_DATA_DIR"])


def test_the_data_folder_reaches_xdists_workers(tmp_path):
    env = {name: value for name, value in os.environ.items() if name != "TEST_DATA_DIR"}
    env |= {"INITLAB_DATA_DIR": str(tmp_path), "EXPECTED_DATA_DIR": str(tmp_path)}
    test = f"{__file__}::test_the_data_folder_is_the_one_that_was_named"
    command = [sys.executable, "-m", "pytest", "--numprocesses=1", "-p", "no:cacheprovider", test]
    result = subprocess.run(command, env=env, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
