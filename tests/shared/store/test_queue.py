"""Who goes next, on which worker, and why the others wait."""

from initlab_shared import limits, versions
from initlab_shared.store import workers
from initlab_shared.store.jobs import stranded, transitions
from tests.support.api import Hand, epoch_result


def waiting(api, job):
    return api.get(f"/v1/jobs/{job['id']}")["waiting"]


def placement(api, job):
    spec = api.get(f"/v1/jobs/{job['id']}")["spec"]
    return spec["device"], spec["precision"]


def test_a_sweep_does_not_hold_up_someone_elses_job(api, hand):
    ann, bo = api.token("ann"), api.token("bo")
    sweep = [api.submit(ann, seed=seed, priority=9)["id"] for seed in range(6)]
    hand.finish(hand.claim())
    single = api.submit(bo, seed=99)["id"]
    held = hand.claim()
    assert held.job_id == single
    hand.finish(held)
    assert hand.claim().job_id == sweep[1]


def test_a_high_priority_does_not_take_every_slot(api, hand):
    for seed in range(3):
        api.submit(api.token("ann"), seed=seed, priority=100)
    single = api.submit(api.token("bo"), seed=99)["id"]
    assert [hand.claim().job_id == single for _ in range(3)] == [False, True, False]


def test_priority_orders_an_owners_jobs_and_can_be_changed(api, hand):
    low, plain, high = (api.submit(seed=n, priority=p)["id"] for n, p in enumerate((-5, 0, 5)))
    assert hand.claim().job_id == high
    api.http.patch(f"/v1/jobs/{low}", json={"priority": 1})
    assert [hand.claim().job_id, hand.claim().job_id] == [low, plain]


def test_device_routes_jobs_and_auto_prefers_a_gpu(api, hand):
    gpu = Hand(api.database, id="gpu", device="gpu", native_bf16=True)
    auto, cpu = api.submit(), api.submit(device="cpu")
    assert [placement(api, auto), placement(api, cpu)] == [("gpu", "bf16"), ("cpu", "fp32")]
    assert (hand.claim().job_id, hand.claim()) == (cpu["id"], None)
    assert gpu.claim().job_id == auto["id"]
    assert {w["id"]: w["jobs"] for w in api.get("/v1/workers")["items"]} == {
        "hand": [cpu["id"]],
        "gpu": [auto["id"]],
    }


def test_bf16_is_chosen_only_where_every_worker_has_it(api):
    Hand(api.database, id="new", native_bf16=True)
    assert placement(api, api.submit()) == ("cpu", "bf16")
    Hand(api.database, id="old")
    assert placement(api, api.submit()) == ("cpu", "fp32")


def test_auto_is_settled_when_the_first_worker_registers(api):
    job = api.submit()
    assert placement(api, job) == ("auto", "auto")
    hand = Hand(api.database, native_bf16=True)
    hand.do(stranded.migrate_stranded)
    assert placement(api, job) == ("cpu", "bf16")
    assert api.submit()["id"] == job["id"] == hand.claim().job_id


def test_results_are_reused_while_the_workers_restart(api, hand):
    job = api.submit()
    hand.finish(hand.claim())
    hand.do(workers.retire, "hand")
    assert api.submit()["id"] == job["id"]


def test_a_queued_job_says_why_it_waits(api):
    assert "none is running" in waiting(api, api.submit())
    hand = Hand(api.database)
    assert "none has its device" in waiting(api, api.submit(device="gpu"))
    assert "precision" in waiting(api, api.submit(precision="bf16"))
    first, second = api.submit(seed=1), api.submit(seed=2)
    assert "free slot" in waiting(api, first)
    hand.claim()
    assert (waiting(api, first), "busy" in waiting(api, second)) == (None, True)
    Hand(api.database, paused="Its disk is on fire.")
    assert waiting(api, second).startswith("No worker can run this")
    assert "on fire" in waiting(api, second)


def test_new_numerics_end_reuse_and_restart_unfinished_jobs(api, hand, monkeypatch):
    done, unfinished = api.submit(seed=1), api.submit(seed=2)
    hand.finish(hand.claim())
    hand.record(held := hand.claim(), epoch_result(0))
    hand.do(transitions.name_checkpoint, held, "old")
    monkeypatch.setattr(versions, "NUMERICS", versions.NUMERICS + 1)
    upgraded = Hand(api.database, id="upgraded")
    upgraded.do(stranded.migrate_stranded)
    assert hand.claim() is None
    held = upgraded.claim()
    assert (held.job_id, held.checkpoint) == (unfinished["id"], None)
    assert api.submit(seed=2)["id"] == unfinished["id"]
    assert api.submit(seed=1)["id"] != done["id"]


def test_an_owner_may_queue_only_so_many_jobs(api, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_JOBS_PER_OWNER", 2)
    job = {"network": "logistic", "initializer": "zeros"}
    replies = [api.http.post("/v1/jobs", json=job | {"seed": seed}) for seed in (0, 1, 2, 1)]
    assert [reply.status_code for reply in replies] == [202, 202, 429, 202]
    assert api.http.post("/v1/jobs", json=job | {"seed": 2}, headers=api.token("bo")).is_success
