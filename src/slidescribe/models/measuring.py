"""From tile scores to a proportion of a case's tissue, by area and by length along each core."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidescribe.features.bag import Bag

TileScores = NDArray[np.float32]
"""A number from 0 to 1 for each tile of the main features."""

_COUNTED_ABOVE = 0.5
_NEIGHBOURS_LOG_ODDS = 8.0
"""What a tile's neighbours add to its score when they all agree. A tile that is surer than this stands alone."""
_SMOOTHING_ROUNDS = 4
_NEIGHBOUR_REACH = 1.5
"""In tile sides: corners touch at 1.41."""


class Measure(StrEnum):
    """Calibration keeps whichever agrees best with held-out reports."""

    MEAN_SCORE = "mean tile score"
    AREA = "share of the area"
    LENGTH = "share of the length"


@dataclass(frozen=True)
class TileShares:
    """A quantity, tile by tile."""

    values: TileScores
    """How far each tile counts towards the numerator."""
    weights: TileScores
    """How far each tile counts towards the denominator."""


@dataclass(frozen=True)
class Proportion:
    """One quantity of one case. All are shares from 0 to 1."""

    by_measure: Mapping[Measure, float]
    miscounted: float
    """The share of the tissue that is expected to be miscounted, by the tiles' own scores."""


def measure_proportion(shares: TileShares, bag: Bag, measures: Collection[Measure] = tuple(Measure)) -> Proportion:
    miscounted = _weighted_mean(np.minimum(shares.values, 1 - shares.values), shares, bag)
    shares = _smoothed(shares, bag)
    return Proportion({measure: _measure(shares, bag, measure) for measure in measures}, miscounted)


def counted_tiles(shares: TileShares, bag: Bag) -> NDArray[np.bool_]:
    return (_smoothed(shares, bag).values > _COUNTED_ABOVE) & (shares.weights > _COUNTED_ABOVE)


def _smoothed(shares: TileShares, bag: Bag) -> TileShares:
    """Mean-field smoothing over touching tiles: a tumor grows in patches, and mistakes are scattered."""
    if not _is_laid_out(shares, bag):
        return shares
    from scipy.special import expit, logit

    # The tiles across a core share one vote, or a wide stretch would wear away the narrow one beside it.
    touching, votes = distances_to_neighbours(bag) > 0, tile_lengths(bag)
    own, neighbours = logit(shares.values.clip(1e-7, 1 - 1e-7)), (touching @ votes).clip(min=1e-7)
    values = shares.values
    for _ in range(_SMOOTHING_ROUNDS):
        values = expit(own + _NEIGHBOURS_LOG_ODDS * (touching @ (votes * (2 * values - 1))) / neighbours)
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


def is_placed(bag: Bag) -> bool:
    return bag.coords is not None and bag.tile_side is not None


def tile_lengths(bag: Bag) -> NDArray[np.float64]:
    """The length that each tile stands for, in tile sides: the tiles of a slice share one. Unplaced tiles have 1."""
    if not is_placed(bag):
        return np.ones(len(bag.features))
    _, slice_of, tiles_across = np.unique(slices_along_pieces(bag), return_inverse=True, return_counts=True)
    return 1 / tiles_across[slice_of]


def distances_to_neighbours(bag: Bag) -> Any:
    """A sparse (tiles, tiles) array, in tile sides. Tiles of different slides never touch."""
    from scipy.sparse import csr_array
    from scipy.spatial import KDTree

    assert bag.coords is not None and bag.tile_side is not None
    tree = KDTree(np.column_stack([bag.coords / bag.tile_side[:, None], 2 * _NEIGHBOUR_REACH * bag.slide_index]))
    return csr_array(tree.sparse_distance_matrix(tree, _NEIGHBOUR_REACH, output_type="coo_matrix"))


def slices_along_pieces(bag: Bag) -> NDArray[np.intp]:
    """Cut each piece of tissue across, a tile apart, following its bends. Give each tile its slice's number."""
    from scipy.sparse.csgraph import connected_components, dijkstra

    graph = distances_to_neighbours(bag)
    _, pieces = connected_components(graph, directed=False)
    # The tile farthest from any other is at an end of its piece. The second walk starts from there.
    distances = np.zeros(len(pieces))
    for _ in range(2):
        order = np.lexsort((-distances, pieces))
        farthest = order[np.unique(pieces[order], return_index=True)[1]]
        distances = dijkstra(graph, directed=False, indices=farthest, min_only=True)
    slices: NDArray[np.intp] = pieces.astype(np.intp) * 2 * len(pieces) + np.rint(distances).astype(np.intp)
    return slices
