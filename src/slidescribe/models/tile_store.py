"""Training tiles, streamed from disk through a cache of bounded size."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slidescribe.features.case_bags import MAIN
from slidescribe.models.examples import Example
from slidescribe.models.layout import tile_lengths

CACHE_BYTES = 2**30
_MOST_TILES_DRAWN = 256
_LONGEST_RUN = 8


class TileStore:
    """What it gives depends on the generator alone, never on what happens to be cached."""

    def __init__(self, cache_bytes: int = CACHE_BYTES) -> None:
        self._free_bytes = cache_bytes
        self._cached: dict[tuple[Example, str], NDArray[np.float32]] = {}
        self._lengths: dict[Example, NDArray[np.float16]] = {}

    def sample(
        self, examples: Sequence[Example], count: int, rng: np.random.Generator, source: str = MAIN
    ) -> NDArray[np.float32]:
        """Draw (examples, count, width), in stored order. Small bags repeat their tiles, so no mask is needed."""
        return self._read(examples, _draw_rows(examples, count, rng, source), source)

    def cross_section(
        self, examples: Sequence[Example], cases: int, count: int, seed: int, source: str = MAIN
    ) -> NDArray[np.float32]:
        """(tiles, width) for statistics: `count` tiles from each of up to `cases` examples."""
        rng = np.random.default_rng(seed)
        some = [examples[index] for index in rng.permutation(len(examples))[:cases]]
        return np.concatenate(self.sample(some, count, rng, source))

    def sample_with_lengths(
        self, examples: Sequence[Example], count: int, rng: np.random.Generator
    ) -> tuple[NDArray[np.float32], NDArray[np.float16]]:
        """As `sample`, with (examples, count) of how much of its tissue's length each tile stands for."""
        drawn = _draw_rows(examples, count, rng, MAIN)
        for example in examples:
            if example not in self._lengths:
                self._lengths[example] = tile_lengths(example.bags.bag()).astype(np.float16)
        lengths = [self._lengths[example][rows] for example, rows in zip(examples, drawn, strict=True)]
        return self._read(examples, drawn, MAIN), np.stack(lengths)

    def _read(self, examples: Sequence[Example], drawn: NDArray[np.intp], source: str) -> NDArray[np.float32]:
        tiles = np.empty((*drawn.shape, len(examples[0].mean_tile[source])), np.float32)
        for example, rows, into in zip(examples, drawn, tiles, strict=True):
            whole = self._whole(example, source)
            into[:] = example.bags.read_rows(rows, source) if whole is None else whole[rows]
        return tiles

    def _whole(self, example: Example, source: str) -> NDArray[np.float32] | None:
        key = example, source
        if key not in self._cached:
            needed_bytes = tile_count(example, source) * example.mean_tile[source].nbytes
            if needed_bytes > self._free_bytes:
                return None
            self._free_bytes -= needed_bytes
            self._cached[key] = example.bags.bag(source).features
        return self._cached[key]


def tile_count(example: Example, source: str = MAIN) -> int:
    return sum(file.tiles for file in example.bags.files[source] if file.status == "ok")


def usual_tile_count(examples: Sequence[Example], source: str = MAIN) -> int:
    """How many tiles to draw from each case: those of a middling one, up to a limit."""
    return min(int(np.median([tile_count(example, source) for example in examples])), _MOST_TILES_DRAWN)


def _draw_rows(examples: Sequence[Example], count: int, rng: np.random.Generator, source: str) -> NDArray[np.intp]:
    """One short run of rows from each equal stretch of a bag: no region is missed, and a disk reads runs quickly."""
    sizes = np.array([tile_count(example, source) for example in examples])
    run = np.clip(sizes // (2 * count), 1, _LONGEST_RUN)[:, None]
    stretch, along = np.divmod(np.arange(count), run)
    jitter = np.take_along_axis(rng.random((len(sizes), count)), stretch, axis=1)
    starts = (stretch + jitter) / (stretch[:, -1:] + 1) * sizes[:, None]
    return np.sort((starts.astype(np.intp) + along) % sizes[:, None], axis=1)
