"""From tile scores to a proportion of a case's tissue, by area and by length along each core."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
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
_USUAL_BACKGROUND, _FEWEST_FOR_A_BACKGROUND = -8.0, 4
"""The log odds of a tile without tumor, and the tiles that it takes to tell a slide's own."""
_NEIGHBOUR_REACH = 1.5
"""In tile sides: corners touch at 1.41."""
_END_DEPTH = 0.9
"""In tile sides: just short of the next row of tiles."""


class Measure(StrEnum):
    """Calibration keeps whichever agrees best with held-out reports."""

    MEAN_SCORE = "mean tile score"
    AREA = "share of the area"
    LENGTH = "share of the length"
    SCORED_LENGTH = "share of the length, by the tiles' own scores"
    """Unsmoothed, so that a tile on a tumor's edge counts in part."""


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
    focus: float | None = None
    """In log odds, how sure its surest focus is, however small. None where it is not known which tiles touch."""


class TileLayout:
    """Where a case's tiles lie. Each part is worked out when it is first asked for."""

    def __init__(self, bag: Bag) -> None:
        self.bag = bag
        self.is_placed = bag.coords is not None and bag.tile_side is not None

    @cached_property
    def distances(self) -> Any:
        """A sparse (tiles, tiles) array of those that touch, in tile sides. Tiles of different slides never do."""
        from scipy.sparse import csr_array
        from scipy.spatial import KDTree

        bag = self.bag
        assert bag.coords is not None and bag.tile_side is not None
        tree = KDTree(np.column_stack([bag.coords / bag.tile_side[:, None], 2 * _NEIGHBOUR_REACH * bag.slide_index]))
        return csr_array(tree.sparse_distance_matrix(tree, _NEIGHBOUR_REACH, output_type="coo_matrix"))

    @cached_property
    def touching(self) -> Any:
        return self.distances > 0

    @cached_property
    def slices(self) -> NDArray[np.intp]:
        """Cut each piece of tissue across, a tile apart, following its bends. Give each tile its slice's number."""
        from scipy.sparse.csgraph import connected_components, dijkstra

        # The graph is symmetric, and saying that it is directed spares SciPy its transpose.
        _, pieces = connected_components(self.distances, connection="strong")
        # The tile farthest from any other is at an end of its piece. The second walk starts from there.
        distances = np.zeros(len(pieces))
        for _ in range(2):
            order = np.lexsort((-distances, pieces))
            farthest = order[np.unique(pieces[order], return_index=True)[1]]
            distances = dijkstra(self.distances, indices=farthest, min_only=True)
        # That tile is a corner, from which the cuts would slant. The last walk starts from the whole of the other end.
        np.maximum.at(longest := np.zeros(len(farthest)), pieces, distances)
        ends = np.flatnonzero(distances > longest[pieces] - _END_DEPTH)
        distances = dijkstra(self.distances, indices=ends, min_only=True)
        numbers = pieces.astype(np.intp) * 2 * len(pieces) + np.rint(distances).astype(np.intp)
        return np.unique(numbers, return_inverse=True)[1]

    @cached_property
    def lengths(self) -> NDArray[np.float64]:
        """What each tile stands for, in tile sides: the tiles of a slice share one. Unplaced tiles have 1."""
        return 1 / np.bincount(self.slices)[self.slices] if self.is_placed else np.ones(len(self.bag.features))


def measure_proportion(shares: TileShares, layout: TileLayout) -> Proportion:
    """Without coordinates, or for a share of only some tiles, length falls back on area."""
    tissue_share = layout.bag.tissue_share
    areas = shares.weights if tissue_share is None else shares.weights * tissue_share
    areas = areas / max(areas.sum(), np.finfo(np.float32).tiny)
    scores = _smoothed(shares, layout)
    counted = scores > _COUNTED_ABOVE
    mean, area = float(scores @ areas), float(counted @ areas)
    length, scored_length, focus = area, mean, None
    if _is_laid_out(shares, layout):
        focus = _surest_focus(shares.values, counted, layout)
        slices = 1 + int(layout.slices.max())
        length, scored_length = (
            len(np.unique(layout.slices[counted])) / slices,
            float(shares.values @ layout.lengths) / slices,
        )
    return Proportion(
        dict(zip(Measure, (mean, area, length, scored_length), strict=True)),
        miscounted=float(np.minimum(shares.values, 1 - shares.values) @ areas),
        focus=focus,
    )


def counted_tiles(shares: TileShares, layout: TileLayout) -> NDArray[np.bool_]:
    return (_smoothed(shares, layout) > _COUNTED_ABOVE) & (shares.weights > _COUNTED_ABOVE)


def _surest_focus(scores: TileScores, counted: NDArray[np.bool_], layout: TileLayout) -> float:
    """The lower score of the best two tiles that touch. It counts for more where the rest of its slide scores low."""
    own, slide_index = _log_odds(scores), layout.bag.slide_index
    for slide in np.unique(slide_index):
        on_slide = slide_index == slide
        if len(rest := own[on_slide & ~counted]) >= _FEWEST_FOR_A_BACKGROUND:
            own[on_slide] -= (np.median(rest) - _USUAL_BACKGROUND) / 2
    first, second = layout.touching.nonzero()
    return float(np.minimum(own[first], own[second]).max(initial=own.min()))


def _log_odds(scores: TileScores) -> NDArray[np.float64]:
    clipped = scores.astype(float).clip(1e-7, 1 - 1e-7)
    log_odds: NDArray[np.float64] = np.log(clipped / (1 - clipped))
    return log_odds


def _smoothed(shares: TileShares, layout: TileLayout) -> TileScores:
    """Mean-field smoothing over touching tiles: a tumor grows in patches, and mistakes are scattered."""
    if not _is_laid_out(shares, layout):
        return shares.values
    from scipy.special import expit

    # The tiles across a core share one vote, or a wide stretch would wear away the narrow one beside it.
    touching, votes = layout.touching, layout.lengths
    own, neighbours = _log_odds(shares.values), (touching @ votes).clip(min=1e-7)
    values = shares.values
    for _ in range(_SMOOTHING_ROUNDS):
        values = expit(own + _NEIGHBOURS_LOG_ODDS * (touching @ (votes * (2 * values - 1))) / neighbours)
    return values.astype(np.float32)


def _is_laid_out(shares: TileShares, layout: TileLayout) -> bool:
    """Whether this is a share of all the tissue, and it is known where each tile lies."""
    return layout.is_placed and bool(shares.weights.min() == 1)
