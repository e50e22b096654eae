"""JPEG tiles that hold a picture and nothing else: no comment, no application segment, nothing after the end."""

import re
import struct
from dataclasses import dataclass

import imagecodecs
import numpy as np

from slidescribe.slides.level import Pixels

QUALITY = 90

_START, _END = b"\xff\xd8", b"\xff\xd9"
_FRAME, _SCAN, _ADOBE = 0xC0, 0xDA, 0xEE
# With Huffman tables, quantisation tables and the restart interval, these are all that a baseline decoder reads.
_NEEDED = {_FRAME, _SCAN, 0xC4, 0xDB, 0xDD}
# In coded data, a byte of 255 is followed by a zero or by a restart number.
_END_OF_CODED_DATA = re.compile(rb"\xff[^\x00\xd0-\xd7]")
_SAMPLINGS = {b"\x11\x11\x11": (1, 1), b"\x21\x11\x11": (2, 1), b"\x22\x11\x11": (2, 2)}


@dataclass(frozen=True)
class JpegCoding:
    """What all tiles of a TIFF level must share, because its tags state it once."""

    tile_px: tuple[int, int] = (256, 256)
    subsampling: tuple[int, int] = (2, 2)
    is_rgb: bool = False

    def encode(self, pixels: Pixels) -> bytes:
        """Pixels that fall short of a tile are padded with their own edge."""
        missing = self.tile_px[1] - pixels.shape[0], self.tile_px[0] - pixels.shape[1]
        whole = np.pad(pixels, [(0, missing[0]), (0, missing[1]), (0, 0)], "edge") if any(missing) else pixels
        space = "rgb" if self.is_rgb else "ycbcr"
        stream = imagecodecs.jpeg8_encode(
            whole, level=QUALITY, colorspace="rgb", outcolorspace=space, subsampling=self.subsampling, optimize=False
        )
        return bytes(stream)


def strip_metadata(stream: bytes) -> tuple[bytes, JpegCoding] | None:
    """The same coded picture with only the segments that decode it. None unless it is one plain baseline scan.

    The stream must say its colour space in an Adobe segment at its start, as the slide reader's do.
    """
    segments: list[bytes] = []
    frame, marker, at = b"", 0, len(_START)
    while marker != _SCAN:
        if at + 4 > len(stream) or stream[at] != 0xFF:
            return None
        marker, end = stream[at + 1], at + 2 + (stream[at + 2] << 8 | stream[at + 3])
        if marker in _NEEDED:
            segments.append(stream[at:end])
        if marker == _FRAME:
            frame = segments[-1]
        at = end
    ending = _END_OF_CODED_DATA.search(stream, at)
    if not ending or ending[0] != _END or (subsampling := _SAMPLINGS.get(frame[11::3])) is None:
        return None
    height, width = struct.unpack_from(">HH", frame, 5)
    coding = JpegCoding((width, height), subsampling, is_rgb=stream[3] == _ADOBE and stream[17] == 0)
    return b"".join([_START, *segments, memoryview(stream)[at : ending.end()]]), coding
