"""Automatic seeds on real processes, with no client attached and across restarts."""

import signal

from sqlalchemy import func, select

from initlab_shared.store.db.tables import experiments, jobs
from tests.support.processes import until
from tests.support.stack import TINY
from tests.support.studies import arms, submit


def test_it_ends_by_itself_while_its_processes_come_and_go(stack):
    worker = stack.start_api().start_worker()
    # Arms this alike stay open until the cap.
    alike = ["he_normal", {"name": "he_normal", "scale": 1.000001, "label": "same"}, "zeros"]
    grid = {"networks": [TINY["network"]], "initializers": alike, "question": {"margin": 1e-9}}
    created = submit(
        stack, **grid, recipe={"epochs": 2, "learning_rate": 0.05}, seeds="auto", max_seeds=16
    )
    stack.api.stop(signal.SIGKILL)

    def scalar(query):
        with stack.database.read() as db:
            return db.scalar(query)

    until(lambda: scalar(select(func.count(jobs.c.id))) > 18)
    worker.stop()
    worker.start()
    until(lambda: scalar(select(experiments.c.auto_state)) == "done")
    found = arms(stack.start_api(), f"/v1/experiments/{created['id']}/comparison")
    assert {label: arm["n"] for label, arm in found.items()} == {
        "he_normal": 16,
        "same": 16,
        "zeros": 6,
    }
    assert found["zeros"]["vs_baseline"]["verdict"] == "worse"
    assert scalar(select(func.count(jobs.c.id))) == 38
