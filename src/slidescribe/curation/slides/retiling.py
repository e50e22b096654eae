"""A slide's 20x image, or a piece of it, as JPEG tiles: copied where possible, and otherwise re-encoded."""

import math
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from slidescribe.curation.slides.jpeg_streams import JpegCoding, strip_metadata
from slidescribe.curation.slides.outlines import Outline
from slidescribe.errors import CaseError
from slidescribe.slides.level import WHITE, Box, Level, Pixels, blank, shrunk
from slidescribe.slides.readers.tiff_level import TiffLevel
from slidescribe.slides.slide import Slide

MPP = 0.5
STEP = 4
"""How much smaller each level of the pyramid is than the one before."""

# What scanners call 20x. An image within this range keeps its pixels, and its tag tells its true scale.
_FINEST_20X_MPP, _COARSEST_20X_MPP = 0.44, 0.56
_TIFF_TILE_MULTIPLE_PX, _LARGEST_TILE_PX = 16, 2048
_RUN_PX = 8192
_SUBPIXEL_BITS = 4


@dataclass(frozen=True)
class TileRun:
    """Tiles that lie side by side."""

    tiles: list[bytes]
    reduced: Pixels
    """Their pixels for the next level."""
    copied: int = 0
    unreadable_px: int = 0


class Retiler:
    """Gives the tiles of the copy. Boxes are in pixels of the whole slide at 20x."""

    def __init__(self, slide: Slide, slide_mpp: float, outline: Outline = ()) -> None:
        self._slide = slide
        self.downsample, level = _twenty_x(slide, slide_mpp)
        self._stored, self.coding = _storage(level)
        width, height = level.size_px if level else (max(1, int(side / self.downsample)) for side in slide.size_px)
        # OpenCV counts from the centre of a pixel, and QuPath from its corner.
        self._polygons = [
            [(np.array(ring) + slide.origin_px) / self.downsample - 0.5 for ring in polygon] for polygon in outline
        ]
        self.box = self._around_outline(Box(0, 0, width, height))
        self._blank_tile = self.coding.encode(blank(*self.coding.tile_px))

    def rows(self) -> list[list[Box]]:
        """The runs of each row of tiles. A last tile that is not full has a run to itself, since it is not copied."""
        (width, height), (left, top, right, bottom) = self.coding.tile_px, self.box
        edges = sorted({*range(left, right, _RUN_PX // width * width), right - self.box.width % width, right})
        return [
            [Box(start, y, end, min(y + height, bottom)) for start, end in pairwise(edges)]
            for y in range(top, bottom, height)
        ]

    def tiles(self, run: Box) -> TileRun:
        inside = self._inside(run)
        width, height = self.coding.tile_px
        # A tile that reaches past the edge has pixels that no viewer shows, and anything may be written there.
        if self._stored is None or run.width < width or run.height < height:
            return self._reencode(run, inside)
        first = run.top // height * math.ceil(self._stored.size_px[0] / width) + run.left // width
        stored = self._stored.stored_run(first, first + run.width // width)
        if inside is None and (whole_run := self._copy(stored, run)):
            return whole_run
        parts = []
        for cell, tile in zip(self._cells(run), stored, strict=True):
            part = None if inside is None else inside[cell.within(run)]
            is_whole = part is None or part.all()
            parts.append((is_whole and self._copy([tile], cell)) or self._reencode(cell, part))
        return TileRun(
            tiles=[part.tiles[0] for part in parts],
            reduced=np.concatenate([part.reduced for part in parts], axis=1),
            copied=sum(part.copied for part in parts),
            unreadable_px=sum(part.unreadable_px for part in parts),
        )

    def _cells(self, run: Box) -> list[Box]:
        lefts = range(run.left, run.right, width := self.coding.tile_px[0])
        return [run._replace(left=left, right=min(left + width, run.right)) for left in lefts]

    def _copy(self, stored: list[bytes], run: Box) -> TileRun | None:
        """Copy the tiles without their metadata. None if a tile is damaged, missing or unlike the others."""
        jpeg = self._stored and self._stored.jpeg
        assert jpeg
        cleaned = (strip_metadata(jpeg.standalone(tile)) for tile in stored)
        tiles = [tile for tile, coding in filter(None, cleaned) if coding == self.coding]
        if len(tiles) < len(stored):
            return None
        try:
            reduced = (
                np.hstack(list(jpeg.decode_together(stored, STEP))) if stored[1:] else jpeg.decode(stored[0], STEP)
            )
        except ValueError:
            return None
        return TileRun(tiles, reduced, copied=len(tiles))

    def _reencode(self, run: Box, inside: NDArray[np.bool_] | None) -> TileRun:
        cells = self._cells(run)
        if inside is not None and not inside.any():
            return TileRun([self._blank_tile] * len(cells), blank(*shrunk((run.width, run.height), STEP)))
        region = self._slide.read(run.scaled(self.downsample), (run.width, run.height))
        pixels = region.pixels if inside is None else np.where(inside[..., None], region.pixels, np.uint8(WHITE))
        tiles = [self.coding.encode(pixels[cell.within(run)]) for cell in cells]
        return TileRun(tiles, next_level(pixels), unreadable_px=region.unreadable_px)

    def _around_outline(self, whole: Box) -> Box:
        if not self._polygons:
            return whole
        points = np.concatenate([edge for edge, *_ in self._polygons]) + 0.5
        corners = (*np.floor(points.min(axis=0)), *np.ceil(points.max(axis=0)))
        box = Box(*map(int, corners)).clipped_to(whole)
        if not box.area:
            raise CaseError("The outline lies outside the slide. Draw it on this slide, at full size.")
        width, height = self.coding.tile_px if self._stored else (1, 1)
        return box._replace(left=box.left // width * width, top=box.top // height * height)

    def _inside(self, run: Box) -> NDArray[np.bool_] | None:
        """Which pixels belong to the piece. None where the whole slide is wanted."""
        if not self._polygons:
            return None
        mask = np.zeros((run.height + 2, run.width + 2), np.uint8)
        corner = (run.left - 1, run.top - 1)
        for polygon in self._polygons:
            rings = [np.round((ring - corner) * 2**_SUBPIXEL_BITS).astype(np.int32) for ring in polygon]
            cv2.fillPoly(mask, rings, [1], shift=_SUBPIXEL_BITS)
        # Filling takes in the pixels under the outline itself, which partly show what lies beyond it.
        return np.asarray(cv2.erode(mask, np.ones((3, 3), np.uint8))[1:-1, 1:-1], np.bool_)


def next_level(pixels: Pixels) -> Pixels:
    """The next level's pixels. Halving twice is much quicker in OpenCV than shrinking by four."""
    padded = cv2.copyMakeBorder(pixels, 0, -pixels.shape[0] % STEP, 0, -pixels.shape[1] % STEP, cv2.BORDER_REPLICATE)
    half = cv2.resize(padded, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(half, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), np.uint8)


def _twenty_x(slide: Slide, mpp: float) -> tuple[float, Level | None]:
    """The downsample to 20x, and the stored level that has it. A coarser scan is never enlarged."""
    level = slide.level_for(_COARSEST_20X_MPP / mpp)
    if level.downsample * mpp >= _FINEST_20X_MPP:
        return level.downsample, level
    # A JPEG decoder shrinks by a whole factor as it goes.
    whole = round(MPP / mpp)
    return whole if _FINEST_20X_MPP <= whole * mpp <= _COARSEST_20X_MPP else MPP / mpp, None


def _storage(level: Level | None) -> tuple[TiffLevel | None, JpegCoding]:
    """The level and its JPEG coding if its tiles can be copied, and otherwise None and the default coding."""
    if not isinstance(level, TiffLevel) or level.jpeg is None:
        return None, JpegCoding()
    if any(side % _TIFF_TILE_MULTIPLE_PX or side > _LARGEST_TILE_PX for side in level.chunk_px):
        return None, JpegCoding()
    count = math.prod(math.ceil(side / tile) for side, tile in zip(level.size_px, level.chunk_px, strict=True))
    stored = (level.stored_run(index, index + 1)[0] for index in range(count))
    sample = next((tile for tile in stored if tile.startswith(b"\xff\xd8")), b"")
    _, coding = strip_metadata(level.jpeg.standalone(sample)) or (None, None)
    return (level, coding) if coding and coding.tile_px == level.chunk_px else (None, JpegCoding())
