"""Multiple-instance learning: adapters from each feature source to one hidden width, and ABMIL pooling."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from slidescribe.models.measuring import TileScores

Tiles = Sequence[Tensor]
"""Standardised, (cases, tiles, width) for each feature source, the main one first."""

DROPOUT = 0.25


def mlp(width: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, hidden), nn.ReLU(), nn.Dropout(DROPOUT), nn.Linear(hidden, outputs))


class Adapters(nn.Module):
    def __init__(self, widths: Sequence[int], hidden: int) -> None:
        super().__init__()
        self.by_source = nn.ModuleList(nn.Linear(width, hidden) for width in widths)

    def forward(self, tiles: Tiles) -> Tensor:
        """(cases, tiles, hidden), one source's tiles after another's."""
        adapted = [adapt(source) for adapt, source in zip(self.by_source, tiles, strict=True)]
        # A further source is also added to every tile, or a slide encoder's one row would be lost among them.
        states = sum((source.mean(dim=1, keepdim=True) for source in adapted[1:]), torch.cat(adapted, dim=1)).relu()
        # One draw for all of a case's tiles: independent draws would average out in pooling.
        return nn.functional.dropout1d(states.transpose(1, 2), DROPOUT, self.training).transpose(1, 2)


class Abmil(nn.Module):
    """Gated attention-based multiple-instance pooling (Ilse et al., 2018)."""

    def __init__(self, hidden: int, heads: int = 1) -> None:
        super().__init__()
        self.gates, self.score = nn.Linear(hidden, hidden), nn.Linear(hidden // 2, heads)

    def attention(self, states: Tensor) -> Tensor:
        """(cases, heads, tiles), adding up to 1 over the tiles."""
        content, gate = self.gates(states).chunk(2, dim=2)
        scores: Tensor = self.score(content.tanh() * gate.sigmoid())
        return scores.transpose(1, 2).softmax(dim=2)

    def forward(self, states: Tensor) -> Tensor:
        """(cases, heads, hidden)."""
        return self.attention(states) @ states

    def support(self, states: Tensor, main_tiles: int) -> TileScores:
        """One case's attention as a heat map, which is the same for every finding."""
        attention = self.attention(states)[0].mean(dim=0)[:main_tiles]
        return (attention / attention.max().clamp(min=torch.finfo().tiny)).cpu().numpy()
