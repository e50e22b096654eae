"""Results go to standard output; progress, notes and errors to standard error. Users' text is never markup."""

import json
import logging
import re
import shlex
import sys
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from slidescribe import progress

if TYPE_CHECKING:
    from rich.console import Console
    from rich.progress import Progress

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_PIPED_WIDTH = 200
_FIRST_LOG_LINE_S, _LOG_INTERVAL_S = 5, 30


@cache
def _console(stderr: bool = False) -> "Console":
    from rich.console import Console

    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPED_WIDTH
    return console


def _printable(text: object) -> str:
    return _CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", str(text).replace("\r\n", "\n"))


def quoted(path: Path) -> str:
    """For a command that the user may paste. With forward slashes, Windows's shells need no quotes either."""
    return shlex.quote(path.as_posix())


def print_text(text: str = "", style: str | None = None) -> None:
    _console().print(_printable(text), style=style, soft_wrap=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=1))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
    """Print None as a dash, and floats to three decimals. Columns of numbers are right-aligned."""
    from rich import box
    from rich.table import Table

    body = list(rows)
    table = Table(title=title, title_justify="left", title_style="bold", box=box.SIMPLE_HEAD, show_edge=False)
    for column, header in enumerate(headers):
        numeric = all(isinstance(row[column], int | float | None) for row in body)
        table.add_column(_printable(header), justify="right" if numeric else "left", overflow="fold")
    for row in body:
        table.add_row(*("-" if c is None else f"{c:.3f}" if isinstance(c, float) else _printable(c) for c in row))
    _console().print(table)


def print_by_cause(causes: Iterable[tuple[str, str]], title: str) -> None:
    """Each cause once, with the ids that have it, and no table to break long ids."""
    ids_by_cause = defaultdict(list)
    for id, cause in causes:
        ids_by_cause[cause].append(id)
    print_text(title, "bold")
    for cause, ids in ids_by_cause.items():
        print_text(f"  {', '.join(ids)}: {cause}")


def note(text: str, style: str | None = None) -> None:
    _console(stderr=True).print(_printable(text), style=style, soft_wrap=True)


def complain(text: str) -> None:
    note(f"Error: {text}", "red")


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            note(f"Warning: {record.getMessage()}", "yellow")
        else:
            note(record.getMessage())


@cache
def _bars() -> "Progress":
    from rich import progress as columns

    return columns.Progress(
        columns.TextColumn("{task.description}", markup=False),
        columns.BarColumn(),
        columns.TaskProgressColumn(),
        columns.TimeElapsedColumn(),
        columns.TimeRemainingColumn(),
        columns.TextColumn("{task.fields[detail]}", markup=False),
        console=_console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )


@contextmanager
def _bar(label: str, total: float | None) -> Iterator[progress.Advance]:
    bars = _bars()
    task = bars.add_task(_printable(label), total=total, detail="")
    bars.start()
    try:
        yield lambda steps, detail="": bars.update(task, advance=steps, detail=detail)
    finally:
        bars.remove_task(task)
        if not bars.tasks:
            bars.stop()


@contextmanager
def _log_lines(label: str, total: float | None) -> Iterator[progress.Advance]:
    """Progress for a log file: nothing for a short wait, then a line now and then."""
    started = time.monotonic()
    done, due = 0.0, started + _FIRST_LOG_LINE_S

    def advance(steps: float, /, detail: str = "") -> None:
        nonlocal done, due
        done += steps
        if total and 0 < done < total and (now := time.monotonic()) > due:
            due, left = now + _LOG_INTERVAL_S, timedelta(seconds=round((now - started) * (total - done) / done))
            note(f"{label}: {done / total:.0%}, about {left} left. {detail}".strip())

    yield advance


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the library's progress and log on standard error."""
    logger, handler = logging.getLogger("slidescribe"), _Notes()
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logger.addHandler(handler)
    token = progress.listener.set(_bar if sys.stderr.isatty() else _log_lines)
    try:
        yield
    finally:
        progress.listener.reset(token)
        logger.removeHandler(handler)
