"""The scale, tissue and quality of each slide, with pictures if asked."""

import logging
from pathlib import Path
from typing import Unpack

from slidescribe.cases.case import Source
from slidescribe.files import PathLike, Paths
from slidescribe.outputs import check_output
from slidescribe.parallel.map_slides import Failure, Machine, map_slides
from slidescribe.results import Results
from slidescribe.slides.discovery import find_slides
from slidescribe.slides.scale import check_fallback_mpp
from slidescribe.workflows.steps.arguments import SlideOptions, checking_arguments
from slidescribe.workflows.steps.inspection import Found, Inspection, InspectSlide
from slidescribe.workflows.steps.tables import Tables

log = logging.getLogger(__name__)


@checking_arguments
def inspect(
    slides: Paths,
    output: PathLike | None = None,
    **options: Unpack[SlideOptions],
) -> Results[Inspection]:
    """Look over slides, or folders of them. A slide that cannot be read is listed as failed.

    The folder `output` gets an overlay and a table of tile quality for each slide, and contact sheets of them all.
    """
    check_fallback_mpp(options["mpp"])
    check_output(output)
    machine = Machine(workers=options["workers"], scheduler=options["scheduler"])
    found = Tables.of(options).every_slide(find_slides(slides))
    sources = [Source(one.id, one.path.absolute(), one.mpp) for one in found]
    folder = Path(output).absolute() if output else None
    if folder:
        folder.mkdir(parents=True, exist_ok=True)

    results = dict(map_slides(InspectSlide(options["mpp"], folder), sources, machine, "Inspecting slides"))
    in_order = [
        (Inspection(result.id, "failed", result.reason), None) if isinstance(result, Failure) else result
        for result in map(results.__getitem__, sources)
    ]
    if folder:
        _write_contact_sheets(in_order, folder)
        log.info("Overlays, tile tables and the contact sheet are in %s.", output)
    return Results(inspection for inspection, _ in in_order)


def _write_contact_sheets(results: list[Found], folder: Path) -> None:
    from slidescribe.slides.overlay import Thumbnail, write_contact_sheets

    def caption(one: Inspection) -> str:
        return one.reason or " ".join([f"{one.tissue_mm2:.2f} mm², {one.tiles:,} tiles.", *one.warnings])

    write_contact_sheets([Thumbnail(one.id, one.status, caption(one), thumbnail) for one, thumbnail in results], folder)
