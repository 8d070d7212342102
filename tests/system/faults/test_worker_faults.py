"""Workers that die, freeze or are told to stop, on both databases."""

import signal

import pytest

from tests.support.processes import until
from tests.support.stack import BOTH
from tests.system.faults.lab import SHORT_LEASE, Lab, gone


@pytest.fixture(scope="module", params=BOTH)
def shared_lab(request, tmp_path_factory):
    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    with Lab(tmp_path_factory.mktemp(request.param), postgres, lease_seconds=SHORT_LEASE) as lab:
        lab.start_api()
        yield lab


def have_workers(lab, count):
    while len([child for child in lab.children[1:] if child.alive]) < count:
        lab.start_worker()


def test_a_frozen_worker_loses_its_job_and_writes_nothing_when_it_wakes(lab):
    have_workers(lab, 2)
    run = lab.crawling()
    frozen = lab.holder(run.row)
    if lab.redis:
        assert lab.freeze_in_a_transaction(frozen, run.id)
    else:
        with lab.database.write():  # On SQLite, a frozen writer holds up everyone.
            frozen.send(signal.SIGSTOP)
    ended, seconds = run.finish_unharmed(), run.seconds()
    assert ended.worker_id != lab.id_of(frozen)
    assert ended.crashes == 0
    frozen.send(signal.SIGCONT)
    until(lambda: f"job={run.id} is no longer claimed by this worker" in frozen.output())
    assert (run.row, run.seconds()) == (ended, seconds)
    until(lambda: len(lab.workers()) == 2 and not lab.files("checkpoints"))


def test_a_killed_worker_leaves_no_trainer_and_another_resumes_its_job(lab):
    have_workers(lab, 2)
    run = lab.crawling()
    before, (trainer, _) = run.seconds(), run.seen()
    run.tell("hang")
    lab.holder(run.row).stop(signal.SIGKILL)
    until(lambda: gone(trainer))
    row = run.finish_unharmed()
    assert row.lease_expiries >= 1
    assert row.crashes == 0
    assert run.seconds()[:3] == before[:3]
    until(lambda: len(lab.workers()) == 1)


def test_a_job_goes_on_without_the_api(lab):
    have_workers(lab, 1)
    run = lab.crawling()
    lab.api.stop(signal.SIGKILL)
    run.tell("")
    assert run.end().state == "succeeded"
    lab.restart_api()
    assert lab.get(f"/v1/jobs/{run.id}")["state"] == "succeeded"
    run.finish_unharmed()


def test_sigterm_to_every_process_hands_the_job_back_uncharged(lab):
    have_workers(lab, 1)
    run = lab.crawling()
    (trainer, _), before = run.seen(), run.row
    trainer.terminate()
    assert run.seen()[0] == trainer
    worker = lab.holder(run.row)
    for other in lab.children[1:]:
        if other is not worker:
            other.kill()
    if lab.redis:
        lab.redis.child.send(signal.SIGSTOP)
    assert worker.stop() == 0
    if lab.redis:
        lab.redis.child.send(signal.SIGCONT)
    row = run.row
    assert (row.state, row.crashes, row.lease_expiries) == ("queued", 0, before.lease_expiries)
    assert row.checkpoint
    assert gone(trainer)
    until(lambda: not lab.workers())
