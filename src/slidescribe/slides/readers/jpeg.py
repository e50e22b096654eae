"""The JPEG tiles of a slide, which decode at 1/2, 1/4 or 1/8 scale for a fraction of the work."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, repeat

import numpy as np
import simplejpeg

from slidescribe.errors import raise_if_out_of_memory
from slidescribe.slides.level import Pixels, shrunk
from slidescribe.slides.readers.samples import holds_ycbcr

BLOCK_PX = 8

_START, _END, _FILL = b"\xff\xd8", b"\xff\xd9", b"\xff\xff"
_BASELINE_FRAME, _RESTART_INTERVAL, _SCAN = b"\xff\xc0", b"\xff\xdd", b"\xff\xda"
_FRAMES = [bytes([0xFF, code]) for code in range(0xC0, 0xD0) if code not in (0xC4, 0xC8, 0xCC)]
_LOSSLESS_FRAMES = [bytes([0xFF, code]) for code in (0xC3, 0xC7, 0xCB, 0xCF)]
_JFIF_MARKER, _ADOBE_MARKER = b"\xff\xe0", b"\xff\xee"
_RESTARTS = [bytes([0xFF, 0xD0 + number]) for number in range(8)]
_MARKER_BYTES, _RESTART_SEGMENT_BYTES = 2, 6
_FRAME_SIZE_AT = 5  # After its marker, length and precision.
# An Adobe segment, less its last byte, which tells a decoder whether the data is RGB (0) or YCbCr (1).
_ADOBE = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"


@dataclass(frozen=True)
class JpegTiles:
    header: bytes
    """What a stored tile lacks to be a JPEG file: its colour space and the tables that all tiles share."""
    size_px: tuple[int, int]
    overruled: tuple[bytes, ...] = ()
    """The segments in which a tile misstates its colour space. A decoder would believe them before our header."""

    def standalone(self, stored: bytes) -> bytes:
        stream = self.header + stored[_MARKER_BYTES:]
        for segment in self.overruled:
            stream = stream.replace(segment, b"", 1)
        return stream

    def decode(self, stored: bytes, reduction: int = 1) -> Pixels:
        """Raises ValueError for a damaged tile, and for one that claims to be larger than the TIFF says."""
        if not stored.startswith(_START):
            raise ValueError("not a JPEG stream")
        stream = self.standalone(stored)
        # A tile at the right or bottom edge may stop where the image does.
        width, height = frame_size_px(stream)
        if width > self.size_px[0] or height > self.size_px[1]:
            raise ValueError("larger than the TIFF says")
        # The decoder cannot shrink these, and would write past the room that it is given.
        if any(marker in _LOSSLESS_FRAMES for marker, _, _ in _segments(stream)):
            raise ValueError("lossless JPEG")
        return _decode(stream, (width, height), reduction)

    def decode_together(self, tiles: Sequence[bytes], reduction: int = BLOCK_PX) -> Pixels:
        """Many tiles, of shape (tiles, height, width, 3). Raises ValueError unless they are all alike.

        At 1/8 scale, setting up the decoder is much of the work and holds the GIL. So the tiles are joined into one
        tall JPEG, with a restart marker between each two, at which a decoder starts afresh just as it does for a tile.
        At larger scales, subsampled colour blends across the seams.
        """
        head = _stacked_head(tiles[0], self.size_px, len(tiles))
        shared = tiles[0][: len(head) - _RESTART_SEGMENT_BYTES]
        # This holds the GIL for every tile of a slide, so it copies each tile only once.
        if not all(map(bytes.startswith, tiles, repeat(shared))) or not all(map(bytes.endswith, tiles, repeat(_END))):
            raise ValueError("the tiles differ in their headers")
        scans = [memoryview(tile)[len(shared) : -_MARKER_BYTES] for tile in tiles]
        pieces: list[bytes | memoryview] = [self.standalone(head)]
        for scan, restart in zip(scans, cycle(_RESTARTS)):
            pieces += scan, restart
        pieces[-1] = _END
        pixels = _decode(b"".join(pieces), (self.size_px[0], len(tiles) * self.size_px[1]), reduction)
        return pixels.reshape(len(tiles), -1, *pixels.shape[1:])


def _decode(stream: bytes, size_px: tuple[int, int], reduction: int) -> Pixels:
    width, height = shrunk(size_px, reduction)
    room = np.empty(width * height * 3, np.uint8)
    pixels: Pixels = simplejpeg.decode_jpeg(stream, min_width=width, min_height=height, buffer=room)
    return pixels


def frame_size_px(stream: bytes) -> tuple[int, int]:
    """The width and height that a JPEG stream claims. Raises ValueError if it claims none."""
    for marker, start, _ in _segments(stream):
        if marker in _FRAMES:
            at = start + _FRAME_SIZE_AT
            return int.from_bytes(stream[at + 2 : at + 4]), int.from_bytes(stream[at : at + 2])
    raise ValueError("no frame header")


def _segments(stream: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The marker, start and end of each header, up to the coded data."""
    start, marker = _MARKER_BYTES, b""
    while marker != _SCAN and start < len(stream):
        marker = stream[start : start + _MARKER_BYTES]
        if marker == _FILL:
            start += 1
            continue
        end = start + _MARKER_BYTES + int.from_bytes(stream[start + 2 : start + 4])
        yield marker, start, end
        start = end


def _stacked_head(tile: bytes, size_px: tuple[int, int], count: int) -> bytes:
    """A tile's headers, up to its coded data, rewritten for `count` such tiles one below the other."""
    headers = list(_segments(tile))
    starts = {marker: start for marker, start, _ in headers}
    if (
        not tile.startswith(_START)
        or _SCAN not in starts
        or _BASELINE_FRAME not in starts
        or _RESTART_INTERVAL in starts
    ):
        raise ValueError("not a plain baseline JPEG")
    try:
        size_at = starts[_BASELINE_FRAME] + _FRAME_SIZE_AT
        # The first component has the most samples in a unit.
        height, width, _, _, sampling = struct.unpack_from(">HHBBB", tile, size_at)
        across, down = BLOCK_PX * (sampling >> 4), BLOCK_PX * (sampling & 15)
        if (width, height) != size_px or width % across or height % down:
            raise ValueError("not a whole number of coding units")
        head = bytearray(tile[: headers[-1][2]])
        struct.pack_into(">H", head, size_at, height * count)
        restart = _RESTART_INTERVAL + struct.pack(">HH", 4, width // across * (height // down))
    except (struct.error, ZeroDivisionError) as error:
        raise ValueError("too large to stack, or damaged") from error
    return bytes(head[: starts[_SCAN]] + restart + head[starts[_SCAN] :])


def recognise_jpeg(
    tables: bytes, size_px: tuple[int, int], tagged_rgb: bool, samples: Sequence[bytes]
) -> JpegTiles | None:
    """Work out from sample tiles how to decode them all. None if only a slower, more forgiving decoder can."""
    shared = tables[_MARKER_BYTES:-_MARKER_BYTES]

    def tiles(is_ycbcr: bool, claims: dict[bytes, bool]) -> JpegTiles:
        overruled = tuple(segment for segment, says_ycbcr in claims.items() if says_ycbcr != is_ycbcr)
        return JpegTiles(_START + _ADOBE + bytes([is_ycbcr]) + shared, size_px, overruled)

    for sample in samples:
        claims = _colour_claims(_START + shared + sample[_MARKER_BYTES:])
        as_rgb = tiles(False, claims)
        try:
            untransformed = as_rgb.decode(sample)
            is_subsampled = simplejpeg.decode_jpeg_header(as_rgb.standalone(sample))[3] != "444"
        except ValueError as error:
            raise_if_out_of_memory(error)
            continue
        # Many files are tagged RGB and hold YCbCr, or the reverse, so the data decides.
        tagged_ycbcr = any(claims.values()) if claims else not tagged_rgb
        return tiles(is_subsampled or holds_ycbcr([untransformed], tagged_ycbcr), claims)
    return None


def _colour_claims(stream: bytes) -> dict[bytes, bool]:
    """Each segment that states a stream's colour space, and whether it says YCbCr, as JFIF's always does."""
    segments = ((marker, stream[start:end]) for marker, start, end in _segments(stream))
    return {
        segment: marker == _JFIF_MARKER or segment[-1] != 0
        for marker, segment in segments
        if marker in (_JFIF_MARKER, _ADOBE_MARKER)
    }
