"""Puts tile features on one scale. Tensors are (cases, tiles, width)."""

import torch
from torch import Tensor, nn

from slidescribe.features.case_bags import MAIN
from slidescribe.models.dataset import safe_spread
from slidescribe.models.recipe import TrainingData

_CASES_FOR_STATISTICS = 512
_TILES_FOR_STATISTICS = 16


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
