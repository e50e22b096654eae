"""The default model's network: from one source's tiles to evidence for each clue."""

import torch
from torch import Tensor, nn

from slidescribe.models.parts.pooling import AttentionPool, Standardiser

_HIDDEN, _HEADS = 128, 8
_DROPOUT = 0.2


class EvidenceNetwork(nn.Module):
    """Each attention head pools its own slice of a hidden layer. A linear path from the mean tile runs beside them."""

    def __init__(self, width: int, clues: int) -> None:
        super().__init__()
        self.standardise = Standardiser(width)
        self.embed = nn.Linear(width, _HIDDEN)
        self.pool = AttentionPool(_HIDDEN, _HEADS)
        self.dropout = nn.Dropout(_DROPOUT)
        self.from_pooled = nn.Linear(_HIDDEN, clues)
        self.from_mean = nn.Linear(width, clues, bias=False)
        # Without evidence, the prior decides.
        for parameter in (*self.from_pooled.parameters(), *self.from_mean.parameters()):
            nn.init.zeros_(parameter)

    def forward(self, tiles: Tensor) -> Tensor:
        """(cases, tiles, width) to (cases, clues)."""
        tiles = self.standardise(tiles)
        by_head = self.pool(self.embed(tiles).relu_()).unflatten(2, (_HEADS, -1))
        pooled = by_head.diagonal(dim1=1, dim2=2).transpose(1, 2).flatten(1)
        evidence: Tensor = self.from_pooled(self.dropout(pooled)) + self.from_mean(tiles.mean(dim=1))
        return evidence

    def contributions(self, tiles: Tensor, clue_weights: Tensor) -> Tensor:
        """Each of one case's tiles' part in `evidence @ clue_weights`. The parts add up to it, but for the bias."""
        tiles = self.standardise(tiles)
        hidden = self.embed(tiles).relu_()
        by_head = (hidden * (clue_weights @ self.from_pooled.weight)).unflatten(1, (_HEADS, -1)).sum(dim=2)
        attended = torch.einsum("ht,th->t", self.pool.attention(hidden[None])[0], by_head)
        return attended + tiles @ (clue_weights @ self.from_mean.weight) / len(tiles)
