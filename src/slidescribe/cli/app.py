"""The `slidescribe` command. A command's module imports its workflow only when it runs, so that help is instant."""

import atexit
import gc
import io
import sys
from importlib import import_module
from typing import Annotated

import typer

from slidescribe.cli.output import complain, showing_progress
from slidescribe.errors import DISK_FULL, SlidescribeError, is_disk_full
from slidescribe.garbage import OBJECTS_BETWEEN_COLLECTIONS

COMMANDS = {
    "Start": ("demo", "list"),
    "From slides to reports": ("inspect", "embed", "train", "report", "review", "export", "style"),
    "Move a model to another laboratory": ("suggest", "adapt", "strip"),
    "Check and score": ("lint", "score", "compare"),
    "Run a benchmark": ("curate", "leaderboard"),
}

app = typer.Typer(
    help="Draft structured pathology reports from whole-slide images. For research, not for diagnosis.",
    no_args_is_help=True,
    # Locals would put report text into a traceback that people paste in public.
    pretty_exceptions_enable=False,
)
for panel, names in COMMANDS.items():
    for name in names:
        app.command(name, rich_help_panel=panel)(import_module(f"slidescribe.cli.{name}").command)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"slidescribe {version('slidescribe')}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def run() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Nothing need be collected on the way out.
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows redirects output in a code page that may lack the letters of an id.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with showing_progress():
            app()
    except SlidescribeError as error:
        complain(str(error))
        sys.exit(2)
    except OSError as error:
        # Windows denies access to a file that another program has open.
        is_denied = isinstance(error, PermissionError)
        cure = "Check its permissions, and close it in other programs" if is_denied else "Check that path"
        path = error.filename2 or error.filename  # A renaming's first name is our temporary one.
        cause = f"{path}: {error.strerror}. {cure}." if path else str(error)
        complain(DISK_FULL if is_disk_full(error) else cause)
        sys.exit(2)
