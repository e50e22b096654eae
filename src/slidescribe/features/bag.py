"""A slide's or a case's tile features."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Provenance:
    """What made the features. Whatever a file does not say is None."""

    encoder: str | None = None
    revision: str | None = None
    """The hub's commit, or "local" for a folder. Only `embed` notes it."""
    pooling: str | None = None
    mpp: float | None = None
    tile_px: int | None = None
    weights: str | None = None
    """The SHA-256 of the encoder's weights, which knows them under any name."""


@dataclass(frozen=True)
class Bag:
    """A row a tile, a case's slides one after another. A slide-level embedding has one row."""

    features: NDArray[np.float32]
    slide_index: NDArray[np.int32]
    coords: NDArray[np.float64] | None = None
    """(N, 2): each tile's top-left corner, x first, in the file's own unit."""
    tile_side: NDArray[np.float64] | None = None
    """(N,): each tile's side in the unit of `coords`."""
    in_level0_px: bool = False
    """Whether that unit is the slide's level-0 pixel, so that tiles can be drawn on it."""
    tissue_share: NDArray[np.float32] | None = None
    """(N,): the share of each tile that is tissue."""
    provenance: Provenance = Provenance()

    @property
    def has_one_row_a_slide(self) -> bool:
        return bool(np.diff(self.slide_index).all())

    def of_slide(self, position: int) -> "Bag":
        """The rows of one of its slides."""
        rows = slice(*np.searchsorted(self.slide_index, [position, position + 1]))
        cut: dict[str, Any] = {name: of[rows] for name, of in vars(self).items() if isinstance(of, np.ndarray)}
        return replace(self, **cut)


def as_array(values: Any) -> NDArray[Any]:
    """Take a PyTorch tensor too, on any device and in any precision."""
    return np.asarray(values.detach().float().cpu() if hasattr(values, "detach") else values)
