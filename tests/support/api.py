"""The API inside the test's process, on an empty database, with the test in the worker's place."""

import pytest
from fastapi.testclient import TestClient

from initlab_api.app import create_app
from initlab_api.routes import events
from initlab_api.service import Service
from initlab_shared import versions
from initlab_shared.schemas.results import Epoch, EpochResult, Layer, LayerStatistics, Provenance
from initlab_shared.schemas.workers import Profile
from initlab_shared.store import workers
from initlab_shared.store.jobs import queue, transitions

PROVENANCE = Provenance(
    code_version="1",
    torch_version="2",
    device="test",
    precision="fp32",
    dataset_checksum="0",
    step="eager",
)
LAYERS = [
    Layer(layer="conv", kind="conv", count=27, fan_in=27, fan_out=9, rule="test", expected_std=0.1),
    Layer(layer="fc", kind="linear", count=10, fan_in=1, fan_out=10, rule="test"),
]


def epoch_result(epoch, accuracy=0.5, std=0.1, findings=(), **scores):
    """The averaged scores equal the plain ones unless they are given."""
    scores = {"test_accuracy": accuracy, "test_loss": 1 - accuracy} | scores
    scores = {
        f"averaged_{name}": v
        for name, v in scores.items()
        if "averaged" not in name and "train" not in name
    } | scores
    layer = LayerStatistics(mean=0, std=std, distinct_units=3, histogram=[1] * 64)
    metrics = Epoch(epoch=epoch, seconds=1, **scores)
    return EpochResult(metrics=metrics, layers=[layer, layer], findings=findings)


class Hand:
    """A worker driven by hand, through the same transitions as a real one."""

    def __init__(self, database, lease=3600, **profile):
        self.database, self.lease = database, lease
        self.profile = Profile(
            **{
                "id": "hand",
                "host": "test",
                "device": "cpu",
                "device_name": "test",
                "native_bf16": False,
                "slots": 1,
                "code_version": "1",
                "torch_version": "2",
                "numerics": versions.NUMERICS,
                "plugins": [],
            }
            | profile
        )
        self.do(workers.announce, self.profile, lease)

    def do(self, function, *arguments, **options):
        with self.database.write() as db:
            return function(db, *arguments, **options)

    def claim(self):
        with self.database.write() as db:
            best = queue.best(db, self.profile)
            return best and transitions.claim(db, best, self.profile.id, self.lease)

    def record(self, held, result, layers=LAYERS):
        layers = layers if result.metrics.epoch == 0 else None
        self.do(transitions.record_epoch, held, result, PROVENANCE, layers)

    def finish(self, held, accuracies=(0.1, 0.5), state="succeeded"):
        for epoch, accuracy in enumerate(accuracies):
            self.record(held, epoch_result(epoch, accuracy))
        self.do(transitions.finish, held, state)


@pytest.fixture
def api(stack, monkeypatch):
    """`stack`, with `http` going to an API in this process."""
    monkeypatch.setattr(events, "_POLL_SECONDS", 0.02)  # Shutting down waits for the next poll.
    app = create_app(Service(stack.settings, "127.0.0.1"))
    with TestClient(app, base_url="http://localhost") as stack.http:
        yield stack


@pytest.fixture
def hand(stack):
    return Hand(stack.database)
