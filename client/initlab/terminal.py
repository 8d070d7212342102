"""Tables and progress bars in which other people's text stays text."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.console import Console

    from initlab.waiting import Update

_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_UNBOUNDED = 10_000


def plain(text: object) -> str:
    """Control characters spelt out, so that a name cannot move the cursor or forge a line."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], str(text))


def console(stderr: bool = False) -> "Console":
    from rich.console import Console

    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal and not made.is_jupyter:  # One line to a row, for grep.
        made.width = _UNBOUNDED
    return made


def table(headings: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """A heading that ends in `>` is of a column of numbers. Empty columns are left out."""
    from rich import box
    from rich.table import Table
    from rich.text import Text

    cells = [["" if cell is None else plain(cell) for cell in row] for row in rows]
    used = [column for column in range(len(headings)) if any(row[column] for row in cells)]
    made = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in (headings[column] for column in used):
        figures = heading.endswith(">")
        made.add_column(
            heading.removesuffix(">"), justify="right" if figures else "left", overflow="fold"
        )
    for row in cells:
        made.add_row(*(Text(row[column]) for column in used))
    console().print(made)


@contextmanager
def progress(title: str, shown: bool = True) -> Iterator[Callable[["Update"], None]]:
    """On standard error: a bar in a terminal or a notebook, and else a line for each change."""
    output = console(stderr=True)
    output.quiet = not shown
    style = _bar if shown and (output.is_terminal or output.is_jupyter) else _lines
    with style(output, plain(title)) as report:
        yield report


@contextmanager
def _lines(output: "Console", title: str) -> Iterator[Callable[["Update"], None]]:
    last = ""

    def report(update: "Update") -> None:
        nonlocal last
        if (line := plain(f"{title}: {update.summary}. {update.note}".strip())) != last:
            output.print(last := line)

    yield report


@contextmanager
def _bar(output: "Console", title: str) -> Iterator[Callable[["Update"], None]]:
    from rich import progress as bars
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(20),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TimeRemainingColumn(),
        console=output,
        speed_estimate_period=600,
    )
    task = bar.add_task(title, total=1)
    with Live(bar, console=output, refresh_per_second=4) as live:

        def report(update: "Update") -> None:
            bar.update(task, completed=update.fraction)
            standing = Text(plain(f"{update.summary}. {update.note}"), "dim")
            live.update(Group(bar, standing))

        yield report
