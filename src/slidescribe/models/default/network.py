"""The default model's network: from one source's tiles to evidence for each clue."""

from torch import Tensor, nn

from slidescribe.models.nn.standardising import Standardiser

_HIDDEN, _HEADS = 128, 8
_DROPOUT = 0.2


class _AttentionPool(nn.Module):
    """Each head weighs the tiles in its own way, and pools its own slice of the hidden layer."""

    def __init__(self) -> None:
        super().__init__()
        self.score = nn.Linear(_HIDDEN, _HEADS, bias=False)

    def forward(self, hidden: Tensor) -> Tensor:
        scores = hidden @ self.score.weight.T.to(hidden.dtype)
        by_head = (scores.transpose(1, 2).softmax(dim=2) @ hidden).view(len(hidden), _HEADS, _HEADS, -1)
        return by_head.diagonal(dim1=1, dim2=2).transpose(1, 2).flatten(1).float()


class AttentionMil(nn.Module):
    """Reads a case in two parts: its mean tile, and how each tile departs from that.

    A hospital's stain and scanner move all of a slide's tiles alike, so the departures carry over to new hospitals,
    and only the mean needs disturbing in training.
    """

    def __init__(self, width: int, logit_ids: int) -> None:
        super().__init__()
        self.standardise = Standardiser(width)
        self.embed = nn.Linear(width, _HIDDEN)
        self.context = nn.Linear(width, _HIDDEN, bias=False)
        self.pool = _AttentionPool()
        self.dropout = nn.Dropout(_DROPOUT)
        self.from_pooled = nn.Linear(_HIDDEN, logit_ids)
        self.from_mean = nn.Linear(width, logit_ids, bias=False)
        # Without evidence, the prior decides.
        for parameter in (self.context.weight, *self.from_pooled.parameters(), self.from_mean.weight):
            nn.init.zeros_(parameter)

    def forward(self, tiles: Tensor, origins: Tensor | None = None) -> Tensor:
        """(cases, tiles, width) to (cases, clues). With standardised `origins`, the tiles are departures from those."""
        # Not `mean`, which would first copy bfloat16 tiles to float32.
        centre = tiles.sum(dim=1).float() / (tiles.shape[1] * self.standardise.spread)
        mean = centre + (self.standardise.zero if origins is None else origins)
        offset = self.embed(-centre) + self.context(mean)
        hidden = self.standardise.project(tiles, self.embed.weight, offset[:, None]).relu_()
        evidence: Tensor = self.from_pooled(self.dropout(self.pool(hidden))) + self.from_mean(mean)
        return evidence

    def tile_by_tile(self, tiles: Tensor, logit_weights: Tensor) -> Tensor:
        """`evidence @ clue_weights` for each of (tiles, width), were it a case of its own.

        A tile's part in its real case would mislead: in a core full of tumor, the one benign tile departs most.
        """
        zero, direct_weight = self.standardise.zero, (logit_weights @ self.from_mean.weight)[None]
        hidden = self.standardise.project(tiles, self.context.weight, self.context(zero) + self.embed.bias).relu_()
        direct = self.standardise.project(tiles, direct_weight, zero @ direct_weight.T)[:, 0]
        return hidden @ (logit_weights @ self.from_pooled.weight) + logit_weights @ self.from_pooled.bias + direct
