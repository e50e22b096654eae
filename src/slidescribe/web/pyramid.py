"""A deep-zoom tile source: JPEG tiles at downsamples of 1, 2, 4 and so on, whatever the file stores."""

import math
import threading
import weakref
from concurrent.futures import Future

import numpy as np
import simplejpeg

from slidescribe.slides.level import Box, Pixels, resized, shrunk
from slidescribe.slides.slide import Slide

TILE_PX = 256

_JPEG_QUALITY = 90
_MAX_PIXELS_PER_READ = 2**24
_MAX_OVERVIEW_TILES = 48
_CACHED_TILES = 2048
_MIN_CACHED_ROWS = 128


class Pyramid:
    """Makes and caches tiles. A level that the file lacks is built from the one below, so pixels are read once."""

    def __init__(self, slide: Slide) -> None:
        self.slide = slide
        # Not closed on eviction from the cache: a request may still be reading it then.
        weakref.finalize(self, slide.close)
        self._rows: dict[tuple[int, int, int], Future[list[bytes]]] = {}
        self._lock = threading.Lock()
        self._max_rows = max(_MIN_CACHED_ROWS, _CACHED_TILES // self._tiles_per_chunk(1))
        self.coarsest = 1
        """The largest downsample served. It may have several tiles, so that a slow overview fills in gradually."""
        while (tiles := math.prod(self.tile_counts(self.coarsest))) > 1 and (
            tiles > _MAX_OVERVIEW_TILES or self._is_one_read(2 * self.coarsest)
        ):
            self.coarsest *= 2

    def tile_counts(self, downsample: int) -> tuple[int, int]:
        return shrunk(self.slide.size_px, TILE_PX * downsample)

    def overview(self) -> list[tuple[int, int, int]]:
        """The downsample, column and row of each of the coarsest tiles."""
        columns, rows = self.tile_counts(self.coarsest)
        return [(self.coarsest, column, row) for row in range(rows) for column in range(columns)]

    def has_tile(self, downsample: int, column: int, row: int) -> bool:
        if not 1 <= downsample <= self.coarsest or downsample.bit_count() != 1:
            return False
        columns, rows = self.tile_counts(downsample)
        return 0 <= column < columns and 0 <= row < rows

    def tile(self, downsample: int, column: int, row: int) -> bytes:
        """Return one tile as JPEG. Those at the right and bottom edges are cropped to the slide."""
        count = self._tiles_per_chunk(downsample) if self._is_one_read(downsample) else 1
        key = downsample, column - column % count, row
        # The viewer and its navigator ask for the same tiles at once: one thread makes each, and the other waits.
        with self._lock:
            earlier = self._rows.pop(key, None)
            made = self._rows[key] = earlier or Future()
            if len(self._rows) > self._max_rows:
                del self._rows[next(iter(self._rows))]
        if not earlier:
            try:
                made.set_result(self._make(*key, count))
            except Exception as error:
                made.set_exception(error)
                with self._lock:
                    self._rows.pop(key, None)
        return made.result()[column % count]

    def _make(self, downsample: int, column: int, row: int, count: int) -> list[bytes]:
        box = Box(column, row, column + count, row + 1).scaled(TILE_PX)
        box = box.clipped_to(Box(0, 0, *shrunk(self.slide.size_px, downsample)))
        if self._is_one_read(downsample):
            pixels = self.slide.read(box.scaled(downsample), (box.width, box.height)).pixels
        else:
            pixels = resized(self._quarters(downsample // 2, 2 * column, 2 * row), (box.width, box.height))
        return [as_jpeg(pixels[:, left : left + TILE_PX]) for left in range(0, box.width, TILE_PX)]

    def _quarters(self, downsample: int, column: int, row: int) -> Pixels:
        columns, rows = self.tile_counts(downsample)
        across, down = range(column, min(column + 2, columns)), range(row, min(row + 2, rows))
        return np.vstack(
            [np.hstack([simplejpeg.decode_jpeg(self.tile(downsample, x, y)) for x in across]) for y in down]
        )

    def _is_one_read(self, downsample: int) -> bool:
        return (TILE_PX * downsample / self.slide.level_for(downsample).downsample) ** 2 <= _MAX_PIXELS_PER_READ

    def _tiles_per_chunk(self, downsample: int) -> int:
        """How many tiles lie across one stored chunk. They are made together, or each would decode a whole strip."""
        level = self.slide.level_for(downsample)
        return max(1, math.ceil(level.chunk_px[0] * round(level.downsample) / downsample / TILE_PX))


def as_jpeg(pixels: Pixels) -> bytes:
    # Colour is not subsampled: that would blur nuclei into their cytoplasm.
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(pixels), _JPEG_QUALITY, colorsubsampling="444"))
