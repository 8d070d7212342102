"""`initlab demo`."""

import click


@click.command()
def demo() -> None:
    """Train a small comparison, and print its verdict."""
