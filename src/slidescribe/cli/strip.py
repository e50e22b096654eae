from pathlib import Path
from typing import Annotated

from typer import Argument

from slidescribe.cli.output import print_text


def command(model: Annotated[Path, Argument(metavar="MODEL", help="A model that version 0.1 trained.")]) -> None:
    """Move an older model's training cases to a private folder beside it, so that the model can be shared."""
    from slidescribe.workflows.strip import strip

    stripped = strip(model)
    if stripped.changed:
        print_text(f"The training cases of {model} are now in {stripped.private}. Keep that folder to yourself.")
    else:
        print_text(f"{model} holds no training cases, so nothing was changed.")
