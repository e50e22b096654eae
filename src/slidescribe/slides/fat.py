"""Finding fat by its structure: a mesh of thin, pink walls around empty cells.

The walls are a micrometre or two wide. In an overview they are too faint to have a colour, and JPEG takes what is
left. So wherever the overview shows fine lines on glass, that place is read again in more detail.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from slidescribe.progress import stage
from slidescribe.slides.level import WHITE, Box, Pixels, resized, shrunk
from slidescribe.slides.morphology import Mask, close_wide_gaps, connected_parts, label_parts, morph
from slidescribe.slides.overview import Overview
from slidescribe.slides.scene import Scene
from slidescribe.slides.stain import Colour, OpticalDensity, Plane, optical_density
from slidescribe.slides.threads import map_ahead
from slidescribe.slides.tissue import PixelClass, TissueMap

# The overview is judged in squares of this side, and a doubtful one is read again so many times finer.
_SQUARE_PX, _ZOOM = 32, 4
_SQUARES_A_READ, _MARGIN_PX = 16, 2
_LINES_APART_PX = 15
_MUCH_LEFT_OUT, _PARTLY_LEFT_OUT, _MOSTLY_BETWEEN_LINES = 0.15, 0.04, 0.4

# How much darker than both its sides a line is, and how bright those sides are, as shares of the glass.
_FAINTEST_LINE, _FAINTEST_WALL, _DIMMEST_CELL = 0.012, 0.025, 0.92
_DARKEST_LINE = 0.8
_WIDEST_LINE_PX, _WIDEST_WALL_PX = 5, 7
# JPEG spreads about this share of an edge's contrast over the glass in its block.
_RINGING_SHARE, _RINGING_REACH_PX = 0.12, 9

_SMALLEST_CELL_UM2, _LARGEST_CELL_UM2 = 600, 60_000
_WIDEST_CELL_UM = 200
_LEAST_WALL_SHARE = 0.4
_SHORTEST_PIECE_UM, _WIDEST_TEAR_UM = 80, 40
_LEAST_FAT_UM2, _LEAST_SHARE_NEAR_CELLS = 8_000, 0.8
_DARKEST_WALL = 0.2
# Shares of the density of green. Coarse JPEG leaves pale walls about twice this much magenta.
_LEAST_MAGENTA = 0.06
_RED_INK_RED, _RED_INK_BLUE = 0.4, 0.88


@dataclass(frozen=True)
class _Walls:
    """What the closer look found, for each pixel of the overview."""

    mask: Mask
    pixels: Pixels
    """Their colours, which are truer than those of a pyramid's top level."""


def with_fat(tissue: TissueMap, slide: Scene, overview: Overview, threads: int | None = None) -> TissueMap:
    classes = tissue.classes.copy()
    for scene, glass in zip(tissue.scenes, tissue.glass, strict=True):
        doubtful = _doubtful_squares(tissue.classes[scene.slices], overview.pixels[scene.slices], glass, threads)
        if not doubtful.any():
            continue
        walls = _find_walls(slide, scene, overview.downsample, doubtful, glass, threads)
        for (rows, columns), _ in connected_parts(doubtful):
            where = Box(columns.start, rows.start, columns.stop, rows.stop).scaled(_SQUARE_PX).slices
            known = tissue.classes[scene.slices][where]
            fat = _fat(_Walls(walls.mask[where], walls.pixels[where]), known, glass, tissue.mpp)
            classes[scene.slices][where][fat & (known == PixelClass.GLASS.value)] = PixelClass.TISSUE
    return replace(tissue, classes=classes)


def _thin_lines(pixels: Pixels, glass: Colour, widest_px: int, faintest: float) -> Mask:
    """Dark lines with glass on both sides. JPEG keeps brightness sharp, and blurs colour."""
    grey, bare = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY), sum(glass) / 3
    sides = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, _square(widest_px))
    depth = cv2.subtract(sides, grey)
    deepest_nearby = cv2.subtract(sides, cv2.erode(grey, _square(_RINGING_REACH_PX)))
    is_line = (depth > int(faintest * bare)) & (depth > cv2.convertScaleAbs(deepest_nearby, alpha=_RINGING_SHARE))
    return np.asarray(is_line & (sides > int(_DIMMEST_CELL * bare)))


def _doubtful_squares(classes: NDArray[np.uint8], pixels: Pixels, glass: Colour, threads: int | None) -> Mask:
    """The squares in which what was taken for glass lies between faint lines, and their neighbours."""

    def shares(mask: Mask) -> NDArray[np.float64]:
        below, beside = (-side % _SQUARE_PX for side in mask.shape)
        padded = cv2.copyMakeBorder(mask * np.uint8(WHITE), 0, below, 0, beside, cv2.BORDER_REFLECT)
        return resized(np.asarray(padded, np.uint8), shrunk((mask.shape[1], len(mask)), _SQUARE_PX)) / WHITE

    def judge(top: int) -> Mask:
        band = np.s_[top : top + _SQUARES_A_READ * _SQUARE_PX]
        lines = _thin_lines(pixels[band], glass, _WIDEST_LINE_PX, _FAINTEST_LINE)
        darkest = cv2.erode(cv2.extractChannel(pixels[band], 1), _square(3))
        faint = lines & (darkest > int(_DARKEST_LINE * glass[1]))
        between = cv2.morphologyEx(faint.view(np.uint8), cv2.MORPH_CLOSE, _square(_LINES_APART_PX)).view(bool) & ~lines
        left_out = shares(between & (classes[band] == PixelClass.GLASS.value))
        is_partly_kept = (left_out > _PARTLY_LEFT_OUT) & (shares(between) > _MOSTLY_BETWEEN_LINES)
        return np.asarray((left_out > _MUCH_LEFT_OUT) | is_partly_kept)

    tops = range(0, len(pixels), _SQUARES_A_READ * _SQUARE_PX)
    doubtful = np.vstack(list(map_ahead(judge, tops, threads)))
    return cv2.dilate(doubtful.view(np.uint8), _square(3)).view(np.bool_)


def _square(side_px: int) -> NDArray[np.uint8]:
    return np.ones((side_px, side_px), np.uint8)


def _runs(squares: Mask) -> Iterator[Box]:
    """Short runs of squares, row by row, in the overview's pixels."""
    for row, marked in enumerate(squares):
        starts, stops = np.flatnonzero(np.diff(marked, prepend=False, append=False)).reshape(-1, 2).T.tolist()
        for start, stop in zip(starts, stops, strict=True):
            for left, right in itertools.pairwise([*range(start, stop, _SQUARES_A_READ), stop]):
                yield Box(left, row, right, row + 1).scaled(_SQUARE_PX)


def _find_walls(slide: Scene, scene: Box, downsample: int, squares: Mask, glass: Colour, threads: int | None) -> _Walls:
    """`scene` is in the overview's pixels. The squares and the walls count from its corner."""
    whole, zoom = Box(0, 0, scene.width, scene.height), min(_ZOOM, downsample)

    def look(run: Box) -> tuple[Mask, Pixels]:
        view = run.grown(_MARGIN_PX).clipped_to(whole)
        in_slide = view.moved(scene.left, scene.top).scaled(downsample)
        pixels = slide.read(in_slide, (view.width * zoom, view.height * zoom)).pixels
        lines = _thin_lines(pixels, glass, _WIDEST_WALL_PX, _FAINTEST_WALL)
        # A wall crosses a pixel of the overview, so it darkens more than one of the finer pixels there.
        crossed = resized(lines * np.uint8(WHITE), (view.width, view.height)) > math.ceil(WHITE / _ZOOM**2)
        return crossed[run.within(view)], resized(pixels, (view.width, view.height))[run.within(view)]

    walls = _Walls(np.zeros((whole.height, whole.width), bool), np.zeros((whole.height, whole.width, 3), np.uint8))
    runs = [run.clipped_to(whole) for run in _runs(squares)]
    with stage("Looking for fat") as advance:
        for run, (mask, pixels) in zip(runs, map_ahead(look, runs, threads), strict=True):
            walls.mask[run.within(whole)], walls.pixels[run.within(whole)] = mask, pixels
            advance(1)
    return walls


def _fat(walls: _Walls, classes: NDArray[np.uint8], glass: Colour, mpp: float) -> Mask:
    """Each pink mesh of empty cells, with the cells that are torn or cut open along its edge."""
    thin = walls.mask & (classes != PixelClass.ARTEFACT.value)
    solid = (classes == PixelClass.TISSUE.value) & (walls.pixels[..., 1] < _DIMMEST_CELL * glass[1])
    # Sectioning tears walls, so cells are also sought with the longer pieces of wall thickened until they meet.
    pieces, piece_px = label_parts(thin, connectivity=8)
    mended = morph(thin & (piece_px * mpp >= _SHORTEST_PIECE_UM).take(pieces), cv2.MORPH_DILATE, _WIDEST_TEAR_UM / mpp)
    cells = _cells(thin, solid, mpp) | morph(_cells(mended, solid, mpp), cv2.MORPH_DILATE, _WIDEST_TEAR_UM / mpp)
    cells &= ~thin
    if not cells.any():
        return cells
    meshes, areas = label_parts(thin | mended | cells, connectivity=8)
    on_walls = meshes[thin]
    wall_px = np.bincount(on_walls, minlength=len(areas)).clip(min=1)

    def mean(values: NDArray[Any]) -> Plane:
        return np.asarray(np.bincount(on_walls, values.ravel(), len(areas)) / wall_px, np.float32)

    # Against the cells' own insides, because the overview's glass is tinted by the walls where all is fat.
    red, green, blue = np.median(walls.pixels[cells], axis=0).astype(int).tolist()
    density = optical_density(walls.pixels[thin][None], (red, green, blue))
    colour = OpticalDensity(mean(density.red), mean(density.green), mean(density.blue))
    # Bubbles and dried mountant make a mesh too, but a grey one, and ink a dark, blue or red one.
    is_pink = (colour.magenta > _LEAST_MAGENTA * colour.green) & (colour.strongest <= colour.green)
    is_red_ink = (colour.red < _RED_INK_RED * colour.green) & (colour.blue > _RED_INK_BLUE * colour.green)
    is_fat = is_pink & ~is_red_ink & (colour.green < _DARKEST_WALL)
    # Fibres and scratches cross, but mostly run far from any cell.
    is_fat &= mean(morph(cells, cv2.MORPH_DILATE, _WIDEST_CELL_UM / mpp)[thin]) > _LEAST_SHARE_NEAR_CELLS
    is_fat &= np.bincount(meshes[cells], minlength=len(areas)) * mpp**2 >= _LEAST_FAT_UM2
    return close_wide_gaps(is_fat.take(meshes) & (thin | cells), _WIDEST_CELL_UM / mpp)


def _cells(thin: Mask, solid: Mask, mpp: float) -> Mask:
    """The spaces of a fat cell's size whose walls are thin, unlike a gland's."""
    labels, areas = label_parts(~(thin | solid), connectivity=4)
    rim, beside_wall = (
        np.bincount(labels[morph(mask, cv2.MORPH_DILATE, 3)], minlength=len(areas)) for mask in (thin | solid, thin)
    )
    is_cell = (areas * mpp**2 >= _SMALLEST_CELL_UM2) & (areas * mpp**2 <= _LARGEST_CELL_UM2)
    is_cell &= beside_wall > _LEAST_WALL_SHARE * rim
    is_cell[0] = False
    return np.asarray(is_cell.take(labels))
