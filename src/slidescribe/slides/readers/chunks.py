"""A level whose chunks we decode ourselves, as in TIFF and DICOM. A chunk is a stored tile, strip or frame."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import CaseError, raise_if_out_of_memory
from slidescribe.slides import limits
from slidescribe.slides.level import WHITE, Box, Pixels, Region, blank, resized, shrunk
from slidescribe.slides.readers.jpeg import BLOCK_PX, JpegTiles
from slidescribe.slides.readers.samples import Samples, holds_ycbcr, to_8_bits, to_rgb, white_level

MOST_PADDING_PX = 1024
"""How far a level may reach beyond its image."""

_CACHE_PIXELS = 24_000_000
_CACHED_ROWS_OF_STRIPS = 600
_RICH_CHUNKS = 8
_PROBED_CHUNKS = 16
_SWEEP_CHUNKS = 16
_LOCKS = 61
# No codec's output comes near this. A damaged count would otherwise have most of the file read for one tile.
_MOST_BYTES_A_PIXEL, _MOST_HEADER_BYTES = 48, 2**20
# The codecs' own errors are RuntimeErrors.
_DECODING_ERRORS = (ValueError, RuntimeError, IndexError, MemoryError)


class ChunkedLevel(ABC):
    def __init__(
        self,
        size_px: tuple[int, int],
        chunk_px: tuple[int, int],
        offsets: NDArray[np.int64],
        counts: NDArray[np.int64],
        read_bytes: Callable[[int, int], bytes],
        full: "ChunkedLevel | None",
        downsample: float,
    ) -> None:
        """`offsets` and `counts` have a row for each colour plane and a column for each chunk. `full` is level 0."""
        self.size_px, self.chunk_px, self.downsample = size_px, chunk_px, downsample
        self._read_bytes, self._full = read_bytes, full
        # Scanners leave out the tiles of empty glass. In a pyramid, a tile may be left out by mistake.
        self._omits_glass = full is None
        chunk_pixels = math.prod(chunk_px)
        limits.require_at_most(
            limits.CHUNK_PIXELS, chunk_pixels, "pixels in one stored tile or strip", "Save it as a tiled RGB TIFF."
        )
        self._offsets = offsets
        self._counts = counts.clip(max=chunk_pixels * _MOST_BYTES_A_PIXEL + _MOST_HEADER_BYTES)
        self._across = math.ceil(size_px[0] / chunk_px[0])
        if offsets.shape[1] < self._across * math.ceil(size_px[1] / chunk_px[1]):
            raise CaseError("The file is damaged: it lists too few tiles for its size. Copy it again.")
        self.reductions = tuple(
            factor
            for factor in (1, 2, 4, 8)
            if all(chunk % factor == 0 or chunk >= size for chunk, size in zip(chunk_px, size_px, strict=True))
        )
        # Neighbouring regions share chunks. Under a chunk's lock one thread decodes it, and the others then find it.
        cache_pixels = max(_CACHE_PIXELS, size_px[0] * _CACHED_ROWS_OF_STRIPS if self._across == 1 else 0)
        self._cached_chunk = lru_cache(math.ceil(cache_pixels / chunk_pixels))(self._chunk)
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    @property
    @abstractmethod
    def jpeg(self) -> JpegTiles | None:
        """How to decode the chunks, where they are ordinary colour JPEG."""

    @property
    @abstractmethod
    def _has_8_bits(self) -> bool: ...

    @abstractmethod
    def _samples(self, index: int, stored: bytes) -> Samples:
        """One plane of a chunk that is not ordinary colour JPEG. Raises one of the decoding errors if it is damaged."""

    @abstractmethod
    def _tagged_ycbcr(self, stored: bytes) -> bool | None:
        """Whether the file says that `_samples` gives YCbCr. None where it certainly does not."""

    def _unwrapped(self, stored: bytes) -> bytes:
        """A chunk without the framing that its file puts around it."""
        return stored

    def _to_rgb(self, samples: Samples) -> Pixels:
        return to_rgb(to_8_bits(samples, self._white), self._is_ycbcr)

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
            first = row * self._across
            joined, damaged = self._side_by_side(
                first + columns.start, first + columns.stop, part.within(band)[0], reduction
            )
            pixels[part.within(box)] = joined[:, part.within(band)[1]]
            lefts = (band.left + number * width for number in damaged)
            unreadable += [Box(left, band.top, left + width, band.bottom).clipped_to(inside) for left in lefts]
        return Region(pixels, unreadable)

    def require_decodable(self) -> None:
        """Refuse the image if a sample of chunks from all over it fails, as when a size tag is damaged."""
        spread, reduction = self._spread(), max(self.reductions)
        if spread and all(self._shared_chunk(index, reduction) is None for index in spread):
            raise CaseError("The file is damaged: its image cannot be decoded. Copy or scan it again.")

    def clear_cache(self) -> None:
        """Free the decoded chunks now: the cache is in a reference cycle, so it would outlive the slide."""
        self._cached_chunk.cache_clear()

    def _side_by_side(self, start: int, stop: int, rows: slice, reduction: int) -> tuple[Pixels, list[int]]:
        """These rows of a run of chunks, and which of the run are damaged.

        A long run is a pass over the whole slide, so it is one read and is not cached.
        """
        if stop - start < _SWEEP_CHUNKS or len(self._offsets) > 1:
            chunks = [self._shared_chunk(index, reduction) for index in range(start, stop)]
        else:
            run = self.stored_run(start, stop)
            if self.jpeg and reduction == BLOCK_PX:
                with suppress(ValueError):  # One by one, it shows which are damaged.
                    by_row = self.jpeg.decode_together(run)[:, rows].swapaxes(0, 1)
                    return by_row.reshape(len(by_row), -1, 3), []
            chunks = [self._decode(index, [stored], reduction) for index, stored in enumerate(run, start)]
        pieces = [(blank(*shrunk(self.chunk_px, reduction)) if chunk is None else chunk)[rows] for chunk in chunks]
        damaged = [number for number, chunk in enumerate(chunks) if chunk is None]
        return np.concatenate(pieces, axis=1) if pieces[1:] else pieces[0], damaged

    def _shared_chunk(self, index: int, reduction: int) -> Pixels | None:
        with self._locks[index % _LOCKS]:
            return self._cached_chunk(index, reduction)

    def _stored(self, index: int, plane: int = 0) -> bytes:
        count = self._counts.item(plane, index)
        return self._unwrapped(self._read_bytes(self._offsets.item(plane, index), count)) if count else b""

    def stored_run(self, start: int, stop: int) -> list[bytes]:
        """The undecoded bytes of these chunks, which are numbered row by row."""
        offsets, counts = self._offsets[0, start:stop], self._counts[0, start:stop]
        first, end = int(offsets.min()), int((offsets + counts).max())
        if end - first > 2 * counts.sum():  # They lie far apart in the file.
            return [self._stored(index) for index in range(start, stop)]
        run = self._read_bytes(first, end - first)
        places = zip((offsets - first).tolist(), counts.tolist(), strict=True)
        return [self._unwrapped(run[at : at + count]) for at, count in places]

    def _richest(self) -> list[int]:
        """The chunks that take the most bytes, which are tissue and not glass."""
        return list(np.argsort(-self._counts[0])[:_RICH_CHUNKS].tolist())

    def _spread(self) -> list[int]:
        stored = np.flatnonzero(self._counts[0])
        return list(stored[:: max(1, len(stored) // _PROBED_CHUNKS)].tolist())

    def _probe(self) -> list[tuple[bytes, Samples]]:
        """Some sound chunks, the richest first, as stored and as decoded."""
        probed = []
        for index in dict.fromkeys(self._richest()[:2] + self._spread()):
            try:
                planes = self._stored_planes(index)
                probed.append((planes[0], self._stacked_samples(index, planes)[::2, ::2].copy()))
            except _DECODING_ERRORS as error:
                raise_if_out_of_memory(error)
        if not probed:
            raise ValueError("no chunk can be decoded")
        return probed

    @cached_property
    def _white(self) -> float:
        if self._full and self._full._has_8_bits == self._has_8_bits:
            return WHITE if self._full.jpeg else self._full._white
        return white_level([samples for _, samples in self._probe()])

    @cached_property
    def _is_ycbcr(self) -> bool:
        if self._tagged_ycbcr(b"") is None:
            return False
        probed = self._probe()
        tagged = self._tagged_ycbcr(probed[0][0])
        return tagged is not None and holds_ycbcr([to_8_bits(samples, self._white) for _, samples in probed], tagged)

    def _stored_planes(self, index: int) -> list[bytes]:
        return [self._stored(index, plane) for plane in range(len(self._offsets))]

    def _stacked_samples(self, index: int, planes: list[bytes]) -> Samples:
        samples = [self._samples(index, plane) for plane in planes]
        return np.dstack(samples) if samples[1:] else samples[0]

    def _chunk(self, index: int, reduction: int) -> Pixels | None:
        return self._decode(index, self._stored_planes(index), reduction)

    def _decode(self, index: int, stored: list[bytes], reduction: int) -> Pixels | None:
        if not stored[0]:
            return blank(*shrunk(self.chunk_px, reduction)) if self._omits_glass else None
        try:
            if self.jpeg:
                pixels = self.jpeg.decode(stored[0], reduction)
            else:
                pixels = self._to_rgb(self._stacked_samples(index, stored))
                pixels = resized(pixels, shrunk((pixels.shape[1], pixels.shape[0]), reduction))
        except _DECODING_ERRORS as error:
            raise_if_out_of_memory(error)
            return None
        return pixels if self._has_expected_size(pixels, index, reduction) else None

    def _has_expected_size(self, chunk: Pixels, index: int, reduction: int) -> bool:
        """Whether a decoded chunk has its expected size. One at the right or bottom edge may be cropped."""
        (width, height), (right, bottom) = shrunk(self.chunk_px, reduction), shrunk(self.size_px, reduction)
        row, column = divmod(index, self._across)
        return chunk.shape[1] in (width, right - column * width) and len(chunk) >= min(height, bottom - row * height)


def downsample_between(full_px: tuple[int, int], level_px: tuple[int, int]) -> float:
    """A level's downsample. Sizes are rounded, so a whole factor that fits to a pixel beats their ratio."""
    sides = list(zip(full_px, level_px, strict=True))
    ratio = max(sides)[0] / max(sides)[1]
    whole = max(1, round(ratio))
    return whole if all(abs(large / whole - small) <= 1 for large, small in sides) else ratio
