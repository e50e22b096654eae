"""The interface of an encoder's runtime, and its precisions."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import SlidescribeError, is_disk_full, is_out_of_memory
from slidescribe.features.bag import as_array


class Precision(StrEnum):
    FLOAT32 = "float32"
    BFLOAT16 = "bfloat16"
    FLOAT16 = "float16"
    INT8 = "int8"


class Runtime(Protocol):
    @property
    def precision(self) -> Precision: ...

    @property
    def width(self) -> int: ...

    @property
    def batch_tiles(self) -> int:
        """The size of batch that suits it. Others work too."""

    def encode(self, batches: Iterable[NDArray[np.uint8]]) -> NDArray[np.float32]:
        """From batches of RGB tiles, (B, side, side, 3), to a row a tile. Each batch is taken while the last runs."""


class ConversionError(Exception):
    """The encoder works, but only in PyTorch."""


@contextmanager
def loading(encoder: str, device: str) -> Iterator[None]:
    """A failure in this block stops the batch, since no slide is at fault."""
    try:
        yield
    except SlidescribeError:
        raise
    except Exception as error:
        if is_out_of_memory(error):
            raise SlidescribeError(f"{device} has no memory for {encoder}. Free it, or use fewer --workers.") from error
        if is_disk_full(error):
            raise SlidescribeError(
                f"There is no room to keep {encoder} converted. Make some, or move HF_HOME and SLIDESCRIBE_CACHE."
            ) from error
        raise SlidescribeError(
            f"{encoder} cannot run as an image encoder on {device} ({in_brief(error)}). "
            "Check its files, or choose another --encoder or --device."
        ) from error


def check_shape(features: NDArray[np.float32], tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
    if features.ndim != 2 or len(features) != len(tiles):
        raise SlidescribeError(f"The encoder gave shape {features.shape} for {len(tiles)} tiles. Give a row each.")
    return features


def precision_named(name: str | None) -> Precision | None:
    try:
        return Precision(name.lower()) if name else None
    except ValueError:
        raise SlidescribeError(f"There is no precision {name}. Choose from: {', '.join(Precision)}.") from None


def in_brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__


class PluginRuntime:
    """Runs a registered function, whose own code chooses its precision."""

    precision, batch_tiles = Precision.FLOAT32, 16

    def __init__(self, encode: Callable[[NDArray[np.uint8]], Any], tile_px: int) -> None:
        self._encode = encode
        self.width = self._features(np.full((2, tile_px, tile_px, 3), 200, np.uint8)).shape[1]

    def encode(self, batches: Iterable[NDArray[np.uint8]]) -> NDArray[np.float32]:
        return np.concatenate([np.empty((0, self.width), np.float32), *map(self._features, filter(len, batches))])

    def _features(self, tiles: NDArray[np.uint8]) -> NDArray[np.float32]:
        return check_shape(as_array(self._encode(tiles)).astype(np.float32), tiles)
