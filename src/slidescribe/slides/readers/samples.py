"""What decoded samples mean: their range, and whether they are RGB or YCbCr. Tags are often wrong about both."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from slidescribe.slides.level import WHITE, Pixels

Samples = NDArray[Any]
"""Of shape (height, width, samples), in any type of number."""

_BRIGHT_QUANTILE = 0.999
_MOST_UNIT_FLOAT, _LEAST_WHITE = 1.5, 48
_USUAL_GLASS, _DIMMEST_GLASS = 0.97, 0.8
_NEUTRAL_CHROMA, _CHROMA_REACH = 128, 48
_YCBCR_TO_RGB = np.array([[1, 1, 1], [0, -0.344, 1.772], [1.402, -0.714, 0]], np.float32)
# Lossy coding pushes true YCbCr a little way out of the RGB cube, in a few pixels.
_GAMUT_SLACK, _MOST_OUT_OF_GAMUT = 48, 0.02
_JPEG_2000_START, _JPEG_2000_STYLE = b"\xff\x4f\xff\x51", b"\xff\x52"


def white_level(patches: Sequence[Samples]) -> float:
    """The value that stands for white. A 12-bit camera's samples are often stored in 16 bits, or as floats.

    Bare glass is nearly white, so it is the top of the fewest bits that hold the brightest samples. Where those fall
    far short of that top, the range is no power of two, and white lies just above them.
    """
    values = np.concatenate([patch[::2, ::2, :3].ravel() for patch in patches])
    if values.dtype.itemsize == 1 and (patches[0].shape[2] != 3 or values.max() > WHITE // 2):
        return WHITE
    # Padding may be the type's own white, whatever the camera's.
    top = np.inf if values.dtype.kind == "f" else np.iinfo(values.dtype).max
    scanned = values[values < top]
    if not scanned.any():
        return 1 if values.dtype.kind == "f" else float(top)
    brightest = float(np.quantile(scanned, _BRIGHT_QUANTILE))
    if values.dtype.kind == "f" and brightest <= _MOST_UNIT_FLOAT:
        return 1
    # The numbers of a label image are no brightness, and what needs all of 8 bits is at worst badly lit.
    if brightest < _LEAST_WHITE or WHITE // 2 < brightest <= WHITE:
        return WHITE
    top = 2 ** int(brightest).bit_length() - 1
    return brightest / _USUAL_GLASS if brightest < _DIMMEST_GLASS * top else float(top)


def to_8_bits(samples: Samples, white: float) -> NDArray[np.uint8]:
    if samples.dtype.kind == "f":
        samples = np.nan_to_num(samples).clip(0, white) * (WHITE / white)
    elif samples.dtype.itemsize > 1 or white < WHITE:
        samples = (samples * np.float32((WHITE + 1) / (white + 1))).clip(0, WHITE)
    return np.ascontiguousarray(samples, np.uint8)


def to_rgb(samples: NDArray[np.uint8], is_ycbcr: bool = False) -> Pixels:
    """From grey, RGB or YCbCr. Any further samples are dropped."""
    if samples.shape[2] < 3:
        return samples[..., :1].repeat(3, axis=2)
    if is_ycbcr:
        return np.asarray(cv2.cvtColor(samples[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB), np.uint8)
    return np.ascontiguousarray(samples[..., :3])


def holds_ycbcr(patches: Sequence[NDArray[np.uint8]], tagged_ycbcr: bool) -> bool:
    """The tag stands unless the samples refute it. The first patch should be rich in detail."""
    if patches[0].shape[2] < 3:
        return False
    channels = [patch[::4, ::4, :3].reshape(-1, 3) for patch in patches]
    if tagged_ycbcr:
        # Bright RGB, taken for YCbCr, lies far outside the colours that there are.
        rgb = (np.concatenate(channels) - np.array([0, _NEUTRAL_CHROMA, _NEUTRAL_CHROMA], np.float32)) @ _YCBCR_TO_RGB
        return bool((rgb.max(axis=1) > WHITE + _GAMUT_SLACK).mean() <= _MOST_OUT_OF_GAMUT)
    # Brightness varies much more than chroma, which stays near neutral. In RGB, green varies as much as red.
    spread, mean = channels[0].std(axis=0), channels[0].mean(axis=0)
    return bool(spread[1:].max() <= spread[0] / 2 and abs(mean[1:] - _NEUTRAL_CHROMA).max() < _CHROMA_REACH)


class Jpeg2000Header(NamedTuple):
    size_px: tuple[int, int]
    decodes_to_rgb: bool
    """imagecodecs converts a stream that has a colour transform or subsampled colour, and leaves others as stored."""


def jpeg_2000_header(stored: bytes) -> Jpeg2000Header:
    """Raises ValueError for a damaged stream."""
    start = stored.index(_JPEG_2000_START)
    try:
        length, right, bottom, left, top, components, step = struct.unpack_from(">4xH2x4I16xH4xB", stored, start)
        (has_transform,) = struct.unpack_from(">8x?", stored, stored.index(_JPEG_2000_STYLE, start + 4 + length))
    except struct.error as error:
        raise ValueError("cut short") from error
    return Jpeg2000Header((abs(right - left), abs(bottom - top)), components == 3 and (step > 1 or has_transform))
