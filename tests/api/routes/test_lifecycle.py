"""What jobs, analyses and experiments have in common."""

import pytest
from pydantic import TypeAdapter
from sqlalchemy import update

from initlab_shared.specs.plugins import Plugin
from initlab_shared.store.db import tables
from initlab_shared.store.search import listing
from tests.support.api import Hand
from tests.support.stack import TINY
from tests.support.studies import GRID, accepted, submit, train

BODIES = {"jobs": TINY, "analyses": {"source": {"torchvision": "alexnet"}}, "experiments": GRID}


@pytest.mark.parametrize("collection", BODIES)
def test_a_retry_with_one_key_has_one_outcome(api, collection):
    path = api.http.post(f"/v1/{collection}", json=BODIES[collection]).headers["Location"]
    accepted(api.http.post(f"{path}/cancel"), 200)
    first, second = (
        accepted(api.http.post(f"{path}/retry", headers={"Idempotency-Key": "k"})) for _ in range(2)
    )
    assert first == second
    assert first["state"] == "queued"


def test_retrying_an_experiments_job_twice_with_one_key(api, hand):
    job_id = submit(api, seeds=1)["job_ids"][0]
    train(hand, lambda spec: None)
    replies = [
        api.http.post(f"/v1/jobs/{job_id}/retry", headers={"Idempotency-Key": "k"})
        for _ in range(2)
    ]
    assert accepted(replies[0]) == accepted(replies[1])


@pytest.mark.parametrize("collection", BODIES)
def test_can_change_says_what_a_change_would_answer(api, collection):
    created = api.http.post(f"/v1/{collection}", json=BODIES[collection], headers=api.token("ann"))
    path = created.headers["Location"]
    callers = [("ann", "member"), ("bob", "member"), ("ann", "reader"), ("root", "admin")]
    for caller, allowed in zip(callers, (True, False, False, True), strict=True):
        headers = api.token(*caller)
        assert api.http.get(path, headers=headers).json()["can_change"] is allowed
        assert api.http.patch(path, json={}, headers=headers).status_code == (
            200 if allowed else 403
        )


def test_an_arm_has_one_label_everywhere(api):
    options = {"type": "object", "properties": {"k": {"type": "integer", "default": 2}}}
    mine = Plugin(kind="initializer", name="mine", version="1", description="", options=options)
    hand = Hand(api.database, plugins=[mine])
    arms = [{"name": "nspl", "alpha": 1.5}, {"name": "mine", "k": 2}, {"name": "mine", "k": 3}]
    labels = submit(api, initializers=arms, seeds=1)["labels"]
    train(hand)
    assert labels == ["nspl(alpha=1.5)", "mine", "mine(k=3)"]
    assert [job["label"] for job in api.get("/v1/jobs", sort="id")["items"]] == labels
    assert [arm["label"] for arm in api.get("/v1/comparisons")["groups"][0]["arms"]] == labels
    assert all(f",{label}," in api.http.get("/v1/exports/epochs.csv").text for label in labels)
    named = submit(api, initializers=[arms[0] | {"label": "light"}], seeds=1)
    assert api.get("/v1/jobs", experiment=named["id"])["items"][0]["label"] == "light"


def test_a_statistic_that_is_newer_than_its_rows_is_null(api, hand):
    path = f"/v1/experiments/{submit(api)['id']}"
    train(hand)
    hand.do(lambda db: db.execute(update(tables.layer_statistics).values(mean=None)))
    layer, *_ = api.get("/v1/jobs/1/layers")["items"]
    assert (layer["mean"], layer["std"]) == (None, 0.1)
    arm, _ = api.get(f"{path}/layers", statistic="mean,std", epoch=0)["groups"][0]["arms"]
    assert arm["statistics"] == {"mean": [[None, None]], "std": [pytest.approx([0.1, 0.1])]}


def test_a_validation_error_of_our_own_is_a_logged_500(stack):
    job = stack.start_api().submit()
    with stack.database.write() as db:
        db.execute(update(tables.jobs).values(spec={"network": "mlp", "seed": 0}))
    assert stack.http.get(f"/v1/jobs/{job['id']}").status_code == 500
    stack.api.wait_until(lambda: "ValidationError" in stack.api.output())


def test_event_streams_outlive_an_error_in_the_poller(api, hand, monkeypatch, caplog):
    job = api.submit()
    hand.finish(hand.claim())
    calls = iter([lambda *_: TypeAdapter(int).validate_python("x"), listing.statuses])
    statuses = listing.statuses
    monkeypatch.setattr(listing, "statuses", lambda *given: next(calls, statuses)(*given))
    assert "event: end" in api.http.get(f"/v1/jobs/{job['id']}/events").text
    assert "The event poller failed" in caplog.text
