"""The first look at a slide: its scale, its tissue, where the tiles go, and whether it is fit to report on."""

from dataclasses import dataclass, field
from typing import Literal

from slidescribe.cases.case import Source
from slidescribe.slides.grid import Tiler, Tiles, TileSpec
from slidescribe.slides.overview import read_overview
from slidescribe.slides.scale import ScaleSource, resolve_scale
from slidescribe.slides.slide import Slide
from slidescribe.slides.tissue import Kind, find_tissue

__all__ = ["Survey", "TileSpec", "Tiles", "survey_slide"]


@dataclass(frozen=True)
class Survey:
    id: str
    status: Literal["ok", "inadequate"]
    reason: str | None
    mpp: float
    mpp_source: ScaleSource
    tissue_mm2: float
    warnings: tuple[str, ...]
    tiles: Tiles = field(repr=False)


def survey_slide(
    slide: Slide, source: Source, spec: TileSpec, fallback_mpp: float | None = None, threads: int | None = None
) -> Survey:
    scale = resolve_scale(slide.stated_scale, source, fallback_mpp)
    overview = read_overview(slide, scale.mpp, threads)
    tissue = find_tissue(overview.pixels, overview.mpp, threads)
    side_px = round(spec.tile_px * spec.mpp / scale.mpp)
    tiles = Tiler(slide.size_px, overview.downsample, side_px, spec.min_tissue_share).place(tissue.kinds == 1)
    reason = None if len(tiles) else "No tissue was found."
    status = "inadequate" if reason else "ok"
    return Survey(
        source.id, status, reason, scale.mpp, scale.source, tissue.area_mm2(Kind.TISSUE), scale.warnings, tiles
    )
