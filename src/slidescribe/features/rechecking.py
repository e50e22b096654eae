"""Whether features that an earlier release made still stand for their slide, as it is read today."""

import math

import numpy as np

from slidescribe.cases.case import Source
from slidescribe.cases.stains import is_another_stain
from slidescribe.features.file import FeatureFile
from slidescribe.features.store import scale_option
from slidescribe.slides.level import Box
from slidescribe.slides.slide import open_slide
from slidescribe.slides.survey import SAME_TISSUE_WITHIN, Survey, survey_slide
from slidescribe.slides.tiles import TileSpec
from slidescribe.slides.tissue import PixelClass

_SAME_MPP_WITHIN = 0.01


def still_fits(file: FeatureFile, source: Source, fallback_mpp: float | None, threads: int | None = None) -> bool:
    """Whether the slide has the same size, focal plane, scale and verdict, and the file's tiles lie on its tissue.

    Raises CaseError where the slide cannot be read.
    """
    record, made_with = file.record, file.provenance
    assert record and made_with.mpp and made_with.tile_px
    fallback_mpp = scale_option(file, fallback_mpp)
    with open_slide(source.path) as slide:
        survey = survey_slide(slide, source, TileSpec(made_with.mpp, made_with.tile_px), fallback_mpp, threads)
    if survey.reason or file.reason:
        return bool(survey.reason and file.reason and is_another_stain(survey.reason) == is_another_stain(file.reason))
    corners = file.read().coords
    assert corners is not None
    stored = [Box(x, y, x + record.side_px, y + record.side_px) for x, y in corners.astype(int).tolist()]
    return (
        slide.size_px == record.slide_size_px
        and slide.is_first_plane
        and math.isclose(survey.mpp, record.slide_mpp, rel_tol=_SAME_MPP_WITHIN)
        and record.tissue_mm2 <= (1 + SAME_TISSUE_WITHIN) * survey.tissue_mm2
        and _tissue_px(survey, stored) >= (1 - SAME_TISSUE_WITHIN) * _tissue_px(survey, survey.tiles.boxes())
    )


def _tissue_px(survey: Survey, tiles: list[Box]) -> int:
    """How many of the overview's pixels of tissue lie in these tiles."""
    tissue = survey.tissue.mask(PixelClass.TISSUE)
    whole = Box(0, 0, *tissue.shape[::-1])
    parts = (tile.scaled(1 / survey.overview.downsample).clipped_to(whole) for tile in tiles)
    return sum(int(np.count_nonzero(tissue[part.within(whole)])) for part in parts)
