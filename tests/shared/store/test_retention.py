"""What the artifact store keeps."""

import pytest

from initlab_shared.store import retention
from initlab_shared.store.artifacts import Artifacts, StoreError, attempt_file
from initlab_shared.store.jobs import analyses, transitions
from tests.support.stack import Stack


@pytest.fixture
def artifacts(api):
    with api.database.read() as db:
        return Artifacts(api.settings.artifacts, db)


def train(api, hand, artifacts, seed):
    job, held = api.submit(seed=seed), hand.claim()
    artifacts.save("weights", name := attempt_file(held.job_id, 1, "final"), b"x" * 1000)
    hand.do(transitions.finish, held, "succeeded", name, 1000)
    return job["id"]


def expire(api, artifacts, **settings):
    retention.expire(api.database, artifacts, api.settings.model_copy(update=settings))


def downloads(api, ids):
    return [api.http.get(f"/v1/jobs/{job_id}/weights").status_code for job_id in ids]


def test_the_oldest_weights_go_past_the_size_and_all_past_the_age(api, hand, artifacts):
    ids = [train(api, hand, artifacts, seed) for seed in range(3)]
    expire(api, artifacts)
    assert downloads(api, ids) == [200, 200, 200]
    expire(api, artifacts, weights_gigabytes=2500e-9)
    assert (downloads(api, ids), len(artifacts.names("weights"))) == ([410, 200, 200], 2)
    expire(api, artifacts, weights_days=0)
    assert (downloads(api, ids), artifacts.names("weights")) == ([410, 410, 410], [])
    assert api.get(f"/v1/jobs/{ids[0]}")["state"] == "succeeded"


def test_weights_that_an_analysis_awaits_are_kept(api, hand, artifacts):
    job_id = train(api, hand, artifacts, 0)
    for name in ("awaited", "other"):
        artifacts.save("uploads", name, b"x")
        hand.do(analyses.add_upload, "local", name, 1)
    for source in ({"job": job_id}, {"upload": 1}):
        assert api.http.post("/v1/analyses", json={"source": source}).status_code == 202
    expire(api, artifacts, weights_days=0)
    assert (downloads(api, [job_id]), artifacts.names("uploads")) == ([200], ["awaited"])


def test_only_checkpoints_that_can_still_be_used_stay(api, hand, artifacts):
    job, held = api.submit(), hand.claim()
    names = [attempt_file(held.job_id, 1, epoch) for epoch in (1, 2)]
    for name in names:
        artifacts.save("checkpoints", name, b"x")
    hand.do(transitions.name_checkpoint, held, names[0])
    expire(api, artifacts)
    assert sorted(artifacts.names("checkpoints")) == names
    hand.do(transitions.hand_back, held)
    expire(api, artifacts)
    assert artifacts.names("checkpoints") == names[:1]
    api.http.post(f"/v1/jobs/{job['id']}/cancel")
    expire(api, artifacts)
    assert artifacts.names("checkpoints") == []


def test_another_database_on_the_same_folder_sweeps_nothing_of_ours(api, hand, artifacts, tmp_path):
    job_id = train(api, hand, artifacts, 0)
    with Stack(tmp_path) as other, other.database.read() as db:
        expire(other, Artifacts(api.settings.artifacts, db))
    assert downloads(api, [job_id]) == [200]


def test_a_node_can_tell_that_it_sees_another_store(api, artifacts, tmp_path):
    with api.database.read() as db:
        artifacts.require_mark(db)
        with pytest.raises(StoreError, match="INITLAB_ARTIFACTS"):
            Artifacts(str(tmp_path), db).require_mark(db)
