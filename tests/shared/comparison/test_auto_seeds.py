"""Automatic seeds. The test runs the periodic task itself, and stands in for the worker."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi.testclient import TestClient

from initlab_api.app import create_app
from initlab_api.service import Service
from initlab_shared import limits
from initlab_shared.comparison.auto_seeds import add_batches
from initlab_shared.errors import TooMany
from tests.support.studies import GRID, accepted, arms, contrast, fault, name, post, submit, train

ARMS = ["he_normal", "zeros", "laplace", "nspl"]
AUTO = {"seeds": "auto", "max_seeds": 16}


@pytest.fixture
def api(stack):
    """An API whose periodic tasks are not started."""
    stack.http = TestClient(
        create_app(Service(stack.settings, "127.0.0.1")), base_url="http://localhost"
    )
    return stack


def curve(spec):
    """zeros is clearly worse than he_normal, laplace is within the margin, and nspl is noise."""
    mean, noise = {"zeros": (0.5, 0.001), "laplace": (0.7, 0.003), "nspl": (0.7, 0.05)}.get(
        name(spec), (0.7, 0)
    )
    return [0.1, 0.3, mean + noise * (-1) ** spec["seed"]]


def finish(api, hand, curve=curve):
    """Returns the runs that each arm was given."""
    runs = Counter()
    while True:
        runs.update(map(name, train(hand, curve)))
        add_batches(api.database)
        if not api.get("/v1/experiments", state="queued")["items"]:
            return runs


def verdicts(api, path, **query):
    found = arms(api, f"{path}/comparison", **query)
    return {
        label: (v["verdict"], v["checkpoint"])
        for label, arm in found.items()
        if (v := arm["vs_baseline"])
    }


def test_only_open_arms_and_the_baseline_get_more_seeds(api, hand):
    created = submit(api, initializers=ARMS, **AUTO)
    path = f"/v1/experiments/{created['id']}"
    assert len(train(hand, curve)) == 24
    assert api.get(path).items() >= {"state": "queued", "adding_seeds": True}.items()
    assert api.get("/v1/experiments", state="finished")["items"] == []
    assert verdicts(api, path) == {
        "zeros": ("worse", 6),
        "laplace": ("pending", 6),
        "nspl": ("pending", 6),
    }
    assert "the margin of 0.5 points is out of reach" in contrast(api, path)["sentence"]

    assert finish(api, hand) == {"he_normal": 10, "laplace": 4, "nspl": 10}
    assert api.get(path).items() >= {"state": "finished", "adding_seeds": False}.items()
    assert verdicts(api, path) == {
        "zeros": ("worse", 6),
        "laplace": ("equivalent", 10),
        "nspl": ("inconclusive", 16),
    }
    assert "pending" not in {
        verdict for verdict, _ in verdicts(api, path, epoch=1, metric="test_loss").values()
    }
    assert submit(api, initializers=ARMS, **AUTO)["new_job_ids"] == []
    assert not finish(api, hand)


def test_no_batch_is_added_twice(api, hand):
    path = f"/v1/experiments/{submit(api, force=True, **AUTO)['id']}"
    train(hand, curve)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add_batches, [api.database] * 8))
    assert api.get(path)["progress"].items() >= {"total": 20, "queued": 8}.items()


def test_the_dry_run_gives_the_least_and_the_most(api, hand):
    submit(api, seeds=1)
    train(hand)
    plan = accepted(post(api, "?dry_run=true", **GRID | {"seeds": "auto"}), 200)
    assert [
        plan[field] for field in ("job_count", "new_count", "max_job_count", "max_new_count")
    ] == [12, 10, 80, 78]
    assert plan["max_estimated_seconds"] == pytest.approx(7.8 * plan["estimated_seconds"])


def test_cancelling_between_batches_stops_it_and_a_retry_resumes(api, hand):
    here = f"/{submit(api, **AUTO)['id']}"
    train(hand, curve)
    assert accepted(post(api, f"{here}/cancel"), 200)["state"] == "cancelled"
    assert not finish(api, hand)
    assert verdicts(api, f"/v1/experiments{here}") == {"nspl": ("inconclusive", 6)}
    assert accepted(post(api, f"{here}/retry"))["state"] == "queued"
    assert finish(api, hand) == {"he_normal": 10, "nspl": 10}


def test_an_arm_whose_runs_fail_gets_no_more_seeds_until_they_are_retried(api, hand):
    here = f"/{submit(api, **AUTO)['id']}"
    assert finish(api, hand, lambda s: None if name(s) == "nspl" else curve(s)) == {
        "he_normal": 6,
        "nspl": 6,
    }
    accepted(post(api, f"{here}/retry"))
    assert finish(api, hand) == {"he_normal": 10, "nspl": 16}


def test_an_extension_raises_the_cap_for_open_arms_and_a_new_arm_starts_afresh(api, hand):
    here = f"/{submit(api, initializers=['he_normal', 'zeros', 'nspl'], **AUTO)['id']}"
    finish(api, hand)
    assert fault(post(api, f"{here}/extend", seeds=[99])) == "seeds"
    for more, costs in [
        ({"seeds": 4}, (8, 8)),
        ({"seeds": 4, "initializers": ["laplace"]}, (14, 28)),
    ]:
        plan = accepted(post(api, f"{here}/extend?dry_run=true", **more), 200)
        assert (plan["job_count"], plan["max_job_count"]) == costs
    extended = accepted(post(api, f"{here}/extend", seeds=4, initializers=["laplace"]))
    assert (extended["grid"]["max_seeds"], len(extended["new_job_ids"])) == (20, 6)
    assert finish(api, hand) == {"he_normal": 4, "nspl": 4, "laplace": 10}
    assert contrast(api, f"/v1/experiments{here}")["level"] == pytest.approx(0.05 * 0.05 / 2)


def test_each_group_stops_by_itself_and_best_rate_runs_every_rate(api, hand):
    def by_rate(spec):
        clear = spec["recipe"]["learning_rate"] == 0.1 and name(spec) == "nspl"
        accuracy = curve(spec | {"initializer": {"name": "zeros"}} if clear else spec)[2]
        return [0.1, {"accuracy": accuracy, "validation_accuracy": accuracy}]

    recipe = {"epochs": 1, "validation_size": 50, "learning_rate": [0.01, 0.1]}
    submit(api, recipe=recipe, **AUTO)
    assert finish(api, hand, by_rate) == {"he_normal": 22, "nspl": 22}
    submit(api, recipe=recipe, question={"best_rate": True}, **AUTO)
    assert finish(api, hand, by_rate) == {"he_normal": 10, "nspl": 10}


def test_a_full_queue_delays_only_its_owners_batch(api, hand, monkeypatch):
    submit(api, api.token("ann"), initializers=ARMS, **AUTO)
    submit(api, api.token("bob"), **AUTO)
    train(hand, curve)
    monkeypatch.setattr(limits, "QUEUED_JOBS_PER_OWNER", 8)
    with pytest.raises(TooMany):
        add_batches(api.database)
    assert len(train(hand, curve)) == 8
    monkeypatch.undo()
    assert finish(api, hand)["laplace"] == 4


def test_a_request_that_cannot_be_automatic_says_why(api):
    for changes, field in [
        ({"max_seeds": 10}, "max_seeds"),
        ({"seeds": "auto", "initializers": ["nspl"]}, "seeds"),
        ({"seeds": "auto", "max_seeds": 3000}, "max_seeds"),
        ({"seeds": "automatic"}, "seeds"),
    ]:
        assert fault(post(api, **GRID | changes)) == field


def test_a_target_that_no_run_reaches_ends_it(api, hand):
    created = submit(api, question={"reach": 0.99}, **AUTO)
    assert finish(api, hand) == {"he_normal": 6, "nspl": 6}
    found = contrast(api, f"/v1/experiments/{created['id']}")
    assert (found["verdict"], found["sentence"]) == (
        "inconclusive",
        "Neither nspl nor he_normal reaches the target.",
    )


def test_a_verdict_names_its_rates_if_later_seeds_change_the_best(api, hand):
    def by_rate(spec):
        ahead = (spec["recipe"]["learning_rate"] == 0.1) == (spec["seed"] >= 6)
        return [0.1, {"accuracy": curve(spec)[2], "validation_accuracy": 0.5 + ahead / 10}]

    recipe = {"epochs": 1, "validation_size": 50, "learning_rate": [0.01, 0.1]}
    created = submit(api, initializers=ARMS, recipe=recipe, question={"best_rate": True}, **AUTO)
    finish(api, hand, by_rate)
    found = arms(api, f"/v1/experiments/{created['id']}/comparison")
    assert found["he_normal"]["learning_rate"] == 0.1
    assert "their best rates were 0.01 and 0.01" in found["zeros"]["vs_baseline"]["sentence"]
