"""A kilobyte that tells a slide's grain from that of any other, even the next section of the same block.

A low-power view keeps only whether each pixel of tissue is darker than those around it, which recompression and
changes of colour leave alone. Cut into squares and summed, two views correlate about as they did when whole.
"""

import math
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from slidescribe.curation.slides.records import SKETCH_PX
from slidescribe.slides.level import resized
from slidescribe.slides.slide import Slide
from slidescribe.slides.survey import Survey
from slidescribe.slides.tissue import PixelClass

_WANTED_MPP = 8
_VIEW_PX = (256, 4096)
# With less, two slides could look alike by chance.
_LEAST_TISSUE_PX = 200
_CLEAR_CONTRAST = 4


def sketch_slide(slide: Slide, survey: Survey) -> dict[int, bytes]:
    """By the side of the square view. There are two, so that a copy whose scale differs a little shares one."""
    wanted_px = np.clip(max(slide.size_px) * survey.mpp / _WANTED_MPP, *_VIEW_PX)
    side_px = 2 ** int(math.log2(wanted_px))
    view = slide.read_region(0, 0, *slide.size_px, _fitted(slide.size_px, side_px))
    tissue = survey.tissue.mask(PixelClass.TISSUE).astype(np.uint8)
    sketches = {}
    for side in (side_px, side_px // 2):
        size = _fitted(slide.size_px, side)
        green = resized(view, size)[..., 1].astype(np.float32)
        # The outline is left out: two cores of one shape are not one core.
        inner = cv2.erode(cv2.resize(tissue, size, interpolation=cv2.INTER_NEAREST), np.ones((3, 3), np.uint8))
        if np.count_nonzero(inner) >= _LEAST_TISSUE_PX:
            grain = np.clip((green - cv2.blur(green, (3, 3))) / _CLEAR_CONTRAST, -1, 1) * inner
            padded = np.pad(grain, [(0, -length % SKETCH_PX) for length in grain.shape])
            summed = padded.reshape(-1, SKETCH_PX, padded.shape[1] // SKETCH_PX, SKETCH_PX).sum(axis=(0, 2))
            summed -= summed.mean()
            sketches[side] = np.round(summed * 127 / max(abs(summed).max(), 1)).astype(np.int8).tobytes()
    return sketches


def orientations(sketch: bytes, side_px: int, size_px: tuple[int, int] | None) -> Iterator[NDArray[np.int8]]:
    """The sketches of the slide in its eight rotations and reflections, the upright one first."""
    upright = np.frombuffer(sketch, np.int8).reshape(SKETCH_PX, SKETCH_PX)
    # A mirrored view is cut into squares from its other edge, which shifts their sum by the view's length.
    width, height = _fitted(size_px or (side_px, side_px), side_px)
    for across in (upright, np.roll(upright[:, ::-1], width, axis=1)):
        for down in (across, np.roll(across[::-1], height, axis=0)):
            yield from (down, down.T)


def _fitted(size_px: tuple[int, int], longer_px: int) -> tuple[int, int]:
    width, height = (max(1, round(side * longer_px / max(size_px))) for side in size_px)
    return width, height
