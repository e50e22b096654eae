import textwrap
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from typer import Argument, Exit, Option

from slidescribe.cli import options
from slidescribe.cli.output import note, print_by_cause, print_text, quoted
from slidescribe.workflows.steps.arguments import InputOptions

if TYPE_CHECKING:
    from slidescribe.runs.draft import Draft

_STYLES = {"confident": "bold green", "uncertain": "bold yellow"}


@options.with_shared
def command(
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help="Slides or feature files, or folders of them.")],
    model: Annotated[
        Path, Option("--model", "-m", metavar="MODEL", help="The folder that `train` wrote, or owner/name on the hub.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="RUN", help="Keep the drafts in this folder instead of printing.")
    ] = None,
    organ: Annotated[str | None, Option(metavar="NAME", help="The organ, where it is known.")] = None,
    procedure: Annotated[str | None, Option(metavar="NAME", help="The procedure, where it is known.")] = None,
    style: options.Style = None,
    **shared: Unpack[InputOptions],
) -> None:
    """Draft a report for each case, with its doubt written into it."""
    from slidescribe.workflows.steps.head_start import embedder_starting

    with embedder_starting():
        from slidescribe.runs.draft import Status
        from slidescribe.workflows.report import report

        drafts = report(inputs, model, output, organ=organ, procedure=procedure, style=style, **shared)
    counts = Counter(draft.status for draft in drafts)
    tally = ", ".join(f"{counts[status]:,} {status.replace('_', ' ')}" for status in Status if counts[status])
    if output:
        if unread := [d for d in drafts if d.status in (Status.FAILED, Status.INADEQUATE)]:
            print_by_cause(((draft.id, f"{draft.status}: {draft.reason}") for draft in unread), "Not read")
        print_text(f"{tally}. The drafts are in {output}.")
    else:
        print_drafts(drafts)
        note(f"{tally}.")
    if trained_on := sum(draft.trained_on for draft in drafts):
        note(f"The model was trained on {trained_on:,} of these cases, so they flatter it.", "yellow")
    run, first = (quoted(output), "run") if output else ("RUN", "add -o RUN, then run")
    note(f"To check the drafts against their slides, {first}: slidescribe review {run}")
    note(f"For a submission of best guesses: slidescribe export {run} --to submission -o submission.json")
    if counts[Status.FAILED]:
        raise Exit(1)


def print_drafts(drafts: Iterable["Draft"]) -> None:
    from slidescribe.models.uncertainty.drafts import percent

    for draft in drafts:
        heading = [draft.id, draft.status.replace("_", " ")]
        if draft.fields_confidence is not None:
            heading.append(f"confidence {percent(draft.fields_confidence)}")
        if draft.trained_on:
            heading.append("the model was trained on this case")
        print_text("  ·  ".join(heading), _STYLES.get(draft.status, "bold red"))
        print_text(textwrap.indent(draft.report, "  "))
        chances = [f"{field.label} {percent(field.probability)}" for field in draft.field_probabilities]
        if draft.cancer_probability is not None:
            print_text("  " + "  ·  ".join([*chances, f"Any cancer {percent(draft.cancer_probability)}"]), "dim")
        if positive := [slide.slide for slide in draft.slide_probabilities if slide.positive]:
            print_text(f"  Positive slides: {', '.join(positive)}")
        for warning in draft.warnings:
            print_text(f"  Warning: {warning}", "yellow")
        print_text()
