"""What a feature file holds, whichever tool wrote it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import CaseError, raise_if_out_of_memory
from slidescribe.features.bag import Bag, Provenance
from slidescribe.features.metadata import EmbeddingMetadata
from slidescribe.results import Row
from slidescribe.slides import limits

NO_TILES = "The feature file holds no tiles: no tissue was found on the slide."
MOST_WIDTH = 65_536
_HASHED_ROWS = 16


@dataclass(frozen=True)
class Arrays:
    """A file's arrays as they are stored, unchecked. The fields mean what they do in a Bag."""

    features: NDArray[Any]
    coords: NDArray[Any] | None = None
    tile_side: NDArray[Any] | float | None = None
    in_level0_px: bool = True
    tissue_share: NDArray[Any] | None = None


class Loader(Protocol):
    def arrays(self) -> Arrays: ...

    def rows(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        """Only these rows of the features. They ascend, without repeats."""


@dataclass(frozen=True)
class FeatureFile:
    """The header of one slide's features. `read` loads the features themselves."""

    id: str
    path: Path
    tiles: int
    width: int
    loader: Loader = field(compare=False, repr=False)
    provenance: Provenance
    record: EmbeddingMetadata | None = None
    """Only the files of `embed` have one."""
    slide_path: Path | None = None
    """Known only where the features were just made from the slide: no path is stored in a file."""
    tiling_version: int | None = None
    """Of the code that read the slide and chose its tiles. Only the files of `embed` have one."""

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def reason(self) -> str | None:
        return (self.record and self.record.reason) or (None if self.tiles else NO_TILES)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.record.warnings if self.record else ()

    @property
    def status(self) -> Literal["ok", "inadequate"]:
        return "inadequate" if self.reason else "ok"

    @property
    def identity(self) -> str:
        """The same under any name: the slide's own where the file records it, else `digest`. Raises CaseError."""
        return self.record.fingerprint.content if self.record else self.digest

    @cached_property
    def digest(self) -> str:
        """A hash of evenly spaced rows, which is the same in any file format. Raises CaseError."""
        rows = np.linspace(0, self.tiles - 1, min(self.tiles, _HASHED_ROWS)).astype(np.intp)
        sample = self.read_rows(rows).tobytes() if self.tiles else self.id.encode()
        return hashlib.sha256(f"{self.tiles} ".encode() + sample).hexdigest()

    def as_row(self) -> Row:
        row = {name: getattr(self, name) for name in ("id", "status", "reason", "tiles", "width", "path")}
        return row | {"warnings": " ".join(self.warnings)}

    def read(self) -> Bag:
        with reading(self.path):
            arrays = self.loader.arrays()
            features = self._finite(arrays.features.reshape(self.tiles, self.width))
        coords = self._tile_coords(arrays)
        side = arrays.tile_side if arrays.tile_side is not None or coords is None else _grid_step(coords)
        placed = coords is not None and side is not None
        return Bag(
            features=features,
            slide_index=np.zeros(self.tiles, np.int32),
            coords=coords,
            tile_side=np.full(self.tiles, side, np.float64) if placed else None,
            in_level0_px=placed and arrays.in_level0_px,
            tissue_share=None if arrays.tissue_share is None else arrays.tissue_share.ravel().astype(np.float32),
            provenance=self.provenance,
        )

    def read_rows(self, rows: NDArray[np.intp]) -> NDArray[np.float32]:
        """Read `read().features[rows]`, and no more of the file than that."""
        distinct, positions = np.unique(rows, return_inverse=True)
        with reading(self.path):
            return self._finite(self.loader.rows(distinct))[positions]

    def _finite(self, stored: NDArray[Any]) -> NDArray[np.float32]:
        with np.errstate(over="ignore"):
            features = stored.astype(np.float32, copy=False)
        if not np.isfinite(features).all():
            raise CaseError(
                f"{self.path.name} has non-finite features (NaN or infinity). "
                "Make it again, in float32 if half precision overflowed."
            )
        return features

    def _tile_coords(self, arrays: Arrays) -> NDArray[np.float64] | None:
        # A slide-level embedding is stored beside the coordinates of the tiles that it sums up.
        if arrays.coords is None or arrays.features.ndim == 1:
            return None
        coords = np.atleast_2d(arrays.coords.squeeze())
        if not self.tiles or (self.tiles == 1 and len(coords) > 1):
            return None
        # Some tools write a width and a height after x and y.
        if coords.shape not in ((self.tiles, 2), (self.tiles, 4)):
            raise CaseError(
                f"{self.path.name} has features of {self.tiles} tiles but coordinates of shape {arrays.coords.shape}. "
                "Make it again."
            )
        if not np.isfinite(coords).all():
            raise CaseError(f"{self.path.name} has non-finite coordinates (NaN or infinity). Make it again.")
        return coords[:, :2].astype(np.float64)


def _grid_step(coords: NDArray[np.float64]) -> float | None:
    """The commonest distance between neighbours in a row or column: the tile's side, unless tiles overlap."""
    steps = []
    for along, across in (coords.T, coords.T[::-1]):
        order = np.lexsort((along, across))
        steps.append(np.diff(along[order])[np.diff(across[order]) == 0])
    lengths, counts = np.unique(np.concatenate(steps), return_counts=True)
    counts[lengths == 0] = 0
    return float(lengths[counts.argmax()]) if counts.any() else None


def tiles_and_width(path: Path, shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[int, int]:
    """Accept (N, D), a slide-level (D,), and either with further axes of one, such as a batch's."""
    if dtype.kind not in "fiu":
        raise CaseError(f"The features in {path.name} are {dtype}, not numbers. Give a tool's feature files.")
    match [size for size in shape[:-1] if size != 1] + list(shape[-1:]):
        case (*_, 0):
            return 0, 0
        case (width,):
            tiles = 1
        case (tiles, width):
            pass
        case _:
            raise CaseError(f"The features in {path.name} have shape {shape}. Give one row a tile, or one row a slide.")
    if tiles > limits.TILES or width > MOST_WIDTH:
        raise CaseError(
            f"{path.name} has {tiles:,} tiles of width {width:,}, and the limit is {limits.TILES:,} of width "
            f"{MOST_WIDTH:,}. Give one file a slide."
        )
    return tiles, width


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file makes its library raise into one failed case."""
    try:
        yield
    except CaseError:
        raise
    except FileNotFoundError:
        raise CaseError(f"{path} does not exist. Check the path.") from None
    except PermissionError:
        raise CaseError(f"{path} may not be read. Check its permissions.") from None
    except Exception as error:
        raise_if_out_of_memory(error)
        cause = (str(error) or type(error).__name__).splitlines()[0]
        raise CaseError(f"{path.name} is damaged or is no feature file ({cause}). Copy or make it again.") from error
