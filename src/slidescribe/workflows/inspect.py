"""The scale, tissue and quality of each slide, with pictures if asked.

Image libraries are imported where they are used: only the workers need them, and the parent would wait for them too.
"""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, Unpack

from slidescribe.cases.case import Source
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.files import PathLike, Paths
from slidescribe.outputs import check_output
from slidescribe.parallel.map_slides import Failure, Machine, current_worker, map_slides
from slidescribe.results import Results, Row
from slidescribe.slides.discovery import find_slides
from slidescribe.slides.scale import ScaleSource, check_fallback_mpp
from slidescribe.workflows.steps.arguments import SlideOptions, checking_arguments
from slidescribe.workflows.steps.tables import Tables

if TYPE_CHECKING:
    from slidescribe.slides.slide import Slide
    from slidescribe.slides.survey import Survey

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Inspection:
    id: str
    status: Literal["ok", "inadequate", "failed"]
    reason: str | None = None
    mpp: float | None = None
    mpp_source: ScaleSource | None = None
    tiles: int = 0
    tissue_mm2: float | None = None
    unreadable_mm2: float | None = None
    warnings: tuple[str, ...] = ()

    def as_row(self) -> Row:
        return vars(self) | {"warnings": " ".join(self.warnings)}


_Found = tuple[Inspection, bytes | None]
"""With the thumbnail of its overlay, where one was drawn."""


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
    cohort = Tables.of(options).join(find_slides(slides), keep_stains=True)
    sources = [Source(one.id, one.path.absolute(), one.mpp) for case in cohort.cases for one in case.sources]
    folder = Path(output).absolute() if output else None
    if folder:
        folder.mkdir(parents=True, exist_ok=True)

    results = dict(map_slides(_InspectSlide(options["mpp"], folder), sources, machine, "Inspecting slides"))
    in_order = [
        (Inspection(result.id, "failed", result.reason), None) if isinstance(result, Failure) else result
        for result in map(results.__getitem__, sources)
    ]
    if folder:
        _write_contact_sheets(in_order, folder)
        log.info("Overlays, tile tables and the contact sheet are in %s.", output)
    return Results(inspection for inspection, _ in in_order)


@dataclass(frozen=True)
class _InspectSlide:
    fallback_mpp: float | None
    folder: Path | None

    def __call__(self, source: Source) -> _Found:
        from slidescribe.slides.slide import open_slide
        from slidescribe.slides.survey import TileSpec, survey_slide

        with open_slide(source.path) as slide:
            survey = survey_slide(slide, source, TileSpec(), self.fallback_mpp, current_worker().threads)
            thumbnail = _write_details(slide, survey, self.folder) if self.folder else None
        inspection = Inspection(
            id=survey.id,
            status=survey.status,
            reason=survey.reason,
            mpp=survey.mpp,
            mpp_source=survey.mpp_source,
            tiles=len(survey.tiles),
            tissue_mm2=round(survey.tissue_mm2, 6),
            unreadable_mm2=round(survey.unreadable_mm2, 6),
            warnings=survey.warnings,
        )
        return inspection, thumbnail


def _write_details(slide: "Slide", survey: "Survey", folder: Path) -> bytes:
    """Measure every tile, write their table and the overlay, and return its thumbnail."""
    from slidescribe.slides.overlay import draw_overlay, save_picture, thumbnail_of
    from slidescribe.slides.quality import TileQuality, measure_tiles

    tiles = survey.tiles
    qualities = measure_tiles(slide, tiles, survey.mpp, survey.tissue.glass, current_worker().threads)
    rows = (
        [*corner, tiles.side_px, *(round(value, 3) for value in (share, *quality))]
        for corner, share, quality in zip(tiles.coords.tolist(), tiles.tissue_share.tolist(), qualities, strict=True)
    )
    write_csv(folder / f"{survey.id}.tiles.csv", ["x", "y", "side_px", "tissue_share", *TileQuality._fields], rows)
    overlay = draw_overlay(slide, survey, qualities)
    save_picture(overlay, folder / f"{survey.id}.png")
    return thumbnail_of(overlay)


def _write_contact_sheets(results: list[_Found], folder: Path) -> None:
    from slidescribe.slides.overlay import Thumbnail, write_contact_sheets

    def caption(one: Inspection) -> str:
        return one.reason or " ".join([f"{one.tissue_mm2:.2f} mm², {one.tiles:,} tiles.", *one.warnings])

    write_contact_sheets([Thumbnail(one.id, one.status, caption(one), thumbnail) for one, thumbnail in results], folder)
