"""Users' functions through the API: their options, their versions and their source."""

import pytest
from sqlalchemy import update

from initlab.own_code import published
from initlab_shared.comparison import auto_seeds
from initlab_shared.specs.plugins import Plugin
from initlab_shared.store.db.tables import jobs
from initlab_shared.store.jobs.stranded import migrate_stranded
from tests.support.api import Hand
from tests.support.own_code import IDEA, edit, write

GRID = {
    "networks": ["logistic"],
    "initializers": ["he_normal", "idea.py::mine"],
    "recipe": {"epochs": 1},
    "seeds": 2,
    "question": {"metric": "test_accuracy"},
}


@pytest.fixture
def idea(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("INITLAB_PLUGINS", str(api.settings.plugins))
    write(tmp_path, {"idea.py": IDEA, "nets.py": "def tiny(num_classes, width=8): return 1"})
    return tmp_path / "idea.py"


def post(api, path="", status=202, **body):
    reply = api.http.post(f"/v1/experiments{path}", json=published(body))
    assert reply.status_code == status, reply.text
    return reply.json()


def train(hand):
    for held in iter(hand.claim, None):
        hand.finish(held, (0.1, 0.3 + held.job_id * 37 % 11 / 50))


def digests(api, **filters):
    found = api.get("/v1/jobs", **filters)["items"]
    return {job["spec"]["initializer"].get("code_digest") for job in found} - {None}


def test_options_are_in_the_spec_the_label_and_the_filters(api, idea):
    arms = ["idea.py::mine:gain=1", "idea.py::mine:gain=0.5"]
    created = post(api, **GRID | {"networks": ["alexnet"], "initializers": arms})
    assert created["labels"] == ["idea.py::mine", "idea.py::mine(gain=0.5)"]
    filters = {"initializer": "idea.py::mine", "initializer.gain": "..0.9", "seed": 0}
    (job,) = api.get("/v1/jobs", **filters)["items"]
    options = job["spec"]["initializer"]
    assert (job["label"], options["gain"]) == ("idea.py::mine(gain=0.5)", 0.5)
    assert (options["layers"], options["bias"]) == (None, None)
    assert api.http.post("/v1/jobs", json=job["spec"]).json()["id"] == job["id"]
    code = api.get(f"/v1/code/{options['code_digest']}")
    assert (code["name"], code["files"]) == ("idea.py::mine", {"idea.py": idea.read_text()})


@pytest.mark.parametrize("stack", ["sqlite"], indirect=True)
def test_bad_requests_are_refused_by_field(api, idea):
    digest = published({"initializer": "idea.py::mine"})["initializer"]["code_digest"]
    for changes, field, message in [
        ({"gian": 2}, "gian", "Did you mean 'gain'"),
        ({"gain": "big"}, "gain", "number"),
        ({"layers": "linear"}, "layers", "gets the whole model"),
        ({"code_digest": None, "name": f"{idea}::mine"}, "name", "opens no file"),
        ({"code_digest": "0" * 16}, "code_digest", "INITLAB_PLUGINS"),
        ({"code_digest": "../../idea"}, "code_digest", "pattern"),
        ({"name": "idea.py::other"}, "code_digest", "no intact idea.py::other"),
    ]:
        arm = {"name": "idea.py::mine", "code_digest": digest} | changes
        reply = api.http.post("/v1/experiments", json=GRID | {"initializers": ["zeros", arm]})
        (error,) = reply.json()["errors"]
        assert error["field"] == f"initializers.1.{field}"
        assert message in error["message"]
    assert api.http.get(f"/v1/code/{'0' * 16}").status_code == 404


def test_a_study_keeps_its_code_and_takes_a_new_version_as_another_arm(api, hand, idea):
    first = post(api, **GRID | {"seeds": "auto", "max_seeds": 12})
    old = digests(api)
    edit(idea, "gain)", "2 * gain)")
    second = post(api, **GRID)
    assert (len(second["new_job_ids"]), len(second["reused_job_ids"])) == (2, 2)
    train(hand)
    auto_seeds.add_batches(api.database)
    assert api.get("/v1/experiments/1")["progress"]["total"] > first["progress"]["total"]
    assert digests(api, experiment=1) == old

    (new,) = digests(api, experiment=2)
    edit(idea, "2 * gain", "3 * gain")
    post(api, "/2/extend", seeds=1)
    assert digests(api, experiment=2) == {new}
    labels = post(api, "/2/extend", initializers=["idea.py::mine"])["labels"]
    (newest,) = digests(api, experiment=2) - {new}
    assert labels == ["he_normal", "idea.py::mine", f"idea.py::mine@{newest[:8]}"]
    post(api, "/2/extend", 422, initializers=["idea.py::mine"])
    (group,) = api.get("/v1/comparisons")["groups"]
    versions = {f"idea.py::mine@{digest[:8]}" for digest in (*old, new, newest)}
    assert {arm["label"] for arm in group["arms"]} == {"he_normal", *versions}


def test_versions_of_a_network_are_groups_of_their_own(api, hand, idea):
    grid = GRID | {"networks": ["nets.py::tiny"]}
    post(api, **grid)
    edit(idea, "gain)", "2 * gain)")
    assert len(post(api, **grid)["reused_job_ids"]) == 2
    edit(idea.with_name("nets.py"), "return 1", "return 2")
    assert not post(api, **grid)["reused_job_ids"]
    train(hand)
    labels = [group["label"] for group in api.get("/v1/comparisons")["groups"]]
    assert len(set(labels)) == 2
    assert all(label.startswith("nets.py::tiny(width=8)@") for label in labels)


def test_a_forced_run_supersedes_the_earlier_result(api, hand):
    api.submit()
    train(hand)
    forced = api.submit(force=True)["id"]
    assert api.submit()["id"] == forced
    train(hand)
    assert api.submit()["id"] == forced


def test_jobs_without_a_digest_run_and_are_never_pooled_with_known_code(api):
    def worker(version, **digest):
        described = {"kind": "initializer", "name": "signs", "description": "", "options": {}}
        return Hand(api.database, plugins=[Plugin(**described, version=version, **digest)])

    worker("1.0")
    post(api, **GRID | {"initializers": ["he_normal", "signs"]})
    upgraded = worker("1.0", code_digest="a" * 16)
    upgraded.do(migrate_stranded)
    train(upgraded)
    assert api.get("/v1/experiments/1")["progress"]["succeeded"] == 4
    assert "no record of the code" in post(api, "/1/extend", 409, seeds=1)["detail"]
    post(api, "/1/extend", initializers=["zeros"])
    assert len(post(api, **GRID | {"initializers": ["he_normal", "signs"]})["new_job_ids"]) == 2
    train(upgraded)
    (group,) = api.get("/v1/comparisons")["groups"]
    assert {"signs@1.0", "signs@aaaaaaaa"} <= {arm["label"] for arm in group["arms"]}

    upgraded.do(lambda db: db.execute(update(jobs).where(jobs.c.id == 4).values(state="queued")))
    newer = worker("2.0", code_digest="b" * 16)
    newer.do(migrate_stranded)
    train(newer)
    assert api.get("/v1/jobs/4")["state"] == "succeeded"
    (group,) = api.get("/v1/experiments/1/comparison")["groups"]
    assert [arm["n"] for arm in group["arms"] if arm["label"] == "signs"] == [1]
