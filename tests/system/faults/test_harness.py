import pytest

from tests.support.stack import BOTH
from tests.system.faults import harness


@pytest.mark.parametrize("database", BOTH)
def test_every_kind_of_fault_once_and_every_job_ends_as_if_undisturbed(tmp_path, database):
    kinds = harness.EVERYWHERE + (harness.WITH_SERVERS if database == "postgres" else [])
    counts = harness.run(tmp_path, database, 0, job_count=8, fault_count=len(kinds), spec_count=2)
    assert counts["faults"] == dict.fromkeys(kinds, 1)
    assert counts["jobs"] >= 8
    assert counts["interrupted_jobs"]
