"""Which pixels of an overview are tissue, and which are ink or other marks.

Every rule looks only at a pixel's colour and its close surroundings. A threshold taken from the whole slide, such as
Otsu's, would drop pale tissue whenever there is dark tissue or ink beside it.
"""

from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
from numpy.typing import NDArray

from slidescribe.slides.level import Box, Pixels
from slidescribe.slides.stain import Colour, Density, glass_colour, optical_density
from slidescribe.slides.threads import map_ahead

Mask = NDArray[np.bool_]

# Optical densities.
_FAINTEST = 0.02
_PLAINLY_STAINED = 0.04
_FAINTLY_STAINED = 0.008
_WALL_CONTRAST = 0.025
_FAINTEST_INK = 0.12
_OPAQUE = 1.2

# Optical densities as shares of that of green.
_LEAST_MAGENTA = 0.12
_MOST_RED = 1.1
_MOST_BLUE = 0.95
_RED_INK_LEAST_BLUE = 0.72
_RED_INK_MOST_RED = 0.2

_NARROWEST_STROKE_UM = 40
_INK_FRINGE_UM = 16
_WIDEST_GAP_UM = 24
_WIDEST_WALL_UM = 40
_LARGEST_FAT_CELL_UM2 = 15_000
_LARGEST_SPECK_UM2 = 1_500

_BLOCK_PX = 512
_MARGIN_PX = 24


class Kind(IntEnum):
    GLASS = 0
    TISSUE = 1
    MARK = 2
    """Ink, a coverslip's edge, a black margin, or a stain that is not H&E."""


@dataclass(frozen=True)
class TissueMap:
    kinds: NDArray[np.uint8]
    """The Kind of each pixel of the overview."""
    mpp: float
    glass: Colour

    def area_mm2(self, kind: Kind) -> float:
        return int(np.count_nonzero(self.kinds == kind.value)) * (self.mpp / 1000) ** 2


def find_tissue(overview: Pixels, mpp: float, threads: int | None = None) -> TissueMap:
    glass = glass_colour(overview)
    whole = Box(0, 0, overview.shape[1], overview.shape[0])
    blocks = [cell.clipped_to(whole) for cell in whole.cells(_BLOCK_PX, _BLOCK_PX)]

    def classify(block: Box) -> NDArray[np.uint8]:
        left, top, right, bottom = block
        view = Box(left - _MARGIN_PX, top - _MARGIN_PX, right + _MARGIN_PX, bottom + _MARGIN_PX).clipped_to(whole)
        return _classify(overview[view.within(whole)], glass, mpp)[block.within(view)]

    kinds = np.zeros(overview.shape[:2], np.uint8)
    for block, found in zip(blocks, map_ahead(classify, blocks, threads), strict=True):
        kinds[block.within(whole)] = found
    return TissueMap(kinds, mpp, glass)


def _classify(pixels: Pixels, glass: Colour, mpp: float) -> NDArray[np.uint8]:
    kinds = np.zeros(pixels.shape[:2], np.uint8)
    if pixels[..., 1].min() > glass[1] * np.exp(-_FAINTEST):
        return kinds
    density = optical_density(pixels, glass)
    hue = _has_stain_hue(density)
    marks = _marks(density, hue, mpp)
    tissue = _morph(_stained(density, mpp) & hue & ~marks, cv2.MORPH_CLOSE, _WIDEST_GAP_UM / mpp)
    tissue |= _small_parts(~tissue, _LARGEST_FAT_CELL_UM2 / mpp**2, connectivity=4)
    tissue &= ~marks
    tissue &= ~_small_parts(tissue, _LARGEST_SPECK_UM2 / mpp**2, connectivity=8)
    kinds[tissue], kinds[marks] = Kind.TISSUE, Kind.MARK
    return kinds


def _has_stain_hue(density: Density) -> Mask:
    red, green, blue = density
    return (density.magenta > _LEAST_MAGENTA * green) & (red < _MOST_RED * green) & (blue < _MOST_BLUE * green)


def _stained(density: Density, mpp: float) -> Mask:
    """A faint tint counts only in thin lines, as the walls of fat cells are. Spread wide, it is uneven lighting."""
    magenta = density.magenta
    walls = cv2.morphologyEx(density.green, cv2.MORPH_TOPHAT, _disc(_WIDEST_WALL_UM / mpp)) > _WALL_CONTRAST
    return (magenta > _PLAINLY_STAINED) | (walls & (magenta > _FAINTLY_STAINED))


def _marks(density: Density, stain_hue: Mask, mpp: float) -> Mask:
    """Strokes of a foreign colour. Narrower spots of it, such as red cells and pigment, belong to the tissue."""
    red, green, blue = density
    red_ink = (blue > _RED_INK_LEAST_BLUE * green) & (red < _RED_INK_MOST_RED * green)
    opaque = np.minimum(red, blue) > _OPAQUE
    foreign = (np.maximum(np.maximum(red, green), blue) > _FAINTEST_INK) & (~stain_hue | red_ink | opaque)
    strokes = _morph(foreign, cv2.MORPH_OPEN, _NARROWEST_STROKE_UM / mpp)
    return _morph(strokes, cv2.MORPH_DILATE, 2 * _INK_FRINGE_UM / mpp)


def _disc(width_px: float) -> NDArray[np.uint8]:
    side = max(3, int(width_px / 2) * 2 + 1)
    return np.asarray(cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side)), np.uint8)


def _morph(mask: Mask, operation: int, width_px: float) -> Mask:
    return cv2.morphologyEx(mask.view(np.uint8), operation, _disc(width_px)).view(np.bool_)


def _small_parts(mask: Mask, largest_px: float, connectivity: int) -> Mask:
    _, labels, stats, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8), connectivity=connectivity)
    small: Mask = (stats[:, cv2.CC_STAT_AREA] <= largest_px).take(np.asarray(labels, np.int32))
    return small & mask
