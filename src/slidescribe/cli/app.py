"""The `slidescribe` command. A command's module imports its workflow only when it runs, so that help is instant."""

import sys
from importlib import import_module

import typer

from slidescribe.cli.output import complain, showing_progress
from slidescribe.errors import SlidescribeError

COMMANDS = ("demo", "inspect", "embed", "train", "report", "score", "lint", "export", "leaderboard", "list")

app = typer.Typer(
    help="Draft structured pathology reports from whole-slide images. For research, not for diagnosis.",
    no_args_is_help=True,
    # Locals would put report text into a traceback that people paste in public.
    pretty_exceptions_enable=False,
)
for name in COMMANDS:
    try:
        app.command(name)(import_module(f"slidescribe.cli.{name}").command)
    except ModuleNotFoundError:
        continue


def main() -> None:
    try:
        with showing_progress():
            app()
    except SlidescribeError as error:
        complain(str(error))
        sys.exit(2)
    except OSError as error:
        complain(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        sys.exit(2)
