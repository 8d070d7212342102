"""Commands that change or withdraw a request."""

from typing import Any

import click

from initlab import references
from initlab.cli.common import connect, given, json_option, print_json, say


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@json_option
def cancel(ids: tuple[str, ...], as_json: bool) -> None:
    """Withdraw your request. A run stops unless someone else wants it."""
    connection = connect()
    for reference in [references.find(connection, id) for id in ids]:
        view = connection.send("POST", f"{reference.path}/cancel")
        if as_json:
            print_json(view)
        elif view["state"] in ("queued", "running"):
            say(f"{reference} is still {view['state']}: another request wants it too.")
        else:
            say(f"{reference}: {view['state']}")


@click.command()
@click.argument("id")
@click.option("--name")
@click.option("--tag", "tags", multiple=True, help="Repeat for several. They replace the old tags.")
@click.option("--notes")
@click.option("--priority", type=int)
@click.option("--baseline", help="The label of an experiment's baseline arm.")
def edit(id: str, **changes: Any) -> None:
    """Change a name, tags, notes or priority."""
    if not given(changes):
        raise click.UsageError("Give something to change.")
    connection = connect()
    reference = references.find(connection, id)
    connection.send("PATCH", reference.path, given(changes))
    say(f"{reference} was changed.")


@click.command()
@click.argument("ids", nargs=-1, required=True, metavar="ID...")
@click.option("--yes", is_flag=True, help="Do not ask for confirmation.")
def delete(ids: tuple[str, ...], yes: bool) -> None:
    """Delete your request, and results that nobody else asked for.

    An admin who has no request of their own deletes everyone's.
    """
    connection = connect()
    found = [references.find(connection, id) for id in ids]
    if not yes:
        click.confirm(f"Delete {', '.join(map(str, found))} for good?", abort=True, err=True)
    for reference in found:
        connection.send("DELETE", reference.path)
        say(f"{reference} was deleted.")
