from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slidescribe.cli import options
from slidescribe.cli.output import note, print_text, quoted


def command(
    name: Annotated[str, Argument(metavar="NAME_OR_FILE", help="cap, rcpath, reg, or a style file.")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Copy a shipped style here, to change it.")
    ] = None,
    vocabulary: options.Vocabulary = None,
) -> None:
    """Show sample drafts in a report style, check a style file, or copy one to change it."""
    from slidescribe.workflows.style import style

    print_text("\n\n---\n".join(style(name, output, vocabulary=vocabulary)))
    if output:
        note(f"\nWrote {output}. Change it, then give it as --style {quoted(output)}.")
