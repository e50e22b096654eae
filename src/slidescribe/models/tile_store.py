"""Training tiles, streamed from disk through a cache of bounded size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from slidescribe.features.case_bags import MAIN
from slidescribe.models.dataset import Example
from slidescribe.models.measuring import TileLayout

CACHE_BYTES = 2**30
_KEPT_AS = torch.bfloat16
_MOST_TILES_DRAWN = 256
_LONGEST_RUN = 8


@dataclass(frozen=True)
class TileSample:
    """The same number of tiles from each of some cases, in stored order."""

    rows: NDArray[np.intp]
    """(cases, tiles)."""
    means: Tensor
    """(cases, width): each case's mean tile."""
    centred: Tensor
    """(cases, tiles, width): the tiles less their case's mean. Only these are rounded to bfloat16."""

    @property
    def tiles(self) -> Tensor:
        return self.centred.float().add_(self.means[:, None])


class TileStore:
    """Samples cases' tiles. A sample depends on the generator alone, never on what is cached."""

    def __init__(self, cache_bytes: int = CACHE_BYTES) -> None:
        self._free_bytes = cache_bytes
        self._cached: dict[tuple[Example, str], Tensor] = {}
        self._lengths: dict[Example, NDArray[np.float16]] = {}

    def sample(
        self, examples: Sequence[Example], count: int, rng: np.random.Generator, source: str = MAIN
    ) -> TileSample:
        """Small bags repeat their tiles, so no mask is needed."""
        drawn, means = _draw_rows(examples, count, rng, source), np.stack([e.mean_tile[source] for e in examples])
        # NumPy asks for huge pages, which are far quicker to touch for the first time.
        centred = torch.from_numpy(np.empty((*drawn.shape, means.shape[1]), np.int16)).view(_KEPT_AS)
        for example, rows, into in zip(examples, torch.from_numpy(drawn), centred, strict=True):
            if (whole := self._whole(example, source)) is None:
                into.copy_(_centred(example.bags.read_rows(rows.numpy(), source), example, source))
            else:
                torch.index_select(whole, 0, rows, out=into)
        return TileSample(drawn, torch.from_numpy(means), centred)

    def cross_section(
        self, examples: Sequence[Example], cases: int, count: int, seed: int, source: str = MAIN
    ) -> NDArray[np.float32]:
        """(tiles, width) for statistics: `count` tiles from each of up to `cases` examples."""
        rng = np.random.default_rng(seed)
        some = [examples[index] for index in rng.permutation(len(examples))[:cases]]
        return self.sample(some, count, rng, source).tiles.flatten(0, 1).numpy()

    def lengths(self, examples: Sequence[Example], sample: TileSample) -> Tensor:
        """(cases, tiles): how much of its tissue's length each tile of the sample stands for."""
        for example in examples:
            if example not in self._lengths:
                self._lengths[example] = TileLayout(example.bags.bag()).lengths.astype(np.float16)
        drawn = zip(examples, sample.rows, strict=True)
        return torch.from_numpy(np.stack([self._lengths[example][rows] for example, rows in drawn]))

    def _whole(self, example: Example, source: str) -> Tensor | None:
        key = example, source
        if key not in self._cached:
            needed_bytes = example.tile_counts[source] * len(example.mean_tile[source]) * _KEPT_AS.itemsize
            if needed_bytes > self._free_bytes:
                return None
            self._free_bytes -= needed_bytes
            self._cached[key] = _centred(example.bags.bag(source).features, example, source).to(_KEPT_AS)
        return self._cached[key]


def usual_tile_count(examples: Sequence[Example], source: str = MAIN) -> int:
    """How many tiles to draw from each case: those of a middling one, up to a limit."""
    return min(int(np.median([example.tile_counts[source] for example in examples])), _MOST_TILES_DRAWN)


def _centred(tiles: NDArray[np.float32], example: Example, source: str) -> Tensor:
    return torch.from_numpy(tiles - example.mean_tile[source])


def _draw_rows(examples: Sequence[Example], count: int, rng: np.random.Generator, source: str) -> NDArray[np.intp]:
    """One short run of rows from each equal stretch of a bag: no region is missed, and a disk reads runs quickly."""
    sizes = np.array([example.tile_counts[source] for example in examples])
    run = np.clip(sizes // (2 * count), 1, _LONGEST_RUN)[:, None]
    stretch, along = np.divmod(np.arange(count), run)
    jitter = np.take_along_axis(rng.random((len(sizes), count)), stretch, axis=1)
    starts = (stretch + jitter) / (stretch[:, -1:] + 1) * sizes[:, None]
    return np.sort((starts.astype(np.intp) + along) % sizes[:, None], axis=1)
