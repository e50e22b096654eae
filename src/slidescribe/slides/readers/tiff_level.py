"""One image of a TIFF: where its tiles or strips lie, and how they are coded."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFrame, TiffPage

from slidescribe.errors import CaseError
from slidescribe.slides import limits
from slidescribe.slides.level import Pixels, on_white
from slidescribe.slides.readers.chunks import MOST_PADDING_PX, ChunkedLevel, downsample_between
from slidescribe.slides.readers.faults import CUT_SHORT, UnsupportedError
from slidescribe.slides.readers.jpeg import JpegTiles, frame_size_px, recognise_jpeg
from slidescribe.slides.readers.samples import Samples, jpeg_2000_header, to_8_bits

_READABLE_COLOURS = {PHOTOMETRIC[name] for name in ("MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "YCBCR")}
_JPEG = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY}
_JPEG_2000 = {COMPRESSION[name] for name in ("JPEG2000", "JPEG_2000_LOSSY", "APERIO_JP2000_YCBC", "APERIO_JP2000_RGB")}
_LONGEST_JPEG_SIDE_PX = 65_499
_RAW_STRIP_ROWS = 16


class TiffLevel(ChunkedLevel):
    def __init__(
        self,
        pages: Sequence[TiffPage | TiffFrame],
        depth: int,
        full: "TiffLevel | None",
        read_bytes: Callable[[int, int], bytes],
    ) -> None:
        """`pages` is one page, or one for each colour. `depth` chooses a focal plane where a page has several."""
        page = pages[0].keyframe
        assert page is not None
        self._page = page
        # A damaged tag can hold any type.
        size_px = width, height = operator.index(page.imagewidth), operator.index(page.imagelength)
        if not width * height * page.samplesperpixel:
            raise CaseError("The file is damaged: its image has no size. Copy it again.")
        chunk = (page.tilewidth, page.tilelength) if page.is_tiled else (width, min(page.rowsperstrip, height))
        chunk_px = operator.index(chunk[0]), operator.index(chunk[1])
        limits.require_possible_size(size_px)
        limits.require_at_most(limits.CHUNKS, len(page.dataoffsets), "stored tiles", "Save it with larger tiles.")
        _require_readable_coding(page)

        separate = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        shape = len(pages) * separate, page.imagedepth, -1
        offsets = np.array([one.dataoffsets for one in pages], np.int64).reshape(shape)[:, depth]
        counts = np.array([one.databytecounts for one in pages], np.int64).reshape(shape)[:, depth]
        if (offsets + counts).max() > page.parent.filehandle.size:
            raise CaseError(CUT_SHORT)
        self._is_raw = page.is_final and not page.is_tiled and page.bitspersample == 8
        if self._is_raw:
            chunk_px, (offsets, counts) = (width, _RAW_STRIP_ROWS), _thin_strips(offsets, counts, height)
        downsample: float = 1
        self.has_known_scale = True
        """False of a level that may be padded, and does not say by how much."""
        if full:
            stated = _padded_downsample(full._page, page)
            downsample = stated or downsample_between(full.size_px, size_px)
            sides = zip(full.size_px, size_px, strict=True)
            fits = downsample > 1 and all(abs(whole / round(downsample) - side) <= 1 for whole, side in sides)
            self.has_known_scale = bool(stated) or fits or not _is_whole_tiles(page)
        super().__init__(size_px, chunk_px, offsets, counts, read_bytes, full, downsample)

    @cached_property
    def jpeg(self) -> JpegTiles | None:
        page = self._page
        if page.compression != COMPRESSION.JPEG or page.shaped[-1] != 3 or page.bitspersample != 8:
            return None
        samples = [self._stored(index) for index in self._richest()]
        return recognise_jpeg(page.jpegtables or b"", self.chunk_px, page.photometric == PHOTOMETRIC.RGB, samples)

    @property
    def _has_8_bits(self) -> bool:
        return self._page.bitspersample <= 8

    def _tagged_ycbcr(self, stored: bytes) -> bool | None:
        page = self._page
        tagged = page.photometric == PHOTOMETRIC.YCBCR
        if page.compression not in _JPEG_2000:
            return True if tagged and not _codec_gives_rgb(page) else None
        if stored and jpeg_2000_header(stored).decodes_to_rgb:
            return None
        # Bio-Formats files all its JPEG 2000 under the code that means YCbCr to Aperio.
        by_bio_formats = "Bio-Formats" in page.parent.pages.first.software
        return tagged or (page.compression == COMPRESSION.APERIO_JP2000_YCBC and not by_bio_formats)

    def _samples(self, index: int, stored: bytes) -> Samples:
        page = self._page
        if self._is_raw:
            return np.frombuffer(stored, np.uint8).reshape(-1, self.size_px[0], page.shaped[-1])
        # These codecs make room for whatever size a damaged header claims. A last strip may be padded.
        if math.prod(self._claimed_size_px(stored)) > 2 * math.prod(page.chunks):
            raise ValueError("larger than the TIFF says")
        if page.compression in _JPEG and max(page.chunks) > _LONGEST_JPEG_SIDE_PX:
            raise ValueError("larger than JPEG allows")  # imagecodecs would stretch the stream to fit.
        return np.asarray(np.asarray(page.decode(stored, index, jpegtables=page.jpegtables)[0])[0])

    def _claimed_size_px(self, stored: bytes) -> tuple[int, int]:
        if self._page.compression in _JPEG_2000:
            return jpeg_2000_header(stored).size_px
        return frame_size_px(stored) if self._page.compression in _JPEG else (0, 0)

    def _to_rgb(self, samples: Samples) -> Pixels:
        page = self._page
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            return np.asarray(page.colormap.T[samples[..., 0]] >> 8, np.uint8)
        if samples.shape[2] == 4 and page.extrasamples == (EXTRASAMPLE.UNASSALPHA,):
            return on_white(to_8_bits(samples, self._white))
        if samples.shape[2] == 4 and page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,):
            rgba = to_8_bits(samples, self._white)
            return np.minimum(rgba[..., :3], rgba[..., 3:]) + ~rgba[..., 3:]
        pixels = super()._to_rgb(samples)
        return ~pixels if page.photometric == PHOTOMETRIC.MINISWHITE and samples.shape[2] < 3 else pixels


def _is_whole_tiles(page: TiffPage) -> bool:
    return page.is_tiled and not (page.imagewidth % page.tilewidth or page.imagelength % page.tilelength)


def _padded_downsample(full: TiffPage, level: TiffPage) -> int | None:
    """Where a level is padded to whole tiles, only its resolution tag gives its downsample."""
    if not _is_whole_tiles(level):
        return None
    factor = round(full.resolution[0] / level.resolution[0]) if level.resolution[0] else 0
    sides = (level.imagewidth, full.imagewidth), (level.imagelength, full.imagelength)
    fits = factor > 1 and all(0 <= side - whole // factor <= MOST_PADDING_PX for side, whole in sides)
    return factor if fits and math.isclose(full.resolution[0], factor * level.resolution[0], rel_tol=0.01) else None


def _codec_gives_rgb(page: TiffPage) -> bool:
    return page.compression in _JPEG and page.planarconfig == PLANARCONFIG.CONTIG


def _require_readable_coding(page: TiffPage) -> None:
    if page.photometric not in _READABLE_COLOURS:
        raise UnsupportedError(f"The image's colour space ({getattr(page.photometric, 'name', page.photometric)})")
    # Asking about JPEG would load a codec that is seldom needed.
    if page.compression != COMPRESSION.JPEG and page.compression not in TIFF.DECOMPRESSORS:
        raise UnsupportedError(f"The image's compression (TIFF code {page.compression:d})")
    if page.photometric == PHOTOMETRIC.PALETTE and np.asarray(page.colormap).shape[:-1] != (3,):
        raise CaseError("The file is damaged: its palette cannot be read. Copy it again.")
    if page.photometric != PHOTOMETRIC.YCBCR or page.compression in _JPEG_2000:
        page.subsampling = (1, 1)  # The tag means nothing here, yet tifffile would refuse to decode.
    if page.is_subsampled and not _codec_gives_rgb(page):
        raise UnsupportedError("The image's colour space (subsampled YCbCr)")
    if page.tiledepth > 1:
        raise UnsupportedError("A TIFF whose tiles span several focal planes")


def _thin_strips(
    offsets: NDArray[np.int64], counts: NDArray[np.int64], height: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Uncompressed images often come as one strip, but any row of them can be read alone."""
    row_bytes = int(counts.sum()) // len(offsets) // height
    tops = np.arange(0, height, _RAW_STRIP_ROWS)
    thin_counts = np.minimum(_RAW_STRIP_ROWS, height - tops) * row_bytes
    return offsets[:, :1] + tops * row_bytes, np.tile(thin_counts, (len(offsets), 1))
