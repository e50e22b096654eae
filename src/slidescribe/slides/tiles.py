"""Tiles' pixels at the encoder's scale, decoded in threads while the caller works on the batch before."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slidescribe.slides.grid import Tiles, TileSpec
from slidescribe.slides.slide import Slide
from slidescribe.slides.threads import map_ahead

_MOST_UNREADABLE_SHARE = 0.5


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
