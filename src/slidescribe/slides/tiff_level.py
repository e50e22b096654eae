"""One image of a TIFF, read chunk by chunk. A chunk is a stored tile or strip."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFrame, TiffPage

from slidescribe.errors import CaseError
from slidescribe.slides import limits
from slidescribe.slides.jpeg import JpegTiles, recognise_jpeg
from slidescribe.slides.level import WHITE, Box, Pixels, Region, blank, on_white, resized

CUT_SHORT = "The file is cut short, as by an interrupted copy or download. Copy it again."

_SAVE_AS_TILES = "Save it as a tiled RGB TIFF."
_CACHE_PIXELS = 24_000_000
_CACHED_ROWS_OF_STRIPS = 600
_RAW_STRIP_ROWS = 16
_SAMPLE_CHUNKS = 8
_LOCKS = 61
_READABLE_COLOURS = {PHOTOMETRIC[name] for name in ("MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "YCBCR")}


class TiffLevel:
    def __init__(
        self, planes: Sequence[TiffPage | TiffFrame], full: TiffPage, read_bytes: Callable[[int, int], bytes]
    ) -> None:
        self._page = page = planes[0].keyframe or full
        self._read_bytes = read_bytes
        self._is_full = page is full
        self.size_px = width, height = page.imagewidth, page.imagelength
        self.downsample = _downsample(full, page)
        self.chunk_px = (page.tilewidth, page.tilelength) if page.is_tiled else (width, min(page.rowsperstrip, height))
        limits.require_at_most(limits.SLIDE_PIXELS, width * height, "pixels", "Export a part of it.")
        limits.require_at_most(limits.CHUNKS, len(page.dataoffsets), "stored tiles", "Save it with larger tiles.")
        _require_decodable(page)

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
        limits.require_at_most(limits.CHUNK_PIXELS, chunk_pixels, "pixels in one stored tile or strip", _SAVE_AS_TILES)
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
        self._chunk = lru_cache(math.ceil(cache_pixels / chunk_pixels))(self._decode)
        self._locks = [threading.Lock() for _ in range(_LOCKS)]

    def read(self, box: Box, reduction: int) -> Region:
        pixels, unreadable = blank(box.width, box.height), []
        inside = box.clipped_to(Box(0, 0, *(math.ceil(side / reduction) for side in self.size_px)))
        width, height = (math.ceil(side / reduction) for side in self.chunk_px)
        for cell in inside.cells(width, height) if inside.area else ():
            index = cell.top // height * self._across + cell.left // width
            with self._locks[index % _LOCKS]:
                chunk = self._chunk(index, reduction)
            part = cell.clipped_to(inside)
            if chunk is None or chunk.shape[0] < part.bottom - cell.top or chunk.shape[1] < part.right - cell.left:
                unreadable.append(part)
            else:
                pixels[part.within(box)] = chunk[part.within(cell)]
        return Region(pixels, unreadable)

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

    @cached_property
    def jpeg(self) -> JpegTiles | None:
        """How to decode the chunks, where they are ordinary colour JPEG."""
        page = self._page
        if page.compression != COMPRESSION.JPEG or page.shaped[-1] != 3 or page.bitspersample != 8:
            return None
        richest = np.argsort(-self._counts[0])[:_SAMPLE_CHUNKS]
        samples = [self._stored(index) for index in richest.tolist()]
        return recognise_jpeg(page.jpegtables or b"", self.chunk_px, page.photometric == PHOTOMETRIC.RGB, samples)

    def _decode(self, index: int, reduction: int) -> Pixels | None:
        if not self._counts.item(0, index):
            # Scanners leave out the tiles of empty glass. In a pyramid, a tile may be left out by mistake.
            width, height = (math.ceil(side / reduction) for side in self.chunk_px)
            return blank(width, height) if self._is_full else None
        try:
            if self.jpeg:
                return self.jpeg.decode(self._stored(index), reduction)
            planes = [self._decode_samples(index, plane) for plane in range(len(self._offsets))]
            pixels = _to_rgb(np.dstack(planes) if planes[1:] else planes[0], self._page)
        except (ValueError, RuntimeError, IndexError):  # The codecs' own errors are RuntimeErrors.
            return None
        return resized(pixels, (math.ceil(pixels.shape[1] / reduction), math.ceil(pixels.shape[0] / reduction)))

    def _decode_samples(self, index: int, plane: int) -> NDArray[Any]:
        stored = self._stored(index, plane)
        if self._is_raw:
            return np.frombuffer(stored, np.uint8).reshape(-1, self.size_px[0], self._page.shaped[-1])
        samples = self._page.decode(stored, index, jpegtables=self._page.jpegtables)[0]
        return np.asarray(np.asarray(samples)[0])


def _downsample(full: TiffPage, level: TiffPage) -> float:
    """A level's size is rounded, so a whole factor that fits it to a pixel is truer than the ratio of sizes."""
    sides = (full.imagewidth, level.imagewidth), (full.imagelength, level.imagelength)
    ratio = max(sides)[0] / max(sides)[1]
    return round(ratio) if all(abs(large / round(ratio) - small) <= 1 for large, small in sides) else ratio


def _require_decodable(page: TiffPage) -> None:
    if page.photometric not in _READABLE_COLOURS:
        colours = getattr(page.photometric, "name", page.photometric)
        raise CaseError(f"The image's colour space ({colours}) cannot be read. {_SAVE_AS_TILES}")
    if page.compression != COMPRESSION.JPEG and page.compression not in TIFF.DECOMPRESSORS:
        raise CaseError(f"The image's compression (TIFF code {page.compression:d}) cannot be read. {_SAVE_AS_TILES}")


def _to_rgb(samples: NDArray[Any], page: TiffPage) -> Pixels:
    if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
        return np.asarray(page.colormap.T[samples[..., 0]] >> 8, np.uint8)
    if samples.dtype.kind == "u" and page.bitspersample > 8:
        samples = samples >> (page.bitspersample - 8)
    elif samples.dtype.kind == "f":
        samples = np.nan_to_num(samples * WHITE).clip(0, WHITE)
    pixels = np.ascontiguousarray(samples, np.uint8)
    if pixels.shape[2] < 3:
        return pixels[..., :1].repeat(3, axis=2)
    is_ycbcr = page.photometric == PHOTOMETRIC.YCBCR and page.compression not in (COMPRESSION.JPEG, COMPRESSION.OJPEG)
    if is_ycbcr or page.compression == COMPRESSION.APERIO_JP2000_YCBC:
        return np.asarray(cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), np.uint8)
    if pixels.shape[2] == 4 and page.photometric == PHOTOMETRIC.RGB:
        return on_white(pixels)
    return np.ascontiguousarray(pixels[..., :3])
