"""Inspecting one slide, in a worker process, which loads none of the command's own module.

Image libraries are imported where they are used: only the workers need them, and the parent would wait for them too.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from slidescribe.cases.case import Source
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.parallel.map_slides import current_worker
from slidescribe.results import Row
from slidescribe.slides.scale import ScaleSource

if TYPE_CHECKING:
    from slidescribe.slides.slide import Slide
    from slidescribe.slides.survey import Survey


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


Found = tuple[Inspection, bytes | None]
"""With the thumbnail of its overlay, where one was drawn."""


@dataclass(frozen=True)
class InspectSlide:
    fallback_mpp: float | None
    folder: Path | None

    def __call__(self, source: Source) -> Found:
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
