"""Puts tile features on one scale. Tensors are (cases, tiles, width)."""

import numpy as np
import torch
from torch import Tensor, nn

from slidescribe.features.case_bags import MAIN
from slidescribe.models.recipe import TrainingData

_CASES_FOR_STATISTICS = 512
_TILES_FOR_STATISTICS = 16
_SMALLEST_RELATIVE_SPREAD = 0.05


class Standardiser(nn.Module):
    """Gives each feature the mean 0 and the spread 1 that let one configuration serve every encoder."""

    mean: Tensor
    spread: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("spread", torch.ones(width))

    def fit(self, data: TrainingData, source: str = MAIN) -> None:
        tiles = data.tiles.cross_section(data.examples, _CASES_FOR_STATISTICS, _TILES_FOR_STATISTICS, data.seed, source)
        self.mean.copy_(torch.from_numpy(tiles.mean(axis=0)))
        self.spread.copy_(torch.from_numpy(safe_spread(tiles)))

    def forward(self, tiles: Tensor) -> Tensor:
        return (tiles - self.mean) / self.spread

    def project(self, tiles: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """`(tiles / spread) @ weight.T + bias` in the tiles' number format. A copy of them would double the cost."""
        return (tiles @ (weight / self.spread).T.to(tiles.dtype)).add_(bias.to(tiles.dtype))

    @property
    def zero(self) -> Tensor:
        """(1, width): the origin of tiles as they are stored."""
        return (-self.mean / self.spread)[None]


def safe_spread(rows: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, with a floor, so that a feature that never varied cannot drown the rest."""
    spread = rows.std(axis=0, dtype=np.float64)
    floored: np.ndarray = np.maximum(spread, _SMALLEST_RELATIVE_SPREAD * spread.mean() or 1.0)
    return floored.astype(np.float32)
