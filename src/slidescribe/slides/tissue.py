"""Which pixels of an overview are tissue, and which are ink or other artefacts.

Every rule looks only at a pixel's colour and its close surroundings. A threshold taken from the whole slide, such as
Otsu's, would drop pale tissue whenever there is dark tissue or ink beside it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from slidescribe.slides.artefacts import FAINTEST_ARTEFACT, find_artefacts, is_reddish
from slidescribe.slides.level import WHITE, Box, Pixels
from slidescribe.slides.morphology import Mask, disc, label_parts, morph
from slidescribe.slides.stain import Colour, OpticalDensity, glass_colour, optical_density
from slidescribe.slides.threads import map_ahead

# Optical densities.
_PLAINLY_STAINED = 0.035
_FAINTLY_STAINED = 0.008
# A pixel this much paler than its neighbour is mostly the glass beside it.
_LEAST_SHARE_OF_NEIGHBOUR = 0.35
# JPEG spreads about this share of an edge's density over the glass in its block.
_RINGING_SHARE, _RINGING_REACH = 0.1, np.ones((9, 9), np.uint8)

_WIDEST_GAP_UM = 24
_WIDEST_WALL_UM = 40
_LARGEST_FAT_CELL_UM2 = 15_000
_LARGEST_SPECK_UM2 = 1_500
_LARGEST_SMUDGE_UM2 = 50_000
_LEAST_CLEAR_SHARE = 0.1

# Optical densities: the spread of the channels, and how far nuclei stand out.
_FAINTEST_OTHER_STAIN, _FAINTEST_TEXTURE = 0.015, 0.015
_LEAST_TEXTURED_SHARE = 0.2

_BLOCK_PX = 512
_MARGIN_PX = 24


class PixelClass(IntEnum):
    GLASS = 0
    TISSUE = 1
    ARTEFACT = 2
    """Ink, a coverslip's edge, a black margin, or a stain that is not H&E."""


@dataclass(frozen=True)
class TissueMap:
    classes: NDArray[np.uint8]
    """The PixelClass of each pixel of the overview."""
    mpp: float
    scenes: Sequence[Box]
    glass: Sequence[Colour]
    """Of each scene, since each may have been lit differently."""

    def mask(self, pixel_class: PixelClass) -> Mask:
        return np.asarray(self.classes == pixel_class.value)

    def area_mm2(self, pixel_class: PixelClass) -> float:
        return int(np.count_nonzero(self.mask(pixel_class))) * (self.mpp / 1000) ** 2

    @property
    def dimmest_glass(self) -> int:
        """The darkest channel of the glass, in any scene that has tissue."""
        scenes = zip(self.scenes, self.glass, strict=True)
        dimmest = (min(glass) for scene, glass in scenes if PixelClass.TISSUE.value in self.classes[scene.slices])
        return min(dimmest, default=WHITE)


def find_tissue(
    overview: Pixels, mpp: float, threads: int | None = None, *, has_ringing: bool = False, scenes: Sequence[Box] = ()
) -> TissueMap:
    """`scenes` are in the overview's pixels. Without them it is all one."""
    scenes = scenes or [Box(0, 0, overview.shape[1], overview.shape[0])]
    tissue = TissueMap(
        np.zeros(overview.shape[:2], np.uint8), mpp, scenes, [glass_colour(overview[scene.slices]) for scene in scenes]
    )

    def classify(block: _Block) -> NDArray[np.uint8]:
        view = block.box.grown(_MARGIN_PX).clipped_to(block.scene)
        return _classify_near_colour(overview[view.slices], block.glass, mpp, has_ringing)[block.box.within(view)]

    blocks = _blocks(tissue)
    for block, found in zip(blocks, map_ahead(classify, blocks, threads), strict=True):
        tissue.classes[block.box.slices] = found
    return tissue


class _Block(NamedTuple):
    box: Box
    scene: Box
    glass: Colour


def _blocks(tissue: TissueMap) -> list[_Block]:
    scenes = zip(tissue.scenes, tissue.glass, strict=True)
    return [_Block(box, scene, glass) for scene, glass in scenes for box in scene.cells(_BLOCK_PX, _BLOCK_PX)]


def stained_otherwise_mm2(overview: Pixels, tissue: TissueMap) -> float:
    """The area, outside the tissue, that has some colour and the fine texture of cells, as a pale immunostain has.

    Ink and uneven lighting are smooth, and dust is small.
    """
    found_px = 0
    for box, _, glass in _blocks(tissue):
        density = optical_density(overview[box.slices], glass)
        strongest, weakest = density.strongest, np.minimum(np.minimum(density.red, density.green), density.blue)
        coloured = (strongest > _PLAINLY_STAINED) & (strongest - weakest > _FAINTEST_OTHER_STAIN)
        coloured &= tissue.classes[box.slices] != PixelClass.TISSUE.value
        labels, areas = label_parts(morph(coloured, cv2.MORPH_OPEN, _WIDEST_WALL_UM / tissue.mpp), connectivity=8)
        contrast = cv2.morphologyEx(density.green, cv2.MORPH_TOPHAT, disc(_WIDEST_WALL_UM / tissue.mpp))
        is_textured = np.bincount(labels[contrast > _FAINTEST_TEXTURE], minlength=len(areas)) > (
            _LEAST_TEXTURED_SHARE * areas
        )
        found_px += int(areas[1:][is_textured[1:]].sum())
    return found_px * (tissue.mpp / 1000) ** 2


def _classify_near_colour(pixels: Pixels, glass: Colour, mpp: float, has_ringing: bool) -> NDArray[np.uint8]:
    """Most of a slide is bare glass, so rows and columns far from anything else are cut out first."""
    palest = np.multiply(glass, np.exp([-FAINTEST_ARTEFACT, -_PLAINLY_STAINED / 2, -FAINTEST_ARTEFACT]))
    coloured = cv2.inRange(pixels, np.floor(palest), np.full(3, float(WHITE))) == 0
    reach = np.ones((2 * _MARGIN_PX + 1, 1), np.uint8)
    rows, columns = (np.flatnonzero(cv2.dilate(coloured.any(axis).astype(np.uint8)[:, None], reach)) for axis in (1, 0))
    classes = np.zeros(pixels.shape[:2], np.uint8)
    if len(rows):
        classes[np.ix_(rows, columns)] = _classify(pixels[rows].take(columns, axis=1), glass, mpp, has_ringing)
    return classes


def _classify(pixels: Pixels, glass: Colour, mpp: float, has_ringing: bool) -> NDArray[np.uint8]:
    classes = np.zeros(pixels.shape[:2], np.uint8)
    density = optical_density(pixels, glass)
    artefacts = find_artefacts(density, mpp)
    stained = _stained(density, mpp) & ~artefacts
    if has_ringing:
        stained &= density.green > _RINGING_SHARE * cv2.dilate(density.green, _RINGING_REACH)
    if stained.any():
        tissue = _with_fat_cells(morph(stained, cv2.MORPH_CLOSE, _WIDEST_GAP_UM / mpp), mpp) & ~artefacts
        classes[_without_debris(tissue, stained, density, mpp)] = PixelClass.TISSUE
    classes[artefacts] = PixelClass.ARTEFACT
    return classes


def _stained(density: OpticalDensity, mpp: float) -> Mask:
    """A faint tint counts only with fine texture, such as the walls of fat cells. Without, it is uneven lighting."""
    contrast = cv2.morphologyEx(density.green, cv2.MORPH_TOPHAT, disc(_WIDEST_WALL_UM / mpp))
    tinted = (density.magenta > _FAINTLY_STAINED) & (density.magenta + contrast > _PLAINLY_STAINED)
    solid = density.green > _LEAST_SHARE_OF_NEIGHBOUR * cv2.dilate(density.green, disc(1))
    return np.asarray(tinted & solid & density.has_stain_hue)


def _with_fat_cells(tissue: Mask, mpp: float) -> Mask:
    labels, areas = label_parts(~tissue, connectivity=4)
    return tissue | (areas * mpp**2 <= _LARGEST_FAT_CELL_UM2).take(labels)


def _without_debris(tissue: Mask, stained: Mask, density: OpticalDensity, mpp: float) -> Mask:
    """Drop specks, faint smudges, and flecks of red ink. A fragment of tissue has some plain stain, and some nuclei."""
    labels, areas = label_parts(tissue, connectivity=8)

    def count(mask: Mask) -> NDArray[np.intp]:
        return np.bincount(labels[mask], minlength=len(areas))

    enough = _LEAST_CLEAR_SHARE * count(stained)
    is_plain = count(stained & (density.magenta > _PLAINLY_STAINED)) > enough
    has_nuclei = count(stained & ~is_reddish(density)) > enough
    areas_um2 = areas * mpp**2
    kept = has_nuclei & (areas_um2 > np.where(is_plain, _LARGEST_SPECK_UM2, _LARGEST_SMUDGE_UM2))
    return tissue & kept.take(labels)
