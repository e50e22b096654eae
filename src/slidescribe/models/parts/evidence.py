"""The default model's network: from one source's tiles to evidence for each clue."""

import torch
from torch import Tensor, nn

from slidescribe.models.parts.pooling import AttentionPool, Standardiser

_HIDDEN, _HEADS = 128, 8
_DROPOUT = 0.2


class EvidenceNetwork(nn.Module):
    """Reads a case in two parts: its mean tile, and how each tile departs from that.

    A hospital's stain and scanner move all of a slide's tiles alike, so the departures carry over to new hospitals,
    and only the mean needs disturbing in training. Each attention head pools its own slice of the hidden layer.
    """

    def __init__(self, width: int, clues: int) -> None:
        super().__init__()
        self.standardise = Standardiser(width)
        self.embed = nn.Linear(width, _HIDDEN)
        self.context = nn.Linear(width, _HIDDEN, bias=False)
        self.pool = AttentionPool(_HIDDEN, _HEADS)
        self.dropout = nn.Dropout(_DROPOUT)
        self.from_pooled = nn.Linear(_HIDDEN, clues)
        self.from_mean = nn.Linear(width, clues, bias=False)
        # Without evidence, the prior decides.
        for parameter in (self.context.weight, *self.from_pooled.parameters(), self.from_mean.weight):
            nn.init.zeros_(parameter)

    def forward(self, tiles: Tensor, shift: Tensor | float = 0.0) -> Tensor:
        """(cases, tiles, width) to (cases, clues), as if each case's standardised tiles were moved by `shift`."""
        hidden, look = self._hidden(tiles, shift)
        by_head = self.pool(hidden).unflatten(2, (_HEADS, -1))
        pooled = by_head.diagonal(dim1=1, dim2=2).transpose(1, 2).flatten(1)
        evidence: Tensor = self.from_pooled(self.dropout(pooled)) + self.from_mean(look)
        return evidence

    def contributions(self, tiles: Tensor, clue_weights: Tensor) -> Tensor:
        """Each of one case's tiles' part in `evidence @ clue_weights`. The parts add up to it, but for the bias."""
        hidden, _ = self._hidden(tiles[None], 0.0)
        by_head = (hidden[0] * (clue_weights @ self.from_pooled.weight)).view(len(tiles), _HEADS, -1).sum(dim=2)
        attended = torch.einsum("ht,th->t", self.pool.attention(hidden)[0], by_head)
        direct = self.standardise.project(tiles, (clue_weights @ self.from_mean.weight)[None])[:, 0]
        return attended + direct / len(tiles)

    def _hidden(self, tiles: Tensor, shift: Tensor | float) -> tuple[Tensor, Tensor]:
        mean = self.standardise(tiles.mean(dim=1))
        offset = self.embed(-mean) + self.context(mean + shift)
        return self.standardise.project(tiles, self.embed.weight, offset[:, None]).relu_(), mean + shift
