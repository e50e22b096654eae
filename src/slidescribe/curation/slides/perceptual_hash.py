"""Find copies of a scan, even recompressed, rotated or mirrored, by a perceptual hash of one kilobyte.

A low-power view keeps only whether each pixel of tissue is darker than its neighbours, which recompression and changes
of colour preserve. The hash is the sum of that view's squares, and two hashes correlate about as the views do.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from slidescribe.curation.slides.schema import Export
from slidescribe.slides.level import resized
from slidescribe.slides.slide import Slide
from slidescribe.slides.survey import Survey
from slidescribe.slides.tissue import PixelClass

_HASH_PX = 32
_WANTED_MPP = 8
_VIEW_PX = (256, 4096)
# With less, two slides could look alike by chance.
_LEAST_TISSUE_PX = 200
_CLEAR_CONTRAST = 4
LEAST_CORRELATION = 0.6
_SLIDES_AT_ONCE = 128
# A quarter of a hash gives the correlation to about 0.04, so a pair that falls this far short is no copy.
_SCREENING_MARGIN = 0.25


def hash_slide(slide: Slide, survey: Survey) -> dict[int, bytes]:
    """Hash the slide at two sizes, by the view's longer side, so that a slightly rescaled copy shares one."""
    wanted_px = np.clip(max(slide.size_px) * survey.mpp / _WANTED_MPP, *_VIEW_PX)
    side_px = 2 ** int(math.log2(wanted_px))
    view = slide.read_region(0, 0, *slide.size_px, _fitted(slide.size_px, side_px))
    tissue = survey.tissue.mask(PixelClass.TISSUE).astype(np.uint8)
    hashes = {}
    for side in (side_px, side_px // 2):
        size = _fitted(slide.size_px, side)
        green = resized(view, size)[..., 1].astype(np.float32)
        # The outline is left out: two cores of one shape are not one core.
        inner = cv2.erode(cv2.resize(tissue, size, interpolation=cv2.INTER_NEAREST), np.ones((3, 3), np.uint8))
        if np.count_nonzero(inner) >= _LEAST_TISSUE_PX:
            grain = np.clip((green - cv2.blur(green, (3, 3))) / _CLEAR_CONTRAST, -1, 1) * inner
            padded = np.pad(grain, [(0, -length % _HASH_PX) for length in grain.shape])
            summed = padded.reshape(-1, _HASH_PX, padded.shape[1] // _HASH_PX, _HASH_PX).sum(axis=(0, 2))
            summed -= summed.mean()
            hashes[side] = np.round(summed * 127 / max(abs(summed).max(), 1)).astype(np.int8).tobytes()
    return hashes


def _orientations(stored: bytes, side_px: int, size_px: tuple[int, int] | None) -> Iterator[NDArray[np.int8]]:
    """The hashes of the slide in its eight rotations and reflections, the upright one first."""
    upright = np.frombuffer(stored, np.int8).reshape(_HASH_PX, _HASH_PX)
    # A mirrored view is cut into squares from its other edge, which shifts their sum by the view's length.
    width, height = _fitted(size_px or (side_px, side_px), side_px)
    for across in (upright, np.roll(upright[:, ::-1], width, axis=1)):
        for down in (across, np.roll(across[::-1], height, axis=0)):
            yield from (down, down.T)


def _fitted(size_px: tuple[int, int], longer_px: int) -> tuple[int, int]:
    width, height = (max(1, round(side * longer_px / max(size_px))) for side in size_px)
    return width, height


def find_copies(exports: Sequence[Export]) -> dict[int, int]:
    """Map the index of each export that repeats an earlier one to the index of the first."""
    first_with: dict[str, int] = {}
    pairs = [(index, first_with.setdefault(export.sha256, index)) for index, export in enumerate(exports)]
    pairs += ((later, earlier) for later, earlier, _ in similar_pairs(exports, LEAST_CORRELATION))
    originals: dict[int, int] = {}
    for later, earlier in sorted(pairs):
        if earlier < later:
            originals.setdefault(later, originals.get(earlier, earlier))
    return originals


def similar_pairs(exports: Sequence[Export], least: float) -> Iterator[tuple[int, int, float]]:
    """Yield the later index, the earlier one and the correlation, for each pair that correlates at least `least`."""
    by_view: dict[int, list[int]] = defaultdict(list)
    for index, export in enumerate(exports):
        for view_px in export.hashes:
            by_view[view_px].append(index)
    for view_px, members in by_view.items():
        upright = np.array([np.frombuffer(exports[index].hashes[view_px], np.int8) for index in members])
        rough = _normalised(_quartered(upright))
        for start in range(0, len(members), _SLIDES_AT_ONCE):
            batch = (exports[index] for index in members[start : start + _SLIDES_AT_ONCE])
            turned = np.array([[*_orientations(one.hashes[view_px], view_px, one.size_px)] for one in batch])
            turned = turned.reshape(len(turned), -1, _HASH_PX**2)
            estimates = _normalised(_quartered(turned)) @ rough[: start + len(turned)].T
            candidates = np.tril(
                estimates.reshape(*turned.shape[:2], -1).max(axis=1) >= least - _SCREENING_MARGIN, start - 1
            )
            for row, column in np.argwhere(candidates).tolist():
                if (correlation := float((_normalised(turned[row]) @ _normalised(upright[column])).max())) >= least:
                    yield members[start + row], members[column], correlation


def _quartered(hashes: NDArray[np.int8]) -> NDArray[np.float32]:
    """Each hash's four quarters summed, as one row."""
    return np.asarray(hashes.reshape(-1, 4, _HASH_PX**2 // 4).sum(axis=1), np.float32)


def _normalised(vectors: NDArray[np.int8 | np.float32]) -> NDArray[np.float32]:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1), np.float32)
