"""How long a user waits: for the first step after an edit, for an error, and for `initlab run`.

python -m benchmarks.own_code
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from initlab import embedded
from initlab_shared.settings import Settings

REPEATS = 3
IDEA = """
import os, time, torch

def mine(model):
    for weight in model.parameters():
        if weight.dim() > 1:
            torch.nn.init.orthogonal_(weight, {gain})

def typo(model):
    model.wieght.data.fill_({gain})

class Timed(torch.nn.Sequential):
    def forward(self, images):
        if len(images) == 100 and torch.is_grad_enabled() and not os.path.exists("stepped"):
            open("stepped", "w").write(str(time.time()))
        return super().forward(images)

def timed():
    return Timed(torch.nn.Flatten(), torch.nn.Linear(3072, 10))
"""
SIZES = "--epochs 2 --train-size 5000 --test-size 1000"
STUDY = f"-n mlp -i he_normal -i idea.py::mine {SIZES} --force"
gains = iter(range(100, 1000))


def seconds(arguments: str, environment: dict[str, str], status: int = 0) -> float:
    """After an edit of the file: until its first timed step if it has one, or else its end."""
    Path("idea.py").write_text(IDEA.format(gain=next(gains) / 100))
    stepped, started = Path("stepped"), time.time()
    stepped.unlink(missing_ok=True)
    command = [sys.executable, "-m", "initlab", *arguments.split()]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    return (float(stepped.read_text()) if stepped.exists() else time.time()) - started


def report(title: str, arguments: str, environment: dict[str, str], status: int = 0) -> None:
    times = [seconds(arguments, environment, status) for _ in range(REPEATS)]
    print(f"{title}: {median(times):.1f} s ({min(times):.1f} to {max(times):.1f})", flush=True)


def main() -> None:
    data = str(Settings().data_dir)
    with TemporaryDirectory() as home, Path(home, "log").open("wb") as log:
        os.chdir(home)
        own = os.environ | {"INITLAB_HOME": home, "INITLAB_DATA_DIR": data}
        with embedded.running(("127.0.0.1", 0), own, log) as service:
            warm = own | {"INITLAB_URL": service.url}
            seconds(f"submit {STUDY}", warm)
            first = f"submit -n idea.py::timed -i idea.py::mine --batch-size 100 {SIZES}"
            report("submit, to the first step", first, warm)
            report("submit, to an error", f"submit -n mlp -i idea.py::typo {SIZES}", warm, 1)
            report("submit, to the verdict", f"submit {STUDY}", warm)
        report("run, to the verdict", f"run {STUDY}", own)


if __name__ == "__main__":
    main()
