"""From tile scores to a share of a case's tissue, by area and by length."""

from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from slidescribe.features.bag import Bag
from slidescribe.models.recipe import TileShares

_COUNTED_ABOVE = 0.5
_NEIGHBOUR_REACH = 1.5
"""In tile sides: corners touch at 1.41."""


class Method(StrEnum):
    """Calibration keeps whichever agrees best with held-out reports."""

    MEAN_SCORE = "mean tile score"
    AREA = "share of the area"
    LENGTH = "share of the length"


def counted_tiles(shares: TileShares) -> NDArray[np.bool_]:
    return (shares.values > _COUNTED_ABOVE) & (shares.weights > _COUNTED_ABOVE)


def measure(shares: TileShares, bag: Bag, method: Method) -> float:
    """From 0 to 1. Without coordinates, or for a share of only some tiles, length falls back on area."""
    if method is Method.LENGTH and bag.coords is not None and bag.tile_side is not None and shares.weights.min() == 1:
        slices = _slices_along_pieces(bag.coords / bag.tile_side[:, None], bag.slide_index)
        return len(np.unique(slices[counted_tiles(shares)])) / len(np.unique(slices))
    weights = shares.weights if bag.tissue_share is None else shares.weights * bag.tissue_share
    values = shares.values if method is Method.MEAN_SCORE else shares.values > _COUNTED_ABOVE
    return float(values @ weights / max(weights.sum(), np.finfo(np.float32).tiny))


def _slices_along_pieces(places: NDArray[np.float64], slide_index: NDArray[np.int32]) -> NDArray[np.intp]:
    """Cut each piece of tissue across, a tile apart, following its bends. Give each tile its slice's number."""
    from scipy.sparse.csgraph import connected_components, dijkstra
    from scipy.spatial import KDTree

    tree = KDTree(np.column_stack([places, 2 * _NEIGHBOUR_REACH * slide_index]))
    graph = tree.sparse_distance_matrix(tree, _NEIGHBOUR_REACH).tocsr()
    _, pieces = connected_components(graph, directed=False)
    # The tile farthest from any other is at an end of its piece. The second walk starts from there.
    distances = np.zeros(len(pieces))
    for _ in range(2):
        order = np.lexsort((-distances, pieces))
        farthest = order[np.unique(pieces[order], return_index=True)[1]]
        distances = dijkstra(graph, directed=False, indices=farthest, min_only=True)
    slices: NDArray[np.intp] = pieces.astype(np.intp) * 2 * len(pieces) + np.rint(distances).astype(np.intp)
    return slices
