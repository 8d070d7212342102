"""The claim, the lease and the attempt fence, on both databases."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from initlab_shared.store.jobs import transitions
from initlab_shared.store.jobs.leases import LeaseWatch
from initlab_shared.store.jobs.transitions import Lost
from tests.support.api import LAYERS, PROVENANCE, Hand, epoch_result
from tests.support.processes import until


def state(api, job):
    return api.get(f"/v1/jobs/{job['id']}")["state"]


def curve(api, job):
    return [e["test_accuracy"] for e in api.get(f"/v1/jobs/{job['id']}/epochs")["items"]]


def expire(hand, held):
    hand.do(transitions.renew, held, -1, None)
    return hand.do(transitions.requeue_expired)


def test_workers_racing_for_jobs_each_get_different_ones(api, hand):
    ids = [api.submit(seed=seed)["id"] for seed in range(24)]

    def drain(number):
        return [held.job_id for held in iter(Hand(api.database, id=str(number)).claim, None)]

    with ThreadPoolExecutor(4) as pool:
        claimed = [job_id for some in pool.map(drain, range(4)) for job_id in some]
    assert sorted(claimed) == ids


def test_a_killed_run_does_not_stay_running(api, hand):
    job = api.submit()
    hand.do(transitions.renew, hand.claim(), -1, None)
    watch = LeaseWatch(api.database, lease_seconds=1)
    started = time.monotonic()
    until(lambda: watch.check_leases() or state(api, job) == "queued")
    assert time.monotonic() - started >= 1, "it must first have had a lease of contact"


def test_an_old_attempt_can_write_nothing(api, hand):
    job = api.submit()
    old = hand.claim()
    hand.record(old, epoch_result(0, 0.1))
    assert expire(hand, old) == [job["id"]]
    new = hand.claim()
    assert new.attempt == old.attempt + 1
    for write in [
        (transitions.record_epoch, old, epoch_result(1), PROVENANCE),
        (transitions.renew, old, 30, 0.5),
        (transitions.name_checkpoint, old, "x"),
        (transitions.finish, old, "succeeded"),
        (transitions.fail, old, "x"),
        (transitions.crash, old, "x"),
        (transitions.hand_back, old),
    ]:
        with pytest.raises(Lost):
            hand.do(*write)
    assert (state(api, job), curve(api, job)) == ("running", [0.1])


def test_a_finished_run_accepts_no_writes(api, hand):
    job = api.submit()
    hand.finish(held := hand.claim(), [0.1, 0.5])
    with pytest.raises(Lost):
        hand.record(held, epoch_result(2))
    assert api.http.post(f"/v1/jobs/{job['id']}/cancel").status_code == 409
    assert (state(api, job), curve(api, job)) == ("succeeded", [0.1, 0.5])


def test_a_write_repeated_after_a_lost_reply_is_stored_once(api, hand):
    job = api.submit()
    held = hand.claim()
    for epoch in (0, 0, 1, 1):
        hand.record(held, epoch_result(epoch, epoch / 2))
    assert curve(api, job) == [0, 0.5]
    assert len(api.get(f"/v1/jobs/{job['id']}/layers")["items"]) == 2 * len(LAYERS)


def test_a_redone_epoch_replaces_all_that_followed_the_checkpoint(api, hand):
    job = api.submit()
    first = hand.claim()
    for epoch in range(4):
        hand.record(first, epoch_result(epoch, 0.1))
    hand.do(transitions.name_checkpoint, first, "after-1")
    expire(hand, first)
    second = hand.claim()
    assert second.checkpoint == "after-1"
    hand.do(transitions.record_epoch, second, epoch_result(2, 0.7), PROVENANCE, LAYERS)
    assert curve(api, job) == [0.1, 0.1, 0.7]
    assert api.get(f"/v1/jobs/{job['id']}")["epoch"] == 2


def test_only_crashes_are_charged_and_a_nul_in_the_error_is_stored(api, hand):
    job = api.submit()
    for _ in range(transitions.MAX_CRASHES):
        assert state(api, job) == "queued"
        hand.do(transitions.hand_back, hand.claim())
        expire(hand, hand.claim())
        hand.do(transitions.crash, hand.claim(), "bad \0 byte \ud800")
    failed = api.get(f"/v1/jobs/{job['id']}")
    assert failed["state"] == "failed"
    assert "bad \\0 byte" in failed["error"]


def test_a_job_that_keeps_killing_its_worker_ends(api, hand):
    job = api.submit()
    for _ in range(transitions.MAX_LEASE_EXPIRIES):
        expire(hand, hand.claim())
    assert state(api, job) == "failed"


def test_figures_that_are_not_finite_come_back_as_null(api, hand):
    job = api.submit()
    held = hand.claim()
    hand.record(held, epoch_result(0, std=float("inf"), train_loss=float("nan"), test_loss=1e-300))
    for path in ("", "/epochs", "/layers"):
        text = api.http.get(f"/v1/jobs/{job['id']}{path}").text
        assert not any(word in text for word in ("NaN", "Infinity", "e308", "e+308"))
    (epoch,) = api.get(f"/v1/jobs/{job['id']}/epochs")["items"]
    assert (epoch["train_loss"], epoch["test_loss"]) == (None, 1e-300)
    assert api.get(f"/v1/jobs/{job['id']}/layers")["items"][0]["std"] is None
