"""Commands that work on this node's database and files, and not through the API."""

import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from initlab import terminal
from initlab.cli.common import Exit, fail, json_option, print_json, remark, say

if TYPE_CHECKING:
    from sqlalchemy import Connection


@contextmanager
def _database(write: bool = False) -> Iterator["Connection"]:
    from initlab_shared.process import explained_exit
    from initlab_shared.settings import Settings
    from initlab_shared.store.db import revision
    from initlab_shared.store.db.database import Database

    with (
        explained_exit(),
        closing(Database(Settings())) as database,
        database.write() if write else database.read() as db,
    ):
        revision.require_current(db)
        yield db


@click.group()
def token() -> None:
    """Create, list and revoke access tokens.

    Run these with the service's own settings: they go straight to its database.
    """


@token.command()
@click.argument("owner")
@click.option(
    "--role",
    type=click.Choice(["reader", "member", "admin"]),
    default="member",
    show_default=True,
    help="A reader changes nothing, a member their own requests, and an admin anyone's.",
)
def create(owner: str, role: Any) -> None:
    """Print a new token. Tokens of one OWNER share their jobs and their turn in the queue."""
    from initlab_shared.store import tokens

    if not (0 < len(owner) <= 100 and owner.isprintable() and owner == owner.strip()):
        fail("OWNER takes 1 to 100 printable characters, with no space around.", Exit.BAD_INPUT)
    with _database(write=True) as db:
        secret = tokens.create(db, owner, role)
    say(secret)
    remark(f"This is the only copy of this {role} token. {owner} sets it as INITLAB_TOKEN.")


@token.command("list")
@json_option
def list_tokens(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    from pydantic_core import to_jsonable_python

    from initlab.cli.describing import moment
    from initlab_shared.store import tokens

    with _database() as db:
        found = to_jsonable_python(tokens.describe(db))
    if as_json:
        return print_json(found)
    if not found:
        return remark("There are no tokens. `initlab token create NAME` makes one.")
    rows = (
        (row["id"], row["owner"], row["role"], moment(row["created_at"]), moment(row["revoked_at"]))
        for row in found
    )
    return terminal.show(terminal.table(("id>", "owner", "role", "created", "revoked"), rows))


@token.command()
@click.argument("id", type=click.IntRange(1, 2**31 - 1))
def revoke(id: int) -> None:
    """Make a token useless from its next request on."""
    from initlab_shared.store import tokens

    with _database(write=True) as db:
        tokens.revoke(db, id)
    remark(f"Token {id} is revoked.")


@click.group()
def data() -> None:
    """Put CIFAR-10 on a node that cannot download it."""


@data.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
def import_data(path: Path) -> None:
    """Verify an official archive or its folder, and copy it to INITLAB_DATA_DIR."""
    from initlab_shared.datasets.provide import import_cifar10
    from initlab_shared.process import explained_exit
    from initlab_shared.settings import Settings

    with explained_exit():
        say(f"CIFAR-10 is intact, and in {import_cifar10(path, Settings().data_dir)}")


@click.command(hidden=True)
def alive() -> None:
    """A worker's health check: whether one on this host is registered and takes jobs."""
    from initlab_shared.store import workers

    with _database() as db:
        here = [worker for worker in workers.live(db) if worker.host == socket.gethostname()]
    if not here:
        fail("No worker on this host has been heard from within its lease.", Exit.FAILED)
    if all(worker.paused for worker in here):
        fail(f"The worker is paused: {here[0].paused}", Exit.FAILED)
