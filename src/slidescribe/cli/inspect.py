from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Unpack

from typer import Argument, Exit, Option

from slidescribe.cli import options
from slidescribe.cli.output import note, print_by_cause, print_json, print_table
from slidescribe.workflows.steps.arguments import SlideOptions

if TYPE_CHECKING:
    from slidescribe.workflows.steps.inspection import Inspection


@options.with_shared
def command(
    slides: Annotated[list[Path], Argument(metavar="SLIDES", help="Slides, or folders of them.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Write overlays, each tile's quality and a contact sheet here."),
    ] = None,
    json: options.Json = False,
    **shared: Unpack[SlideOptions],
) -> None:
    """Show the scale, tissue and quality of each slide."""
    from slidescribe.workflows.inspect import inspect

    found = inspect(slides, output, **shared)
    counts = Counter(inspection.status for inspection in found)
    if json:
        print_json([asdict(inspection) for inspection in found])
    else:
        print_table(["Slide", "Status", "µm/px", "From", "Tissue mm²", "Tiles"], map(_row, found))
        if remarks := [(one.id, remark) for one in found for remark in (one.reason, *one.warnings) if remark]:
            print_by_cause(remarks, "\nRemarks")
        note(", ".join(f"{count:,} {status}" for status, count in counts.most_common()) + ".")
    if counts["failed"]:
        raise Exit(1)


def _row(one: "Inspection") -> list[object]:
    return [one.id, one.status, one.mpp, one.mpp_source, one.tissue_mm2, one.tiles]
