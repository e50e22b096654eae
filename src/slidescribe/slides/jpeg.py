"""The JPEG tiles of a TIFF, which decode at 1/2, 1/4 or 1/8 scale for a fraction of the work."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import simplejpeg

from slidescribe.slides.level import Pixels

_START = b"\xff\xd8"
_MARKER_BYTES = 2
# An Adobe segment, less its last byte, which tells a decoder whether the data is RGB (0) or YCbCr (1).
_ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
_NEUTRAL_CHROMA = 128
_CHROMA_REACH = 48


@dataclass(frozen=True)
class JpegTiles:
    header: bytes
    """What a stored tile lacks to be a JPEG file: its colour space and the tables that all tiles share."""
    size_px: tuple[int, int]

    def standalone(self, stored: bytes) -> bytes:
        return self.header + stored[_MARKER_BYTES:]

    def decode(self, stored: bytes, reduction: int = 1) -> Pixels:
        """Raises ValueError for a damaged tile, and for one that claims to be larger than the TIFF says."""
        if not stored.startswith(_START):
            raise ValueError("not a JPEG stream")
        width, height = -(-self.size_px[0] // reduction), -(-self.size_px[1] // reduction)
        room = np.empty(width * height * 3, np.uint8)
        pixels: Pixels = simplejpeg.decode_jpeg(self.standalone(stored), min_width=width, min_height=1, buffer=room)
        return pixels


def recognise_jpeg(
    tables: bytes, size_px: tuple[int, int], tagged_rgb: bool, samples: Sequence[bytes]
) -> JpegTiles | None:
    """Work out from sample tiles how to decode them all. None if only a slower, more forgiving decoder can."""
    shared = tables[_MARKER_BYTES:-_MARKER_BYTES]
    as_rgb, as_ycbcr = (JpegTiles(_START + _ADOBE + bytes([flag]) + shared, size_px) for flag in (0, 1))
    for sample in samples:
        try:
            untransformed = as_rgb.decode(sample)
            subsampled = simplejpeg.decode_jpeg_header(as_rgb.standalone(sample))[3] != "444"
        except ValueError:
            continue
        # Many files are tagged RGB and hold YCbCr, so the data has the last word.
        return as_rgb if tagged_rgb and not subsampled and not _looks_like_ycbcr(untransformed) else as_ycbcr
    return None


def _looks_like_ycbcr(pixels: Pixels) -> bool:
    """Brightness varies much more than chroma, which stays near neutral. In RGB, green varies as much as red."""
    channels = pixels[::4, ::4].reshape(-1, 3)
    spread, mean = channels.std(axis=0), channels.mean(axis=0)
    return bool(spread[1:].max() <= spread[0] / 2 and abs(mean[1:] - _NEUTRAL_CHROMA).max() < _CHROMA_REACH)
