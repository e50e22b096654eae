"""From tile scores to a share of a case's tissue, by area and by length."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidescribe.features.bag import Bag
from slidescribe.models.quantities.layout import distances_to_neighbours, is_placed, slices_along_pieces
from slidescribe.models.recipe import TileShares

_COUNTED_ABOVE = 0.5
_NEIGHBOURS_LOG_ODDS = 8.0
"""What a tile's neighbours add to its score when they all agree. A tile that is surer than this stands alone."""
_SETTLING_ROUNDS = 4


class Measure(StrEnum):
    """Calibration keeps whichever agrees best with held-out reports."""

    MEAN_SCORE = "mean tile score"
    AREA = "share of the area"
    LENGTH = "share of the length"


@dataclass(frozen=True)
class Reading:
    """One quantity of one case. All are shares from 0 to 1."""

    by_measure: Mapping[Measure, float]
    doubt: float
    """How much of the tissue is expected to be miscounted, by the tiles' own scores."""


def take_reading(shares: TileShares, bag: Bag, measures: Collection[Measure] = tuple(Measure)) -> Reading:
    doubt = _weighted_mean(np.minimum(shares.values, 1 - shares.values), shares, bag)
    shares = _settled(shares, bag)
    return Reading({measure: _measure(shares, bag, measure) for measure in measures}, doubt)


def counted_tiles(shares: TileShares, bag: Bag) -> NDArray[np.bool_]:
    return (_settled(shares, bag).values > _COUNTED_ABOVE) & (shares.weights > _COUNTED_ABOVE)


def _settled(shares: TileShares, bag: Bag) -> TileShares:
    """Let doubtful tiles follow their neighbours: a tumor grows in patches, and mistakes are scattered."""
    if not _is_laid_out(shares, bag):
        return shares
    from scipy.special import expit, logit

    touching = distances_to_neighbours(bag) > 0
    own, neighbours = logit(shares.values.clip(1e-7, 1 - 1e-7)), touching.sum(axis=1).clip(min=1)
    values = shares.values
    for _ in range(_SETTLING_ROUNDS):
        values = expit(own + _NEIGHBOURS_LOG_ODDS * (touching @ (2 * values - 1)) / neighbours)
    return replace(shares, values=values.astype(np.float32))


def _measure(shares: TileShares, bag: Bag, measure: Measure) -> float:
    """Without coordinates, or for a share of only some tiles, length falls back on area."""
    counted = shares.values > _COUNTED_ABOVE
    if measure is Measure.LENGTH and _is_laid_out(shares, bag):
        slices = slices_along_pieces(bag)
        return len(np.unique(slices[counted])) / len(np.unique(slices))
    return _weighted_mean(shares.values if measure is Measure.MEAN_SCORE else counted, shares, bag)


def _weighted_mean(values: NDArray[Any], shares: TileShares, bag: Bag) -> float:
    weights = shares.weights if bag.tissue_share is None else shares.weights * bag.tissue_share
    return float(values @ weights / max(weights.sum(), np.finfo(np.float32).tiny))


def _is_laid_out(shares: TileShares, bag: Bag) -> bool:
    """Whether this is a share of all the tissue, and it is known where each tile lies."""
    return is_placed(bag) and bool(shares.weights.min() == 1)
