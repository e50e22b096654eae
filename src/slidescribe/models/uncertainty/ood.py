"""Out-of-distribution (OOD) detection by the Mahalanobis distance of a case's tiles from the training tiles.

Tiles are scored one by one, since the mean of many varied tiles looks ordinary and that of a few looks strange.
Another laboratory moves all tiles a little in one direction, which only their mean shows. That is a case's shift.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save

from slidescribe.features.case_bags import MAIN
from slidescribe.models.beside_torch import Product
from slidescribe.models.dataset import Example, magnitude_of, safe_spread
from slidescribe.models.folder import DETECTOR

if TYPE_CHECKING:
    from slidescribe.models.tile_store import TileStore

_CASES_SAMPLED, _TILES_SAMPLED = 2048, 8
_MOST_AXES = 256
_RIDGE = 0.1
_MOST_TILES_JUDGED = 512
_FAMILIAR_SHARE = 0.25
"""A case is as novel as its most familiar quarter, so that folds and blood do not put it out of scope."""
FEWEST_AVERAGED = 5
"""A shared model holds no mean of fewer cases."""


class Position(NamedTuple):
    """Where a case's tiles lie, in whitened units: those of a training tile's usual distance from the centre."""

    novelty: float
    """The Mahalanobis distance of its more familiar tiles, which is at most about 1 for a training case."""
    mean: NDArray[np.float32]
    noise: float
    """What the scatter of its tiles alone adds to the squared distance of their mean."""

    def shift_from(self, centres: NDArray[np.float32]) -> float:
        """The distance from the nearest of (centres, width)."""
        return float(np.sqrt(max(0.0, np.square(centres - self.mean).sum(axis=1).min() - self.noise)))


def organ_centres(means: Iterable[tuple[str | None, NDArray[np.float32]]]) -> NDArray[np.float32]:
    """The mean of each organ's cases, or of all cases where no organ has enough."""
    by_organ = defaultdict(list)
    for organ, mean in means:
        by_organ[organ].append(mean)
    groups = [group for group in by_organ.values() if len(group) >= FEWEST_AVERAGED]
    return np.stack([np.mean(group, axis=0) for group in groups or [[*chain(*by_organ.values())]]])


@dataclass(frozen=True)
class MahalanobisDetector:
    """A Gaussian of the training tiles: their main axes, and one variance for all other directions."""

    centre: NDArray[np.float32]
    spread: NDArray[np.float32]
    axes: NDArray[np.float32]
    variances: NDArray[np.float32]
    """Off the axes, then along each."""
    centres: NDArray[np.float32]
    """Of the organs' cases, whitened."""

    @classmethod
    def of(cls, examples: Sequence[Example], store: "TileStore") -> Self:
        from scipy.linalg import eigh

        tiles = store.cross_section(examples, _CASES_SAMPLED, _TILES_SAMPLED, seed=0)
        centre, spread = tiles.mean(axis=0), safe_spread(tiles)
        tiles = (tiles - centre) / spread
        covariance, width = tiles.T @ tiles / len(tiles), len(centre)
        others = max(0, width - _MOST_AXES)
        along, axes = eigh(covariance, subset_by_index=(others, width - 1))
        off = (covariance.trace() - along.sum()) / max(1, others)
        variances = (np.r_[off, along] + _RIDGE).astype(np.float32)
        detector = cls(centre, spread, np.ascontiguousarray(axes), variances, np.zeros((1, width), np.float32))
        means = organ_centres((example.report.organ, example.mean_tile[MAIN]) for example in examples)
        return replace(detector, centres=detector._whitened((means - centre) / spread))

    @cached_property
    def magnitude(self) -> float:
        return magnitude_of(np.hypot(self.centre, self.spread)[None])

    def locate(self, features: NDArray[np.float32], product: Product = np.matmul) -> Position:
        tiles = (features[:: 1 + len(features) // _MOST_TILES_JUDGED] - self.centre) / self.spread
        along = np.square(product(tiles, self.axes))
        off = (np.square(tiles).sum(axis=1) - along.sum(axis=1)).clip(min=0)
        squares = (np.column_stack([off, along]) / self.variances).sum(axis=1) / len(self.centre)
        [mean] = self._whitened(tiles.mean(axis=0)[None], product)
        noise = float(squares.mean() - mean @ mean) / max(1, len(tiles) - 1)
        # The quantile, in a tenth of the time that `np.quantile` takes on a small case.
        familiar = np.interp(_FAMILIAR_SHARE * (len(squares) - 1), np.arange(len(squares)), np.sort(squares))
        return Position(float(np.sqrt(familiar)), mean, noise)

    def _whitened(self, rows: NDArray[np.float32], product: Product = np.matmul) -> NDArray[np.float32]:
        scales = (len(self.centre) * self.variances) ** -0.5
        along = product(rows, self.axes) * (scales[1:] - scales[0])
        whitened: NDArray[np.float32] = rows * scales[0] + product(along, self.axes.T)
        return whitened

    def save(self, folder: Path) -> None:
        (folder / DETECTOR).write_bytes(save(asdict(self)))

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays = load_file(folder / DETECTOR)
        arrays.setdefault("centres", np.zeros_like(arrays["centre"][None]))  # Format 1 has none.
        return cls(**arrays)
