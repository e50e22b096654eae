"""Placing tiles on tissue, and reading them.

Each group of fragments gets its own grid, centred on it, so that few tiles are half glass.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import cv2
import numpy as np
from numpy.typing import NDArray

from slidescribe.slides.level import Box
from slidescribe.slides.morphology import Mask, connected_parts
from slidescribe.slides.slide import Slide
from slidescribe.slides.threads import map_ahead

# Tissue may stick out of its grid by this share of a tile, both sides together, before the grid gains a row.
_OVERHANG = 0.25
# A fragment with less than this share inside tiles gets more of them, however little tissue they hold.
_LEAST_COVERAGE = 0.5
_CELLS_A_TILE = 4

_MOST_UNREADABLE_SHARE = 0.5


@dataclass(frozen=True)
class TileSpec:
    """The tiles that an encoder wants."""

    mpp: float = 0.5
    tile_px: int = 224
    min_tissue_share: float = 0.25


@dataclass(frozen=True)
class Tiles:
    """Squares on a slide, from top to bottom."""

    coords: NDArray[np.int64] = field(default_factory=lambda: np.empty((0, 2), np.int64))
    """(N, 2): top-left corners in level-0 pixels, x first."""
    side_px: int = 0
    """In level-0 pixels."""
    tissue_share: NDArray[np.float32] = field(default_factory=lambda: np.empty(0, np.float32))

    def __len__(self) -> int:
        return len(self.coords)

    def boxes(self) -> list[Box]:
        return [Box(left, top, left + self.side_px, top + self.side_px) for left, top in self.coords.tolist()]

    def take(self, indices: NDArray[np.intp]) -> "Tiles":
        return Tiles(self.coords[indices], self.side_px, self.tissue_share[indices])


@dataclass(frozen=True)
class Tiler:
    slide_px: tuple[int, int]
    downsample: int
    """Level-0 pixels to a pixel of the mask."""
    side_px: int
    min_tissue_share: float

    def place(self, tissue: Mask) -> Tiles:
        groups = [self._cover(box, mask) for box, mask in _groups(tissue, self.side_px / self.downsample)]
        if not groups:
            return Tiles(side_px=self.side_px)
        coords = np.concatenate([group.coords for group in groups])
        tiles = Tiles(coords, self.side_px, np.concatenate([group.tissue_share for group in groups]))
        return tiles.take(np.lexsort(coords.T))

    def _cover(self, box: Box, tissue: Mask, overhang: float = _OVERHANG) -> Tiles:
        lefts, column_of, beside_grid = self._axis(box.left, box.right, self.slide_px[0], overhang)
        tops, row_of, above_or_below = self._axis(box.top, box.bottom, self.slide_px[1], overhang)
        amounts = _sum_by_tile(tissue, row_of, column_of)
        share = np.zeros((len(tops), len(lefts)), np.float32)
        share[_span(row_of), _span(column_of)] = amounts * (self.downsample / self.side_px) ** 2
        kept = (share >= self.min_tissue_share) & (share > 0)
        for (rows, columns), fragment in connected_parts(tissue):
            wanted = _LEAST_COVERAGE * np.count_nonzero(fragment)
            fragment[above_or_below[rows]] = fragment[:, beside_grid[columns]] = False
            amounts = _sum_by_tile(fragment, row_of[rows], column_of[columns])
            if overhang and amounts.sum() < wanted:
                return self._cover(box, tissue, overhang=0)
            _add_tiles(kept[_span(row_of[rows]), _span(column_of[columns])], amounts, wanted)
        row, column = np.nonzero(kept)
        return Tiles(np.column_stack([lefts[column], tops[row]]), self.side_px, share[kept].clip(max=1))

    def _axis(
        self, start: int, end: int, slide_px: int, overhang: float
    ) -> tuple[NDArray[np.int64], NDArray[np.int64], Mask]:
        """Along one axis: the tiles' starts at level 0, each mask pixel's nearest tile, and whether it sticks out."""
        count = max(1, math.ceil((end - start) * self.downsample / self.side_px - overhang))
        length = count * self.side_px
        first = max(0, min(((start + end) * self.downsample - length) // 2, slide_px - length))
        centres = np.arange(start, end, dtype=np.int64) * self.downsample + self.downsample // 2
        place = (centres - first) // self.side_px
        tile_of = place.clip(0, count - 1)
        return first + np.arange(count, dtype=np.int64) * self.side_px, tile_of, tile_of != place


def _add_tiles(kept: Mask, amounts: NDArray[np.int32], wanted: float) -> None:
    """Keep more of a fragment's tiles, the fullest first, until they hold the amount that is wanted."""
    wanting = min(wanted, int(amounts.sum())) - amounts[kept].sum()
    if wanting > 0:
        spare = np.where(kept, 0, amounts).ravel()
        fullest = np.argsort(-spare, kind="stable")
        kept.flat[fullest[: np.searchsorted(spare[fullest].cumsum(), wanting) + 1]] = True


def _span(tile_of: NDArray[np.int64]) -> slice:
    return slice(tile_of[0], tile_of[-1] + 1)


def _sum_by_tile(mask: Mask, row_of: NDArray[np.int64], column_of: NDArray[np.int64]) -> NDArray[np.int32]:
    rows, columns = (np.searchsorted(of, np.arange(of[0], of[-1] + 1)) for of in (row_of, column_of))
    bands = np.array([band.sum(axis=0, dtype=np.int32) for band in np.split(mask, rows[1:])])
    return np.add.reduceat(bands, columns, axis=1, dtype=np.int32)


def _groups(tissue: Mask, tile_px: float) -> Iterator[tuple[Box, Mask]]:
    """Fragments that lie within a tile of each other, and so must share a grid for their tiles not to overlap."""
    cell = math.ceil(tile_px / _CELLS_A_TILE)
    in_cell = cv2.dilate(tissue.view(np.uint8), np.ones((cell, cell), np.uint8), anchor=(0, 0))[::cell, ::cell]
    reach = cv2.dilate(in_cell, np.ones((_CELLS_A_TILE + 1,) * 2, np.uint8)).view(np.bool_)
    for (rows, columns), cells in connected_parts(reach):
        top, left = rows.start * cell, columns.start * cell
        nearby = tissue[top : rows.stop * cell, left : columns.stop * cell]
        own = nearby & cells.repeat(cell, axis=0).repeat(cell, axis=1)[: nearby.shape[0], : nearby.shape[1]]
        x, y, width, height = cv2.boundingRect(own.view(np.uint8))
        yield Box(left + x, top + y, left + x + width, top + y + height), own[y : y + height, x : x + width].copy()


@dataclass(frozen=True)
class TileBatch:
    indices: NDArray[np.intp]
    """(B,): which of the tiles these are."""
    pixels: NDArray[np.uint8]
    """(B, tile_px, tile_px, 3), RGB."""
    unreadable_share: NDArray[np.float32]
    """(B,): how much of each tile is damaged in the file, and white here."""


def read_tiles(
    slide: Slide, tiles: Tiles, spec: TileSpec, batch_size: int, threads: int | None = None
) -> Iterator[TileBatch]:
    """Yield the tiles in order. Those that are mostly unreadable are left out, and no batch is empty."""

    def read_batch(start: int) -> TileBatch:
        boxes = tiles.take(np.arange(start, min(start + batch_size, len(tiles)))).boxes()
        pixels = np.empty((len(boxes), spec.tile_px, spec.tile_px, 3), np.uint8)
        lost = np.zeros(len(boxes), np.float32)
        for row, box in enumerate(boxes):
            region = slide.read(box, (spec.tile_px, spec.tile_px))
            pixels[row], lost[row] = region.pixels, region.unreadable_px / box.area
        usable = np.flatnonzero(lost <= _MOST_UNREADABLE_SHARE)
        return TileBatch(start + usable, pixels if len(usable) == len(pixels) else pixels[usable], lost[usable])

    for batch in map_ahead(read_batch, range(0, len(tiles), batch_size), threads):
        if len(batch.indices):
            yield batch
