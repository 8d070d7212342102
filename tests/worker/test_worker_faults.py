"""Workers that die, freeze or are told to stop, on both databases."""

import signal

import pytest
from sqlalchemy import select, text

from initlab_shared.store.tables import jobs
from tests.support.processes import answers, until
from tests.support.stack import BOTH
from tests.worker.lab import SHORT_LEASE, Lab, gone


@pytest.fixture(scope="module", params=BOTH)
def shared_lab(request, tmp_path_factory):
    postgres = request.getfixturevalue("postgres") if request.param == "postgres" else None
    with Lab(tmp_path_factory.mktemp(request.param), postgres, lease_seconds=SHORT_LEASE) as lab:
        lab.start_api()
        yield lab


def have_workers(lab, count):
    while len([child for child in lab.children[1:] if child.alive]) < count:
        lab.start_worker()


def holder(lab, run):
    name = until(lambda: run.row.worker_id)
    return next(child for child in lab.children[1:] if lab.id_of(child) == name)


def freeze_in_a_transaction(lab, worker, run):
    """Stop the worker after its UPDATE has locked the job's row, and before its COMMIT."""
    waiting = text(
        "SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    )
    with lab.database.write() as db:
        db.execute(select(jobs.c.id).where(jobs.c.id == run.id).with_for_update())
        until(lambda: db.scalar(waiting))
        worker.send(signal.SIGSTOP)


def test_a_frozen_worker_loses_its_job_and_writes_nothing_when_it_wakes(lab):
    have_workers(lab, 2)
    run = lab.crawling()
    frozen = holder(lab, run)
    if lab.redis:
        freeze_in_a_transaction(lab, frozen, run)
    else:
        with lab.database.write():  # On SQLite, a frozen writer holds up everyone.
            frozen.send(signal.SIGSTOP)
    ended, seconds = run.finish_unharmed(), run.seconds()
    assert ended.worker_id != lab.id_of(frozen)
    assert ended.crashes == 0
    frozen.send(signal.SIGCONT)
    until(lambda: f"job={run.id} is no longer this worker's" in frozen.output())
    assert (run.row, run.seconds()) == (ended, seconds)
    until(lambda: len(lab.workers()) == 2 and not lab.files("checkpoints"))


def test_a_killed_worker_leaves_no_trainer_and_another_resumes_its_job(lab):
    have_workers(lab, 2)
    run = lab.crawling()
    before, (trainer, _) = run.seconds(), run.seen()
    run.tell("hang")
    holder(lab, run).stop(signal.SIGKILL)
    until(lambda: gone(trainer))
    row = run.finish_unharmed()
    assert row.lapses >= 1
    assert row.crashes == 0
    assert run.seconds()[:3] == before[:3]
    until(lambda: len(lab.workers()) == 1)


def test_a_job_goes_on_without_the_api(lab):
    have_workers(lab, 1)
    run = lab.crawling()
    lab.api.stop(signal.SIGKILL)
    run.tell("")
    assert run.end().state == "succeeded"
    lab.api.start()
    lab.api.wait_until(lambda: answers(lab.port))
    assert lab.get(f"/v1/jobs/{run.id}")["state"] == "succeeded"
    run.finish_unharmed()


def test_sigterm_to_every_process_hands_the_job_back_uncharged(lab):
    have_workers(lab, 1)
    run = lab.crawling()
    (trainer, _), before = run.seen(), run.row
    trainer.terminate()
    assert run.seen()[0] == trainer
    worker = holder(lab, run)
    for other in lab.children[1:]:
        if other is not worker:
            other.kill()
    if lab.redis:
        lab.redis.child.send(signal.SIGSTOP)
    assert worker.stop() == 0
    if lab.redis:
        lab.redis.child.send(signal.SIGCONT)
    row = run.row
    assert (row.state, row.crashes, row.lapses) == ("queued", 0, before.lapses)
    assert row.checkpoint
    assert gone(trainer)
    until(lambda: not lab.workers())
