"""Out-of-distribution (OOD) detection by the Mahalanobis distance of a case's tiles from the training tiles.

Tiles are scored one by one, since the mean of many varied tiles looks ordinary and that of a few looks strange.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from slidescribe.models.dataset import Example, magnitude_of
from slidescribe.models.folder import DETECTOR
from slidescribe.models.nn.standardising import safe_spread
from slidescribe.models.tile_store import TileStore

_CASES_SAMPLED, _TILES_SAMPLED = 2048, 8
_MOST_AXES = 256
_RIDGE = 0.1
_MOST_TILES_JUDGED = 512
_FAMILIAR_SHARE = 0.25
"""A case is as novel as its most familiar quarter, so that folds and blood do not put it out of scope."""


@dataclass(frozen=True)
class MahalanobisDetector:
    """A Gaussian of the training tiles: their main axes, and one variance for all other directions."""

    centre: NDArray[np.float32]
    spread: NDArray[np.float32]
    axes: NDArray[np.float32]
    variances: NDArray[np.float32]
    """Off the axes, then along each."""

    @classmethod
    def of(cls, examples: Sequence[Example], store: TileStore) -> Self:
        from scipy.linalg import eigh

        tiles = store.cross_section(examples, _CASES_SAMPLED, _TILES_SAMPLED, seed=0)
        centre, spread = tiles.mean(axis=0), safe_spread(tiles)
        tiles = (tiles - centre) / spread
        covariance, width = tiles.T @ tiles / len(tiles), len(centre)
        others = max(0, width - _MOST_AXES)
        along, axes = eigh(covariance, subset_by_index=(others, width - 1))
        off = (covariance.trace() - along.sum()) / max(1, others)
        return cls(centre, spread, np.ascontiguousarray(axes), (np.r_[off, along] + _RIDGE).astype(np.float32))

    @cached_property
    def magnitude(self) -> float:
        return magnitude_of(np.hypot(self.centre, self.spread)[None])

    def novelty(self, features: NDArray[np.float32]) -> float:
        """A Mahalanobis distance, which is at most about 1 for a training case."""
        tiles = (features[:: 1 + len(features) // _MOST_TILES_JUDGED] - self.centre) / self.spread
        along = np.square(product(tiles, self.axes))
        off = (np.square(tiles).sum(axis=1) - along.sum(axis=1)).clip(min=0)
        squares = (np.column_stack([off, along]) / self.variances).sum(axis=1)
        return float(np.sqrt(np.quantile(squares, _FAMILIAR_SHARE) / len(self.centre)))

    def save(self, folder: Path) -> None:
        (folder / DETECTOR).write_bytes(save(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(**load_file(folder / DETECTOR))


def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """`left @ right` on PyTorch's threads. Taking turns with NumPy's, each pool spins on the cores of the other."""
    return (torch.from_numpy(left) @ torch.from_numpy(right)).numpy()
