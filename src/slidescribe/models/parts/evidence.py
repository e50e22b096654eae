"""The default model's network: from one source's tiles to evidence for each clue."""

from typing import NamedTuple

from torch import Tensor, nn

from slidescribe.models.parts.pooling import AttentionPool, Standardiser

_HIDDEN, _HEADS = 128, 8
_DROPOUT = 0.2


class Sight(NamedTuple):
    """What the network made of some cases' tiles, from which both the evidence and its heat maps follow."""

    tiles: Tensor
    mean: Tensor
    hidden: Tensor
    attention: Tensor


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

    def see(self, tiles: Tensor, shift: Tensor | float = 0.0) -> Sight:
        """Take in (cases, tiles, width), as if each case's standardised tiles were moved by `shift`."""
        mean = self.standardise(tiles.mean(dim=1))
        offset = self.embed(-mean) + self.context(mean + shift)
        hidden = self.standardise.project(tiles, self.embed.weight, offset[:, None]).relu_()
        return Sight(tiles, mean + shift, hidden, self.pool.attention(hidden))

    def forward(self, sight: Sight) -> Tensor:
        """(cases, clues)."""
        by_head = (sight.attention @ sight.hidden).view(len(sight.tiles), _HEADS, _HEADS, -1)
        pooled = by_head.diagonal(dim1=1, dim2=2).transpose(1, 2).flatten(1)
        evidence: Tensor = self.from_pooled(self.dropout(pooled)) + self.from_mean(sight.mean)
        return evidence

    def contributions(self, sight: Sight, clue_weights: Tensor) -> Tensor:
        """Each of one case's tiles' part in `evidence @ clue_weights`. The parts add up to it, but for the bias."""
        tiles, _, hidden, attention = (tensor[0] for tensor in sight)
        by_head = (hidden * (clue_weights @ self.from_pooled.weight)).view(len(tiles), _HEADS, -1).sum(dim=2)
        direct = self.standardise.project(tiles, (clue_weights @ self.from_mean.weight)[None])[:, 0]
        return (attention.T * by_head).sum(dim=1) + direct / len(tiles)
