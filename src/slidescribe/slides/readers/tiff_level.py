"""One image of a TIFF, read chunk by chunk. A chunk is a stored tile or strip."""

import math
import operator
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffFrame, TiffPage

from slidescribe.errors import CaseError, raise_if_out_of_memory
from slidescribe.slides import limits
from slidescribe.slides.level import CUT_SHORT, Box, Pixels, Region, blank, resized, shrunk
from slidescribe.slides.readers.jpeg import BLOCK_PX, JpegTiles, recognise_jpeg
from slidescribe.slides.readers.tiff_samples import SAVE_AS_TILES, SampleDecoder

_CACHE_PIXELS = 24_000_000
_CACHED_ROWS_OF_STRIPS = 600
_RAW_STRIP_ROWS = 16
_SAMPLE_CHUNKS = 8
_PROBED_CHUNKS = 16
_SWEEP_CHUNKS = 16
_LOCKS = 61
# No codec's output comes near this. A damaged count would otherwise have most of the file read for one tile.
_MOST_BYTES_A_SAMPLE, _MOST_HEADER_BYTES = 16, 2**20


class TiffLevel:
    def __init__(
        self, planes: Sequence[TiffPage | TiffFrame], full: TiffPage, read_bytes: Callable[[int, int], bytes]
    ) -> None:
        self._page = page = planes[0].keyframe or full
        self._read_bytes = read_bytes
        self._is_full = page is full
        # A damaged tag can hold any type.
        width, height = map(operator.index, (page.imagewidth, page.imagelength))
        self.size_px = width, height
        if not width * height * page.samplesperpixel:
            raise CaseError("The file is damaged: its image has no size. Copy it again.")
        self.downsample = _downsample(full, page)
        chunk = (page.tilewidth, page.tilelength) if page.is_tiled else (width, min(page.rowsperstrip, height))
        self.chunk_px = operator.index(chunk[0]), operator.index(chunk[1])
        limits.require_possible_size(self.size_px)
        limits.require_at_most(limits.CHUNKS, len(page.dataoffsets), "stored tiles", "Save it with larger tiles.")
        self._decoder = SampleDecoder(page)

        separate = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        # Both have a row for each colour plane and a column for each chunk.
        self._offsets = np.array([plane.dataoffsets for plane in planes], np.int64).reshape(len(planes) * separate, -1)
        self._counts = np.array([plane.databytecounts for plane in planes], np.int64).reshape(self._offsets.shape)
        if (self._offsets + self._counts).max() > page.parent.filehandle.size:
            raise CaseError(CUT_SHORT)
        self._is_raw = page.is_final and not page.is_tiled and page.bitspersample == 8
        if self._is_raw:
            self._cut_into_thin_strips()

        chunk_width, chunk_height = self.chunk_px
        chunk_pixels = chunk_width * chunk_height
        limits.require_at_most(limits.CHUNK_PIXELS, chunk_pixels, "pixels in one stored tile or strip", SAVE_AS_TILES)
        self._counts = self._counts.clip(max=chunk_pixels * page.shaped[-1] * _MOST_BYTES_A_SAMPLE + _MOST_HEADER_BYTES)
        self._across = math.ceil(width / chunk_width)
        if self._offsets.shape[1] < self._across * math.ceil(height / chunk_height):
            raise CaseError("The file is damaged: it lists too few tiles for its size. Copy it again.")
        self.reductions = tuple(
            factor
            for factor in (1, 2, 4, 8)
            if all(
                chunk % factor == 0 or chunk >= size for chunk, size in zip(self.chunk_px, self.size_px, strict=True)
            )
        )
        # Neighbouring regions share chunks. Under a chunk's lock one thread decodes it, and the others then find it.
        cache_pixels = max(_CACHE_PIXELS, 0 if page.is_tiled else width * _CACHED_ROWS_OF_STRIPS)
        self._cached_chunk = lru_cache(math.ceil(cache_pixels / chunk_pixels))(self._chunk)
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    def read(self, box: Box, reduction: int) -> Region:
        pixels = blank(box.width, box.height)
        # A shrunk pixel that straddles the image's edge is left white: it takes in a tile's padding, often black.
        inside = box.clipped_to(Box(0, 0, self.size_px[0] // reduction, self.size_px[1] // reduction))
        if not inside.area:
            return Region(pixels, [])
        unreadable = []
        width, height = shrunk(self.chunk_px, reduction)
        columns = range(inside.left // width, math.ceil(inside.right / width))
        for row in range(inside.top // height, math.ceil(inside.bottom / height)):
            band = Box(columns.start * width, row * height, columns.stop * width, (row + 1) * height)
            part = band.clipped_to(inside)
            rows, kept_columns = part.within(band)
            first = row * self._across
            pieces = []
            chunks = self._chunks(first + columns.start, first + columns.stop, reduction)
            for left, chunk in zip(range(band.left, band.right, width), chunks, strict=True):
                if chunk is None:
                    unreadable.append(Box(left, band.top, left + width, band.bottom).clipped_to(inside))
                    chunk = blank(width, height)
                pieces.append(chunk[rows])
            pixels[part.within(box)] = (np.concatenate(pieces, axis=1) if pieces[1:] else pieces[0])[:, kept_columns]
        return Region(pixels, unreadable)

    def is_undecodable(self) -> bool:
        """Whether a sample of chunks from all over the image fails to decode, as when a size tag is damaged."""
        stored = np.flatnonzero(self._counts[0])
        spread = stored[:: max(1, len(stored) // _PROBED_CHUNKS)].tolist()
        reduction = max(self.reductions)
        return bool(spread) and all(self._shared_chunk(index, reduction) is None for index in spread)

    def clear_cache(self) -> None:
        """Free the decoded chunks now: the cache is in a reference cycle, so it would outlive the slide."""
        self._cached_chunk.cache_clear()

    def _chunks(self, start: int, stop: int, reduction: int) -> list[Pixels | None]:
        """Decode a run of chunks. A long run is a pass over the whole slide, so it is one read and is not cached."""
        if stop - start < _SWEEP_CHUNKS or len(self._offsets) > 1:
            return [self._shared_chunk(index, reduction) for index in range(start, stop)]
        run = self.stored_run(start, stop)
        if self.jpeg and reduction == BLOCK_PX:
            with suppress(ValueError):  # One by one, it shows which are damaged.
                return list(self.jpeg.decode_together(run))
        return [self._decode(index, [stored], reduction) for index, stored in enumerate(run, start)]

    def _shared_chunk(self, index: int, reduction: int) -> Pixels | None:
        with self._locks[index % _LOCKS]:
            return self._cached_chunk(index, reduction)

    def _cut_into_thin_strips(self) -> None:
        """Uncompressed images often come as one strip, but any row of them can be read alone."""
        width, height = self.size_px
        planes = len(self._offsets)
        row_bytes = int(self._counts.sum()) // planes // height
        tops = np.arange(0, height, _RAW_STRIP_ROWS)
        self._offsets = self._offsets[:, :1] + tops * row_bytes
        self._counts = np.tile(np.minimum(_RAW_STRIP_ROWS, height - tops) * row_bytes, (planes, 1))
        self.chunk_px = (width, _RAW_STRIP_ROWS)

    def _stored(self, index: int, plane: int = 0) -> bytes:
        return self._read_bytes(self._offsets.item(plane, index), self._counts.item(plane, index))

    def stored_run(self, start: int, stop: int) -> list[bytes]:
        """The undecoded bytes of these chunks, which are numbered row by row."""
        offsets, counts = self._offsets[0, start:stop], self._counts[0, start:stop]
        first, end = int(offsets.min()), int((offsets + counts).max())
        if end - first > 2 * counts.sum():  # They lie far apart in the file.
            return [self._stored(index) for index in range(start, stop)]
        run = self._read_bytes(first, end - first)
        return [run[at : at + count] for at, count in zip((offsets - first).tolist(), counts.tolist(), strict=True)]

    @cached_property
    def jpeg(self) -> JpegTiles | None:
        """How to decode the chunks, where they are ordinary colour JPEG."""
        page = self._page
        if page.compression != COMPRESSION.JPEG or page.shaped[-1] != 3 or page.bitspersample != 8:
            return None
        richest = np.argsort(-self._counts[0])[:_SAMPLE_CHUNKS]
        samples = [self._stored(index) for index in richest.tolist()]
        return recognise_jpeg(page.jpegtables or b"", self.chunk_px, page.photometric == PHOTOMETRIC.RGB, samples)

    def _chunk(self, index: int, reduction: int) -> Pixels | None:
        return self._decode(index, [self._stored(index, plane) for plane in range(len(self._offsets))], reduction)

    def _decode(self, index: int, stored: list[bytes], reduction: int) -> Pixels | None:
        if not stored[0]:
            # Scanners leave out the tiles of empty glass. In a pyramid, a tile may be left out by mistake.
            return blank(*shrunk(self.chunk_px, reduction)) if self._is_full else None
        try:
            if self.jpeg:
                pixels = self.jpeg.decode(stored[0], reduction)
            else:
                pixels = self._raw(stored) if self._is_raw else self._decoder.decode(index, stored)
                pixels = resized(pixels, shrunk((pixels.shape[1], pixels.shape[0]), reduction))
        except (ValueError, RuntimeError, IndexError, MemoryError) as error:  # Codecs raise RuntimeErrors.
            raise_if_out_of_memory(error)
            return None
        return pixels if self._has_expected_size(pixels, index, reduction) else None

    def _has_expected_size(self, chunk: Pixels, index: int, reduction: int) -> bool:
        """Whether a decoded chunk has its expected size. One at the right or bottom edge may be cropped."""
        (width, height), (right, bottom) = shrunk(self.chunk_px, reduction), shrunk(self.size_px, reduction)
        row, column = divmod(index, self._across)
        return chunk.shape[1] in (width, right - column * width) and len(chunk) >= min(height, bottom - row * height)

    def _raw(self, planes: list[bytes]) -> Pixels:
        shape = (-1, self.size_px[0], self._page.shaped[-1])
        return self._decoder.to_rgb(np.dstack([np.frombuffer(plane, np.uint8).reshape(shape) for plane in planes]))


def _downsample(full: TiffPage, level: TiffPage) -> float:
    """The level's downsample. Sizes are rounded, so a whole factor that fits to a pixel beats their ratio."""
    sides = (full.imagewidth, level.imagewidth), (full.imagelength, level.imagelength)
    ratio = max(sides)[0] / max(sides)[1]
    return round(ratio) if all(abs(large / round(ratio) - small) <= 1 for large, small in sides) else ratio
