"""`initlab run` as a real process, with users' files."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from sqlalchemy import select

from initlab_shared.store.db import tables
from tests.support import ROOT
from tests.support.own_code import edit, write
from tests.support.processes import Child
from tests.support.stack import Stack

COMMAND = [sys.executable, "-P", "-m", "initlab"]
SMALL = ["--dataset", "synthetic", "--train-size", "100", "--test-size", "50"]
GATED = """
import os, time
from torch import nn

class Gate(nn.Module):
    calls = 0

    def forward(self, images):
        self.calls += len(images) == 25
        while self.calls > 8 and os.path.exists(os.environ["GATE"]):
            time.sleep(0.05)
        return images.flatten(1)

def gated():
    return nn.Sequential(Gate(), nn.Linear(3072, 10))
"""


@pytest.fixture
def home(tmp_path):
    with Stack(tmp_path, slots=1, device="cpu", lease_seconds=3, checkpoint_seconds=0) as stack:
        yield stack


def shell(home, line):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"env": home.environment() | {"PATH": path}, "cwd": home.folder, "text": True}
    return subprocess.run(["bash", "-c", line], capture_output=True, **options)


def rows(home, table):
    with home.database.read() as db:
        return db.execute(select(table).order_by(*table.primary_key)).all()


def test_the_readmes_first_screen_and_an_edit_leave_other_work_alone(home, data_dir):
    first_screen = "\n".join((ROOT / "README.md").read_text().splitlines()[:30])
    source, command = re.search(
        r"```python\n(.*?)```.*?```sh\n(initlab run .*?)```", first_screen, re.DOTALL
    ).groups()
    assert len([line for line in source.splitlines() if line]) == 5
    write(home.folder, {"idea.py": source})
    http = home.start_api()
    abandoned = http.submit()
    before = shell(home, command)
    assert before.returncode == 0, before.stderr
    assert "12 jobs queued, 0 reused" in before.stderr
    assert re.search(r"\nidea.py::mine +6 .* (better|worse|inconclusive)\n", before.stdout)

    edit(home.folder / "idea.py", "gain=1.0", "gain=0.001")
    after = shell(home, command)
    assert "6 jobs queued, 6 reused" in after.stderr
    assert re.search(r"\nidea.py::mine +6 .* worse\n", after.stdout), after.stdout

    left = rows(home, tables.jobs)[0]
    assert (left.id, left.attempt, left.device) == (abandoned["id"], 0, "auto")
    for experiment, text in ((1, source), (2, source.replace("gain=1.0", "gain=0.001"))):
        jobs = http.get("/v1/jobs", experiment=experiment, initializer="idea.py::mine")["items"]
        printed = shell(home, f"INITLAB_URL={http.url} initlab source {jobs[0]['id']}").stdout
        assert printed.partition("\n")[2] == text


def test_two_runs_at_once_share_the_example_that_tunes_a_network_with_gradients(home):
    study = ROOT / "examples" / "own-code" / "study.yaml"
    line = f"initlab run {study} --dataset synthetic --train-size 1000 --seeds 1 --json"
    done = shell(home, f"{line} > first & {line} && wait $!")
    assert done.returncode == 0, done.stderr
    for printed in map(json.loads, (done.stdout, (home.folder / "first").read_text())):
        assert (printed["id"], printed["progress"]["succeeded"]) == (1, 2)
        assert printed["labels"] == ["he_normal", "tuned.py::tuned"]
    assert [job.attempt for job in rows(home, tables.jobs)] == [1, 1]
    assert rows(home, tables.jobs)[1].test_accuracy > 0.2
    he, tuned = (row.std for row in rows(home, tables.layer_statistics) if row.epoch == 0)
    assert tuned != pytest.approx(he, rel=0.15)


def test_an_error_fails_once_with_its_line_and_the_other_arm_goes_on(home):
    write(home.folder, {"idea.py": "def mine(model):\n    print('hello')\n    input()"})
    line = f"initlab run -n logistic -i idea.py::mine -i zeros --seeds 1 {' '.join(SMALL)}"
    done = shell(home, f"{line} --epochs 1")
    assert done.returncode == 1
    assert '    File "idea.py", line 3, in mine\n' in done.stdout
    assert done.stderr.count("hello\n") == 1
    failed, other = rows(home, tables.jobs)
    assert (failed.state, failed.attempt, other.state) == ("failed", 1, "succeeded")
    assert not rows(home, tables.tokens)


def test_however_it_is_stopped_the_same_command_goes_on(home):
    write(home.folder, {"nets.py": GATED, "gate": ""})
    arguments = "run -n nets.py::gated -i he_normal -i zeros --seeds auto --max-seeds 2 --force"
    command = [*COMMAND, *arguments.split(), *SMALL, "--batch-size", 25, "--epochs", 7]
    environment = home.environment() | {"GATE": str(home.folder / "gate")}
    run = Child(command, home.folder / "log", env=environment, cwd=home.folder)
    home.children.append(run)
    stored = []
    for number, epoch in ((signal.SIGTERM, 1), (signal.SIGKILL, 3)):
        run.wait_until(lambda epoch=epoch: has_checkpoint(home, epoch))
        family = [psutil.Process(run.process.pid), *run.children()]
        assert not [c for process in family for c in process.net_connections("inet")]
        (socket,) = {c.laddr for p in family for c in p.net_connections("unix") if c.laddr}
        assert Path(socket).parent.stat().st_mode & 0o077 == 0
        for process in family:  # As Slurm does.
            process.send_signal(number)
        assert run.process.wait(30) == (130 if number == signal.SIGTERM else -number)
        stored += rows(home, tables.epochs)[: epoch + 1]
        if number == signal.SIGKILL:
            (home.folder / "gate").unlink()
            shutil.rmtree(Path(socket).parent)
        run.start()
    assert run.process.wait(90) == 0, run.output()
    assert len(rows(home, tables.experiments)) == 1
    assert "The same command goes on" in run.output()
    assert set(stored) < set(rows(home, tables.epochs))
    assert [row.state for row in rows(home, tables.jobs)] == ["succeeded"] * 4
    assert rows(home, tables.jobs)[0].crashes == 0


def has_checkpoint(home, epoch):
    jobs = rows(home, tables.jobs)
    return jobs and jobs[0].state == "running" and jobs[0].checkpoint and jobs[0].epoch > epoch
