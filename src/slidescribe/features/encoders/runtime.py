"""The interface of an encoder's runtime, and its precisions."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import SlidescribeError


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


def precision_named(name: str | None) -> Precision | None:
    try:
        return Precision(name.lower()) if name else None
    except ValueError:
        raise SlidescribeError(f"There is no precision {name}. Choose from: {', '.join(Precision)}.") from None


def in_brief(error: Exception) -> str:
    return " ".join(str(error).split())[:200] or type(error).__name__
