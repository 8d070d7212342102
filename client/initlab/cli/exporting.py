"""`initlab export`."""

import click


@click.command()
def export() -> None:
    """Save rows, weights, figures or tables."""
