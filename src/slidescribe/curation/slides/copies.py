"""Finding the slides that are one scan under two names, recompressed or not."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from slidescribe.curation.slides.records import Export

LEAST_CORRELATION = 0.6
_ROWS_AT_ONCE = 1024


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
        sketches = np.array([np.frombuffer(exports[index].sketches[view_px], np.int8) for index in members], np.float32)
        sketches /= np.linalg.norm(sketches, axis=1, keepdims=True).clip(min=1)
        for start in range(0, len(members), _ROWS_AT_ONCE):
            end = start + _ROWS_AT_ONCE
            correlations = np.tril(sketches[start:end] @ sketches[:end].T, start - 1)
            for row, column in np.argwhere(correlations >= least).tolist():
                yield members[start + row], members[column], float(correlations[row, column])
