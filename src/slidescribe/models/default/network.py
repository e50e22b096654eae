"""The default recipe's network: attention MIL from one source's tiles to the shared logits."""

import torch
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
    """Reads a case in two parts: its mean tile, and its mean-centred tiles.

    A hospital's stain and scanner move all of a slide's tiles alike, so the centred tiles carry over to new hospitals,
    and only the mean needs augmenting.
    """

    def __init__(self, width: int, outputs: int) -> None:
        super().__init__()
        self.standardise = Standardiser(width)
        self.embed = nn.Linear(width, _HIDDEN)
        self.context = nn.Linear(width, _HIDDEN, bias=False)
        self.pool = _AttentionPool()
        self.dropout = nn.Dropout(_DROPOUT)
        self.from_pooled = nn.Linear(_HIDDEN, outputs)
        self.from_mean = nn.Linear(width, outputs, bias=False)
        # With logits of 0, training starts from the prior.
        for parameter in (self.context.weight, *self.from_pooled.parameters(), self.from_mean.weight):
            nn.init.zeros_(parameter)

    def forward(self, tiles: Tensor, origins: Tensor | None = None, single_tiles: int = 0) -> Tensor:
        """(cases, tiles, width) to (1 + single_tiles, cases, outputs): from all tiles, then from evenly spaced ones.

        Given standardised `origins`, the tiles are centred on those.
        """
        # Not `mean`, which would first copy bfloat16 tiles to float32.
        centre = tiles.sum(dim=1).float() / (tiles.shape[1] * self.standardise.spread)
        mean = centre + (self.standardise.zero if origins is None else origins)
        offset = self.embed(-centre) + self.context(mean)
        hidden = self.standardise.project(tiles, self.embed.weight, offset[:, None]).relu_()
        views = self.dropout(self.pool(hidden))[None]
        if single_tiles:
            rows = ((torch.arange(single_tiles) + torch.rand(1)) * tiles.shape[1] / single_tiles).long()
            some = hidden.index_select(1, rows.clamp(max=tiles.shape[1] - 1).to(hidden.device))
            views = torch.cat([views, some.transpose(0, 1).float()])
        logits: Tensor = self.from_pooled(views) + self.from_mean(mean)
        return logits

    def tile_by_tile(self, tiles: Tensor, logit_weights: Tensor) -> Tensor:
        """`logits @ logit_weights.T` for each of (tiles, width), were it a case of its own.

        Attention would mislead as a heat map: in a core full of tumor, the one benign tile is farthest from the mean.
        """
        zero, direct_weight = self.standardise.zero, logit_weights @ self.from_mean.weight
        hidden = self.standardise.project(tiles, self.context.weight, self.context(zero) + self.embed.bias).relu_()
        direct = self.standardise.project(tiles, direct_weight, zero @ direct_weight.T)
        return hidden @ (logit_weights @ self.from_pooled.weight).T + logit_weights @ self.from_pooled.bias + direct
