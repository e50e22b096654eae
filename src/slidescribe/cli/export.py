from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slidescribe.cli import options
from slidescribe.cli.output import note
from slidescribe.cli.review import Slides

_FORMATS = "submission (REG's form, with best guesses), json, csv, fhir, html (to print) or geojson (for QuPath)."


def command(
    source: Annotated[Path, Argument(metavar="REPORTS_OR_RUN", help="A reports file, or the folder of a run.")],
    to: Annotated[str, Option(metavar="FORMAT", help=_FORMATS)],
    output: Annotated[Path, Option("--output", "-o", metavar="OUT", help="The file to write; a folder for geojson.")],
    reviewed: Annotated[bool, Option("--reviewed", help="Keep only the accepted and corrected cases.")] = False,
    style: options.Style = None,
    overwrite: options.Overwrite = False,
    slides: Slides = None,
    vocabulary: options.Vocabulary = None,
    id_column: options.IdColumn = "id",
    report_column: options.ReportColumn = "report",
) -> None:
    """Write reports or drafts as a submission, JSON, CSV, FHIR or a page to print, or their evidence for QuPath."""
    from slidescribe.workflows.export import export

    records = export(
        source,
        output,
        to=to,
        reviewed=reviewed,
        style=style,
        overwrite=overwrite,
        slides=slides,
        vocabulary=vocabulary,
        id_column=id_column,
        report_column=report_column,
    )
    note(f"Wrote {len(records):,} case{'s' * (len(records) != 1)} to {output}.")
