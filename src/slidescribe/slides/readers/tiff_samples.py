"""From a TIFF's stored tile or strip to RGB, for every coding but ordinary colour JPEG."""

import math
import struct
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffPage

from slidescribe.errors import CaseError
from slidescribe.slides.level import WHITE, Pixels, on_white
from slidescribe.slides.readers.jpeg import frame_size_px

SAVE_AS_TILES = "Save it as a tiled RGB TIFF."

_READABLE_COLOURS = {PHOTOMETRIC[name] for name in ("MINISWHITE", "MINISBLACK", "RGB", "PALETTE", "YCBCR")}
_JPEG = {COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY}
_JPEG_2000 = {COMPRESSION[name] for name in ("JPEG2000", "JPEG_2000_LOSSY", "APERIO_JP2000_YCBC", "APERIO_JP2000_RGB")}
_LONGEST_JPEG_SIDE_PX = 65_499
_JPEG_2000_START = b"\xff\x4f\xff\x51"


class SampleDecoder:
    def __init__(self, page: TiffPage) -> None:
        """Raises CaseError for a coding that cannot be read."""
        self._page = page
        if page.photometric not in _READABLE_COLOURS:
            colours = getattr(page.photometric, "name", page.photometric)
            raise CaseError(f"The image's colour space ({colours}) cannot be read. {SAVE_AS_TILES}")
        # Asking about JPEG would load a codec that is seldom needed.
        if page.compression != COMPRESSION.JPEG and page.compression not in TIFF.DECOMPRESSORS:
            raise CaseError(f"The image's compression (TIFF code {page.compression:d}) cannot be read. {SAVE_AS_TILES}")
        if page.photometric == PHOTOMETRIC.PALETTE and np.asarray(page.colormap).shape[:-1] != (3,):
            raise CaseError("The file is damaged: its palette cannot be read. Copy it again.")
        codec_gives_rgb = page.compression in _JPEG and page.planarconfig == PLANARCONFIG.CONTIG
        tagged_ycbcr = page.photometric == PHOTOMETRIC.YCBCR
        self._is_ycbcr = (tagged_ycbcr and not codec_gives_rgb) or page.compression == COMPRESSION.APERIO_JP2000_YCBC
        if not tagged_ycbcr or page.compression in _JPEG_2000:
            page.subsampling = (1, 1)  # The tag means nothing here, yet tifffile would refuse to decode.
        if page.is_subsampled and not codec_gives_rgb:
            raise CaseError(f"The image's colour space (subsampled YCbCr) cannot be read. {SAVE_AS_TILES}")

    def decode(self, index: int, planes: list[bytes]) -> Pixels:
        """Raises ValueError, or the codec's RuntimeError, for a damaged chunk."""
        samples = [self._samples(index, plane) for plane in planes]
        # imagecodecs converts JPEG 2000 to RGB by itself where, and only where, its colour is subsampled.
        converted = self._page.compression in _JPEG_2000 and _jpeg_2000_header(planes[0]).is_subsampled
        return self.to_rgb(np.dstack(samples) if samples[1:] else samples[0], converted=converted)

    def to_rgb(self, samples: NDArray[Any], *, converted: bool = False) -> Pixels:
        page = self._page
        if page.photometric == PHOTOMETRIC.PALETTE and page.colormap is not None:
            return np.asarray(page.colormap.T[samples[..., 0]] >> 8, np.uint8)
        if samples.dtype.kind == "u" and page.bitspersample > 8:
            samples = samples >> (page.bitspersample - 8)
        elif samples.dtype.kind == "f":
            samples = np.nan_to_num(samples).clip(0, 1) * WHITE
        pixels = np.ascontiguousarray(samples, np.uint8)
        if pixels.shape[2] < 3:
            return (~pixels if page.photometric == PHOTOMETRIC.MINISWHITE else pixels)[..., :1].repeat(3, axis=2)
        if self._is_ycbcr and not converted:
            return np.asarray(cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), np.uint8)
        if pixels.shape[2] == 4 and page.extrasamples == (EXTRASAMPLE.UNASSALPHA,):
            return on_white(pixels)
        if pixels.shape[2] == 4 and page.extrasamples == (EXTRASAMPLE.ASSOCALPHA,):
            return np.minimum(pixels[..., :3], pixels[..., 3:]) + ~pixels[..., 3:]
        return np.ascontiguousarray(pixels[..., :3])

    def _samples(self, index: int, stored: bytes) -> NDArray[Any]:
        page = self._page
        # These codecs make room for whatever size a damaged header claims. A last strip may be padded.
        if math.prod(self._claimed_size_px(stored)) > 2 * math.prod(page.chunks):
            raise ValueError("larger than the TIFF says")
        if page.compression in _JPEG and max(page.chunks) > _LONGEST_JPEG_SIDE_PX:
            raise ValueError("larger than JPEG allows")  # imagecodecs would stretch the stream to fit.
        return np.asarray(np.asarray(page.decode(stored, index, jpegtables=page.jpegtables)[0])[0])

    def _claimed_size_px(self, stored: bytes) -> tuple[int, int]:
        if self._page.compression in _JPEG_2000:
            return _jpeg_2000_header(stored).size_px
        return frame_size_px(stored) if self._page.compression in _JPEG else (0, 0)


class _Jpeg2000Header(NamedTuple):
    size_px: tuple[int, int]
    is_subsampled: bool


def _jpeg_2000_header(stored: bytes) -> _Jpeg2000Header:
    try:
        fields = struct.unpack_from(">8x4I16xH4xB", stored, stored.index(_JPEG_2000_START))
    except struct.error as error:
        raise ValueError("cut short") from error
    right, bottom, left, top, components, second_component_step = fields
    return _Jpeg2000Header((abs(right - left), abs(bottom - top)), components == 3 and second_component_step > 1)
