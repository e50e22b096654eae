"""The default model's network: from one source's tiles to evidence for each clue."""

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
        mean = self.standardise(tiles.mean(dim=1))
        offset = self.embed(-mean) + self.context(mean + shift)
        hidden = self.standardise.project(tiles, self.embed.weight, offset[:, None]).relu_()
        by_head = self.pool(hidden).unflatten(2, (_HEADS, -1))
        pooled = by_head.diagonal(dim1=1, dim2=2).transpose(1, 2).flatten(1)
        evidence: Tensor = self.from_pooled(self.dropout(pooled)) + self.from_mean(mean + shift)
        return evidence

    def tile_by_tile(self, tiles: Tensor, clue_weights: Tensor) -> Tensor:
        """`evidence @ clue_weights` for each of (tiles, width), were it a case of its own.

        A tile's part in its real case would mislead: in a core full of tumor, the one benign tile departs most.
        """
        hidden = self.standardise.project(tiles, self.context.weight, self.embed.bias).relu_()
        direct = self.standardise.project(tiles, (clue_weights @ self.from_mean.weight)[None])[:, 0]
        return hidden @ (clue_weights @ self.from_pooled.weight) + clue_weights @ self.from_pooled.bias + direct
