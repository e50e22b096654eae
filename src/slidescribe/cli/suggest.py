from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Option

from slidescribe.cli import options
from slidescribe.cli.output import note, print_text
from slidescribe.workflows.steps.arguments import InputOptions


@options.with_shared
def command(
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help="Your slides or feature files, or folders of them.")],
    model: Annotated[Path, Option("--model", "-m", metavar="MODEL", help="The model that you will adapt.")],
    count: Annotated[int, Option(metavar="N", min=1, help="How many cases to list.")] = 40,
    **shared: Unpack[InputOptions],
) -> None:
    """List the unlabelled cases that are most worth labelling for `adapt`, the best first."""
    from slidescribe.workflows.suggest import suggest

    for draft in suggest(inputs, model, count=count, **shared):
        print_text(draft.id)
    note("These stand for the most cases that the model doubts. Label them, and run `slidescribe adapt`.")
