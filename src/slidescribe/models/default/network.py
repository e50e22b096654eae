"""The default recipe's networks, as functions of their weights.

Training runs them on PyTorch's tensors. Drafting runs them on NumPy's arrays, which spares the second that PyTorch
takes to load. So they use only what the two have in common, and a `Backend` for the rest.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from slidescribe.reports.vocabulary import Attribute

Array = Any
"""Of either library."""

HEADS = 8
EPSILON = 1e-5


class Backend(NamedTuple):
    relu: Callable[[Array], Array]
    """In place."""
    sigmoid: Callable[[Array], Array]
    softmax: Callable[[Array], Array]
    """Along the last axis."""
    cast: Callable[[Array, Array], Array]
    """The first, in the number format of the second."""


def softmax(scores: Array, axis: int = -1) -> Array:
    odds = np.exp(scores - scores.max(axis=axis, keepdims=True))
    return odds / odds.sum(axis=axis, keepdims=True)


NUMPY = Backend(
    relu=lambda values: np.maximum(values, 0, out=values),
    sigmoid=lambda scores: np.exp(-np.logaddexp(0, -scores)),
    softmax=softmax,
    cast=lambda values, like: values.astype(like.dtype, copy=False),
)


class _TileNetwork:
    """Its first layer reads standardised tiles. The weights are scaled instead: a copy would double the cost."""

    def __init__(self, weights: Mapping[str, Array], backend: Backend) -> None:
        self.backend, self._spread = backend, weights["standardise.spread"]
        self._zero = (-weights["standardise.mean"] / self._spread)[None]
        self._embed, self._embed_bias = weights["embed.weight"].T, weights["embed.bias"]
        self._embed_tiles = self._embed / self._spread[:, None]

    def _hidden(self, tiles: Array, weight: Array, bias: Array) -> Array:
        """In the tiles' number format."""
        hidden = tiles @ self.backend.cast(weight, tiles)
        hidden += self.backend.cast(bias, tiles)
        return self.backend.relu(hidden)


class AttentionMil(_TileNetwork):
    """From one source's tiles to the shared logits. It reads a case's mean tile, and its mean-centred tiles.

    A hospital's stain and scanner move all of a slide's tiles alike, so the centred tiles carry over to new hospitals,
    and only the mean needs augmenting.
    """

    def __init__(self, weights: Mapping[str, Array], backend: Backend = NUMPY) -> None:
        super().__init__(weights, backend)
        self._context, self._attention = weights["context.weight"].T, weights["pool.score.weight"].T
        self._from_pooled, self._from_mean = weights["from_pooled.weight"].T, weights["from_mean.weight"].T
        self._bias = weights["from_pooled.bias"]

    def __call__(self, tiles: Array, origins: Array | None = None) -> Array:
        """(cases, tiles, width) to (cases, outputs)."""
        hidden, mean = self.embedded(tiles, origins)
        return self.logits(self.pooled(hidden), mean)

    def embedded(self, tiles: Array, origins: Array | None = None) -> tuple[Array, Array]:
        """Each tile's hidden units, and each case's standardised mean. Given `origins`, tiles are centred on those."""
        # Not `mean`, which would first copy bfloat16 tiles to float32.
        centre = self.backend.cast(tiles.sum(1), self._spread) / (tiles.shape[1] * self._spread)
        mean = centre + (self._zero if origins is None else origins)
        offset = self._embed_bias - centre @ self._embed + mean @ self._context
        return self._hidden(tiles, self._embed_tiles, offset[:, None]), mean

    def pooled(self, hidden: Array) -> Array:
        """Each head weighs the tiles in its own way, and pools its own slice of the hidden units."""
        attention = self.backend.softmax((hidden @ self.backend.cast(self._attention, hidden)).swapaxes(1, 2))
        by_head = (attention @ hidden).reshape(len(hidden), HEADS, HEADS, -1)
        return self.backend.cast(by_head.diagonal(0, 1, 2).swapaxes(1, 2).reshape(len(hidden), -1), self._spread)

    def logits(self, pooled: Array, mean: Array) -> Array:
        return pooled @ self._from_pooled + self._bias + mean @ self._from_mean

    def tile_by_tile(self, tiles: np.ndarray) -> np.ndarray:
        """(tiles, width) to what `single_tile_layer` reads, were each tile a case of its own.

        Attention would mislead as a heat map: in a core full of tumor, the one benign tile is farthest from the mean.
        """
        return np.hstack([self._hidden(tiles, *self._single_tile_hidden), tiles, np.ones_like(tiles[:, :1])])

    @cached_property
    def single_tile_layer(self) -> np.ndarray:
        """(outputs, inputs). A heat map needs few of the outputs, so it is left to the caller to apply."""
        direct, bias = self._from_mean / self._spread[:, None], self._zero @ self._from_mean + self._bias
        return np.vstack([self._from_pooled, direct, bias]).T

    @cached_property
    def _single_tile_hidden(self) -> tuple[Array, Array]:
        return self._context / self._spread[:, None], self._zero @ self._context + self._embed_bias


class ProportionRegressor(_TileNetwork):
    """Scores each tile for each quantity, so that the scores' mean over a case is the share that its report states."""

    def __init__(self, weights: Mapping[str, Array], quantities: Sequence[Attribute], backend: Backend = NUMPY) -> None:
        super().__init__(weights, backend)
        self.quantities = quantities
        self._score, self._score_bias = weights["score.weight"].T, weights["score.bias"]
        self._tumor = next((n for n, row in enumerate(quantities) if row.share_of == "specimen"), None)

    def __call__(self, tiles: Array, origins: Array | None = None) -> Array:
        """(cases, tiles, width) to (cases, tiles, quantities)."""
        bias = (self._zero if origins is None else origins) @ self._embed + self._embed_bias
        hidden = self.backend.cast(self._hidden(tiles, self._embed_tiles, bias[:, None]), self._spread)
        return self.backend.sigmoid(hidden @ self._score + self._score_bias)

    def tile_weights(self, scores: Array, ones: Array) -> Array:
        """Write into `ones` how far each tile counts: a share of the tumour weighs tiles as tumour."""
        for number, row in enumerate(self.quantities):
            if row.share_of == "tumor" and self._tumor is not None:
                ones[..., number] = scores[..., self._tumor] + EPSILON
        return ones
