"""How a case's tiles lie: which of them touch, and where each is along its piece of tissue."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidescribe.features.bag import Bag

_NEIGHBOUR_REACH = 1.5
"""In tile sides: corners touch at 1.41."""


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
