from pathlib import Path
from typing import Annotated

import typer

from slidescribe.cli import options
from slidescribe.cli.output import note


def command(
    source: Annotated[Path, typer.Argument(metavar="REPORTS_OR_RUN", help="A reports file, or the folder of a run.")],
    to: Annotated[
        str, typer.Option(metavar="FORMAT", help="submission (REG's form, with best guesses), json, csv or fhir.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="OUT", help="The file to write.")],
    vocabulary: options.Vocabulary = None,
    id_column: options.IdColumn = "id",
    report_column: options.ReportColumn = "report",
) -> None:
    """Write reports or drafts as a challenge submission, JSON, CSV or FHIR."""
    from slidescribe.workflows.export import export

    records = export(source, to, output, vocabulary=vocabulary, id_column=id_column, report_column=report_column)
    note(f"Wrote {len(records):,} report{'s' * (len(records) != 1)} to {output}.")
