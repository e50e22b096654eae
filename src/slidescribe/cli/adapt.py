from pathlib import Path
from typing import Annotated, Unpack

from typer import Argument, Exit, Option

from slidescribe.cli import options
from slidescribe.cli.output import print_by_cause, print_table, print_text
from slidescribe.workflows.steps.arguments import InputOptions


@options.with_shared
def command(
    inputs: Annotated[list[Path], Argument(metavar="INPUT", help="Your slides or feature files, or folders of them.")],
    reports: Annotated[Path, Argument(metavar="REPORTS", help="Their reports, or a run that you have reviewed.")],
    model: Annotated[Path, Option("--model", "-m", metavar="MODEL", help="The model to adapt. It is not changed.")],
    output: Annotated[Path, Option("--output", "-o", metavar="NEW", help="The folder for the adapted model.")],
    report_column: options.ReportColumn = "report",
    seed: options.Seed = 0,
    **shared: Unpack[InputOptions],
) -> None:
    """Adapt a model to your laboratory from a few dozen cases, and show before and after on held-out patients.

    `slidescribe suggest` lists the cases that are most worth labelling for it.
    """
    from slidescribe.workflows.adapt import adapt

    adaptation = adapt(inputs, reports, model, output, report_column=report_column, seed=seed, **shared)
    results = adaptation.results
    if adaptation.left_out:
        print_by_cause(adaptation.left_out, f"Left out: {len(adaptation.left_out):,}")
        print_text()
    title = f"{results.before.cases:,} cases of {results.patients:,} held-out patients"
    print_table(["", "Before", "After"], results.comparison(), title)
    if not results.is_worse:
        print_text(results.verdict)
    if results.caveat:
        print_text(results.caveat, "yellow")
    print_text(f"The adapted model is in {output}, and its card is README.md there.")
    if adaptation.failed:
        raise Exit(1)
