"""Experiments whose results the test makes up, stored through a worker's own transitions."""

from initlab_shared.store.jobs import queue, transitions
from tests.support.api import LAYERS, PROVENANCE, epoch_result

GRID = {
    "networks": ["mlp"],
    "initializers": ["he_normal", "nspl"],
    "recipe": {"epochs": 2},
    "dataset": {"name": "synthetic", "train_size": 300, "test_size": 100},
    "seeds": 3,
}


def post(api, path="", headers=None, **body):
    return api.http.post(f"/v1/experiments{path}", json=body or None, headers=headers)


def accepted(reply, status=202):
    assert reply.status_code == status, reply.text
    return reply.json()


def submit(api, headers=None, **changes):
    return accepted(post(api, headers=headers, **GRID | changes))


def fault(reply):
    """The field that a refusal names."""
    return accepted(reply, 422)["errors"][0]["field"]


def steady(spec):
    return [0.1, *[0.5 + spec["seed"] / 100] * spec["recipe"]["epochs"]]


def train(hand, curve=steady, jobs=None, provenance=PROVENANCE):
    """End the next jobs, or all, and return their specs.

    `curve(spec)` gives each epoch's test accuracy, or else the arguments of `epoch_result`. A job
    diverges at a final None, and fails if it has no curve.
    """
    specs = []
    with hand.database.write() as db:
        while len(specs) != jobs and (best := queue.best(db, hand.profile)):
            held = transitions.claim(db, best, hand.profile.id, hand.lease)
            specs.append(held.stored_spec)
            points = curve(held.stored_spec)
            for epoch, point in enumerate(points or []):
                figures = point if isinstance(point, dict) else {"accuracy": point or 0.3}
                result = epoch_result(
                    epoch, **{"train_loss": 1 / epoch if epoch else None} | figures
                )
                transitions.record_epoch(db, held, result, provenance, None if epoch else LAYERS)
            if points is None:
                transitions.fail(db, held, "Out of memory.")
            else:
                transitions.finish(db, held, "diverged" if points[-1] is None else "succeeded")
    return specs


FINAL = {
    "he_normal": [0.70, 0.72, 0.71, 0.69, 0.73, 0.70],
    "nspl": [0.73, 0.74, 0.75, 0.71, 0.76, 0.72],
    "laplace": [0.701, 0.718, 0.713, 0.688, 0.731, 0.701],
    "zeros": [0.60, 0.65, 0.61, 0.62, 0.60, 0.63],
}


def name(spec):
    return spec["initializer"]["name"]


def tabled(spec):
    return [0.1, 0.5, FINAL[name(spec)][spec["seed"]]]


def study(api, hand, curve=tabled, **changes):
    path = f"/v1/experiments/{submit(api, **changes)['id']}"
    train(hand, curve)
    return path


def arms(api, path, **query):
    (group,) = api.get(path, **query)["groups"]
    return {arm["label"]: arm for arm in group["arms"]}


def contrast(api, path, **query):
    return arms(api, f"{path}/comparison", **query)["nspl"]["vs_baseline"]
