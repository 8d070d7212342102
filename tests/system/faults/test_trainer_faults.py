"""What goes wrong inside one worker: its trainer, its checkpoints, its data and its disk."""

import signal

import psutil
import pytest
from sqlalchemy import select

from initlab_shared.store.db.tables import jobs
from tests.support.processes import until
from tests.system.faults.lab import Lab, gone


@pytest.fixture(scope="module")
def shared_lab(tmp_path_factory, postgres):
    folder = tmp_path_factory.mktemp("trainer")
    with Lab(folder, postgres, data_dir=folder / "no-data") as lab:
        lab.values["database_url"] = lab.settings.database_url.replace("@", ":hunter2@")
        lab.worker = lab.start_api().start_worker()
        yield lab


def test_cancel_stops_a_job_within_its_epoch_and_leaves_no_file(lab):
    run = lab.crawling()
    run.cancel()
    cancelled = run.row
    until(lambda: f"job={run.id} is no longer claimed by this worker" in lab.worker.output())
    assert cancelled.state == "cancelled"
    assert run.row == cancelled
    until(lambda: not lab.files("checkpoints"))
    assert lab.run().finish_unharmed().attempt == 1


def test_a_killed_trainer_costs_one_try_and_the_job_resumes(lab):
    run = lab.crawling()
    before = run.seconds()
    run.seen()[0].kill()
    assert "died of signal 9" in run.wait(lambda row: row.crashes).error
    row = run.finish_unharmed()
    assert (row.attempt, row.crashes, row.error) == (2, 1, None)
    assert run.seconds()[:3] == before[:3]
    until(lambda: not lab.files("checkpoints"))
    assert len(lab.worker.children()) == 1


def test_three_crashes_fail_a_job(lab):
    row = lab.run("segfault").end()
    assert (row.state, row.attempt) == ("failed", 3)
    assert row.error.startswith(
        "Crashed 3 times. The last time: The trainer process died of signal"
    )


def test_an_error_in_a_plugin_fails_its_job_once_with_its_lines_and_no_secret(lab):
    run = lab.run("raise bad\0byte at postgresql://alice:s3cr3t@db/x")
    row = run.end()
    assert (row.state, row.attempt) == ("failed", 1)
    first, *frames = row.error.splitlines()
    assert first == "RuntimeError: bad\\0byte at postgresql://***@db/x"
    assert ['/faulty.py", line' in frame for frame in frames[::2]] == [True, True]
    log = lab.worker.output()
    assert f"job={run.id} failed" in log
    assert "s3cr3t" not in log
    assert "hunter2" not in log + lab.api.output()
    assert lab.workers()[0]["paused"] is None


def test_a_trainer_is_not_given_the_passwords(lab):
    trainer, _ = lab.crawling().seen()
    assert "hunter2" in str(psutil.Process(lab.worker.process.pid).environ())
    assert "hunter2" not in str(trainer.environ())


def test_cancel_kills_a_trainer_that_does_not_answer(lab):
    run = lab.crawling()
    trainer, _ = run.seen()
    trainer.send_signal(signal.SIGSTOP)
    run.cancel()
    until(lambda: gone(trainer))


@pytest.mark.parametrize(
    "harm",
    [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:-1] + b"?")],
    ids=["missing", "damaged"],
)
def test_without_an_intact_checkpoint_a_run_starts_over(lab, harm):
    run = lab.crawling()
    before = run.seconds()
    with lab.database.write() as db:
        run.take_away(db)
        name = db.scalar(select(jobs.c.checkpoint).where(jobs.c.id == run.id))
        harm(lab.files("checkpoints")[0].with_name(name))
    row = run.finish_unharmed()
    assert (row.attempt, row.crashes) == (2, 0)
    assert run.seconds()[0] != before[0]
    assert f"job={run.id} restarts from epoch 0" in lab.worker.output()


def test_a_store_that_takes_no_more_costs_weights_but_no_result(lab):
    run = lab.crawling()
    worker = psutil.Process(lab.worker.process.pid)
    usual = worker.rlimit(psutil.RLIMIT_FSIZE)
    worker.rlimit(psutil.RLIMIT_FSIZE, (150_000, usual[1]))
    try:
        run.tell("")
        run.end()
    finally:
        worker.rlimit(psutil.RLIMIT_FSIZE, usual)
    row = run.finish_unharmed()
    assert row.error == "No final weights. The artifact store cannot be used: File too large."
    assert not [file for file in lab.files("*") if file.suffix == ".partial"]


def test_missing_data_fails_a_few_jobs_and_leaves_the_rest_waiting(lab):
    runs = [lab.run(dataset="cifar10") for _ in range(5)]
    for run in runs[:3]:
        assert run.end().state == "failed"
        assert "initlab data import" in run.row.error
    until(lambda: lab.workers()[0]["lacks"])
    for run in runs[3:]:
        assert "none has the data" in lab.get(f"/v1/jobs/{run.id}")["waiting"]
    lab.run().finish_unharmed()
