"""`initlab demo`: a whole study, on a service that lasts as long as the command."""

import os
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import click

from initlab import terminal
from initlab.aliases import Json
from initlab.cli import describing
from initlab.cli.common import connect, local_errors, remark, say
from initlab.errors import Unavailable
from initlab.references import COLLECTIONS, Reference, comparison

if TYPE_CHECKING:
    from initlab.embedded import Embedded

STUDY: Json = {
    "networks": [{"name": "mlp", "depth": 4, "width": 128}],
    "initializers": ["he_normal", "nspl", "torch_default"],
    "recipe": {"epochs": 3},
    "dataset": {"train_size": 10_000, "test_size": 2_000},
}
_IGNORED_SETTINGS = ("DATABASE_URL", "BROKER_URL", "ARTIFACTS", "REQUIRE_TOKENS", "TOKEN")


@click.command()
def demo() -> None:
    """Train a small comparison, and print its verdict.

    It needs no running service, and keeps nothing but the CIFAR-10 that it may download.
    """
    from initlab import embedded
    from initlab_shared.settings import Settings

    for name in _IGNORED_SETTINGS:  # The demo must not touch a team's database.
        os.environ.pop(f"INITLAB_{name}", None)
    with local_errors():
        data_dir = Settings().data_dir
    study = STUDY | {"dataset": STUDY["dataset"] | {"name": _dataset()}}
    remark(f"Starting a service, to compare {', '.join(STUDY['initializers'])} over six seeds.")
    with TemporaryDirectory(prefix="initlab-demo-") as home, Path(home, "log").open("wb") as log:
        # These runs take less time on a CPU than compiling them for a GPU would.
        own = {"INITLAB_HOME": home, "INITLAB_DATA_DIR": str(data_dir), "INITLAB_DEVICE": "cpu"}
        try:
            with embedded.running("127.0.0.1", 0, os.environ | own, log) as service:
                _run(service, study)
        except Unavailable:
            for line in Path(log.name).read_text(errors="replace").splitlines()[-20:]:
                remark(line)
            raise
    say()
    say("For your own: `initlab serve`, and then `initlab submit --help` in another terminal.")


def _dataset() -> str:
    """CIFAR-10 if it is here or can be downloaded now."""
    from initlab.waiting import Update
    from initlab_shared.datasets import provide
    from initlab_shared.settings import Settings

    with ExitStack() as stack:
        bar = cache(lambda: stack.enter_context(terminal.progress("Downloading CIFAR-10")))

        def downloaded(done: int, total: int | None) -> None:
            # In steps of 10 MB, since a log gets a line for each change.
            part, whole = (round(size or 0, -7) // 10**6 for size in (done, total))
            bar()(Update(done / total if total else 0, f"{part} of {whole or '?'} MB"))

        try:
            provide.load("cifar10", Settings(), downloaded)
        except Unavailable as error:
            remark(str(error))
            remark("This demo uses the generated dataset `synthetic` instead.")
            return "synthetic"
    return "cifar10"


def _run(service: "Embedded", study: Json) -> None:
    from initlab import waiting

    connection = connect(service.url)
    submitted = connection.send("POST", COLLECTIONS["experiment"], study)
    reference = Reference("experiment", submitted["id"])
    with terminal.progress(f"Training {submitted['progress']['total']} runs") as show:

        def report(update: waiting.Update) -> None:
            service.require_alive()
            show(update if update.fraction else waiting.Update(0, "starting a worker"))

        view = waiting.wait(connection, reference, None, report)
    if view["progress"]["failed"]:
        (job,) = connection.search(COLLECTIONS["job"], {"state": "failed"}, 1)
        raise Unavailable(f"A run failed: {job['error']}")
    describing.comparison(connection.get(comparison(reference)))
