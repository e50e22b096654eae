"""Preprocessing one slide: its scale, its tissue mask, its tile coordinates and its adequacy."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from slidescribe.cases.case import Source
from slidescribe.errors import CaseError
from slidescribe.slides import limits
from slidescribe.slides.fat import with_fat
from slidescribe.slides.overview import Overview, read_overview
from slidescribe.slides.quality import Screening, is_too_coarse, measure_tiles
from slidescribe.slides.scale import ScaleSource, resolve_scale
from slidescribe.slides.slide import Slide
from slidescribe.slides.tiles import Tiler, Tiles, TileSpec
from slidescribe.slides.tissue import PixelClass, TissueMap, find_tissue, stained_otherwise_mm2

__all__ = ["SAME_TISSUE_WITHIN", "Survey", "TileSpec", "Tiles", "survey_slide"]

SAME_TISSUE_WITHIN = 0.1
"""Another coding of a slide, or another grid over it, changes its tissue by a few hundredths."""

_SAMPLE_TILES = 24
_CHECK_THE_SCALE = "Check its scale, or export a part of it."


@dataclass(frozen=True)
class Survey:
    id: str
    status: Literal["ok", "inadequate"]
    reason: str | None
    mpp: float
    mpp_source: ScaleSource
    tissue_mm2: float
    unreadable_mm2: float
    sample_is_damaged: bool
    """Whether a sampled tile is damaged. An overview read from a pyramid cannot show that."""
    warnings: tuple[str, ...]
    tiles: Tiles = field(repr=False)
    """An inadequate slide keeps its tiles where it has any, for whoever overrules the verdict."""
    overview: Overview = field(repr=False)
    tissue: TissueMap = field(repr=False)


def survey_slide(
    slide: Slide, source: Source, spec: TileSpec, fallback_mpp: float | None = None, threads: int | None = None
) -> Survey:
    """Raises CaseError where the slide has no scale, or nothing in it can be read."""
    scale = resolve_scale(slide.stated_scale, source, fallback_mpp)
    pixel_mm2 = (scale.mpp / 1000) ** 2
    limits.require_at_most(limits.SLIDE_MM2, math.prod(slide.size_px) * pixel_mm2, "mm² of glass", _CHECK_THE_SCALE)
    overview = read_overview(slide, scale.mpp, threads)
    tissue = find_tissue(
        overview.pixels, overview.mpp, threads, has_ringing=overview.has_ringing, scenes=overview.scenes
    )
    is_dark = overview.is_dark_field
    if not (is_dark or is_too_coarse(scale.mpp, spec.mpp)):
        tissue = with_fat(tissue, slide, overview, threads)
    screening = Screening(
        mpp=scale.mpp,
        wanted_mpp=spec.mpp,
        is_dark_field=is_dark,
        dimmest_glass=tissue.dimmest_glass,
        tissue_mm2=tissue.area_mm2(PixelClass.TISSUE),
        artefacts_mm2=tissue.area_mm2(PixelClass.ARTEFACT),
        unreadable_mm2=sum(part.area for part in overview.unreadable) * pixel_mm2,
    )
    if screening.unreadable_mm2 and not screening.tissue_mm2:
        raise CaseError(
            f"The file is damaged: {screening.unreadable_mm2:.3g} mm² is unreadable. Copy or scan it again."
        )
    if screening.has_too_little_tissue:
        screening = replace(screening, stained_otherwise_mm2=stained_otherwise_mm2(overview.pixels, tissue))

    tiles = Tiles(side_px=round(spec.tile_px * spec.mpp / scale.mpp))
    if not (is_dark or is_too_coarse(scale.mpp, spec.mpp)):
        tiles = Tiler(slide.size_px, overview.downsample, tiles.side_px, spec.min_tissue_share).place(
            tissue.mask(PixelClass.TISSUE)
        )
        limits.require_at_most(limits.TILES, len(tiles), "tiles of tissue", _CHECK_THE_SCALE)
        screening = replace(screening, sample=measure_tiles(slide, _sample(tiles), scale.mpp, tissue.glass, threads))
    return Survey(
        id=source.id,
        status="inadequate" if screening.reason else "ok",
        reason=screening.reason,
        mpp=scale.mpp,
        mpp_source=scale.source,
        tissue_mm2=screening.tissue_mm2,
        unreadable_mm2=screening.unreadable_mm2,
        sample_is_damaged=any(tile.unreadable_share for tile in screening.sample),
        warnings=(*slide.warnings, *scale.warnings, *screening.warnings),
        tiles=tiles,
        overview=overview,
        tissue=tissue,
    )


def _sample(tiles: Tiles) -> Tiles:
    """Tiles at even steps through the tissue's area, so that each stands for as much of it."""
    if len(tiles) <= _SAMPLE_TILES:
        return tiles
    area_so_far = tiles.tissue_share.cumsum(dtype=np.float64)
    steps = (np.arange(_SAMPLE_TILES) + 0.5) / _SAMPLE_TILES * area_so_far[-1]
    return tiles.take(np.searchsorted(area_so_far, steps))
