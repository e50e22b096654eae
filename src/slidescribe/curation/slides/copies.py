"""Finding the slides that are one scan under two names, even if recompressed, rotated or mirrored."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from slidescribe.curation.slides.records import SKETCH_PX, Export
from slidescribe.curation.slides.sketch import orientations

LEAST_CORRELATION = 0.6
_SLIDES_AT_ONCE = 128
# A quarter of a sketch gives the correlation to about 0.04, so a pair that falls this far short is no copy.
_SCREENING_MARGIN = 0.25


def find_copies(exports: Sequence[Export]) -> dict[int, int]:
    """For each export that repeats earlier ones, the first of those. Both are given by their place in `exports`."""
    first_with: dict[str, int] = {}
    pairs = [(index, first_with.setdefault(export.sha256, index)) for index, export in enumerate(exports)]
    pairs += ((later, earlier) for later, earlier, _ in alike(exports, LEAST_CORRELATION))
    originals: dict[int, int] = {}
    for later, earlier in sorted(pairs):
        if earlier < later:
            originals.setdefault(later, originals.get(earlier, earlier))
    return originals


def alike(exports: Sequence[Export], least: float) -> Iterator[tuple[int, int, float]]:
    """The pairs whose sketches correlate at least so well, the later one first, with that correlation."""
    by_view: dict[int, list[int]] = defaultdict(list)
    for index, export in enumerate(exports):
        for view_px in export.sketches:
            by_view[view_px].append(index)
    for view_px, members in by_view.items():
        upright = np.array([np.frombuffer(exports[index].sketches[view_px], np.int8) for index in members])
        rough = _normalised(_quartered(upright))
        for start in range(0, len(members), _SLIDES_AT_ONCE):
            batch = (exports[index] for index in members[start : start + _SLIDES_AT_ONCE])
            turned = np.array([[*orientations(one.sketches[view_px], view_px, one.size_px)] for one in batch])
            turned = turned.reshape(len(turned), -1, SKETCH_PX**2)
            estimates = _normalised(_quartered(turned)) @ rough[: start + len(turned)].T
            candidates = np.tril(
                estimates.reshape(*turned.shape[:2], -1).max(axis=1) >= least - _SCREENING_MARGIN, start - 1
            )
            for row, column in np.argwhere(candidates).tolist():
                if (correlation := float((_normalised(turned[row]) @ _normalised(upright[column])).max())) >= least:
                    yield members[start + row], members[column], correlation


def _quartered(sketches: NDArray[np.int8]) -> NDArray[np.float32]:
    """Each sketch's four quarters summed, as one row."""
    return np.asarray(sketches.reshape(-1, 4, SKETCH_PX**2 // 4).sum(axis=1), np.float32)


def _normalised(vectors: NDArray[np.int8 | np.float32]) -> NDArray[np.float32]:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(min=1), np.float32)
