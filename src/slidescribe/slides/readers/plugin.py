"""Readers from other packages, for formats that Slidescribe does not read itself."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from slidescribe.cases.ids import READERS, match_key
from slidescribe.errors import CaseError, SlidescribeError, raise_if_out_of_memory
from slidescribe.slides import limits
from slidescribe.slides.level import Box, Pixels, on_white
from slidescribe.slides.readers.chunks import downsample_between
from slidescribe.slides.readers.regions import RegionLevel
from slidescribe.slides.scale import StatedScale
from slidescribe.slides.scene import Scene, SlideFile


class SlideReader(ABC):
    """The base class of a reader for one slide format. Subclass it, and give the class to `register_reader`."""

    suffixes: ClassVar[tuple[str, ...]]
    """The endings of its files, such as `(".kfb",)`. A folder search finds them."""
    thread_safe: ClassVar[bool] = False
    """Whether several threads may call `read` at once."""

    level_sizes_px: Sequence[tuple[int, int]]
    """The width and height of each level of the pyramid, the full image first."""
    level_downsamples: Sequence[float] | None = None
    """Needed only where levels are padded, so that their sizes do not give it."""
    mpp: float | None = None
    """Micrometres a level-0 pixel, where the file states it."""

    @abstractmethod
    def __init__(self, path: Path) -> None:
        """Open the file, and set `level_sizes_px` and `mpp`. Whatever this raises fails that slide alone."""

    @abstractmethod
    def read(self, level: int, left: int, top: int, width: int, height: int) -> NDArray[np.uint8] | None:
        """RGB or RGBA of shape (height, width, 3 or 4), or None if the region is damaged in the file.

        The region is in the level's own pixels, and lies wholly inside it.
        """

    def close(self) -> None:  # noqa: B027 (a reader may hold nothing open)
        """Release the file."""


def register_reader(name: str, reader: type[SlideReader]) -> None:
    """Read the files that end in `reader.suffixes` with `reader`, in this process and in its workers."""
    if not (isinstance(reader, type) and issubclass(reader, SlideReader)):
        raise SlidescribeError(f"The reader {name} is no subclass of SlideReader. Give the class, not an instance.")
    suffixes = getattr(reader, "suffixes", ())
    if isinstance(suffixes, str) or not suffixes or any(suffix.rfind(".") != 0 for suffix in suffixes):
        raise SlidescribeError(f'The reader {name} needs the endings of its files, as in suffixes = (".kfb",).')
    READERS.register(name, reader)
    match_key.cache_clear()


def open_with_plugin(path: Path, reader_class: type[SlideReader]) -> SlideFile:
    def fault(error: Exception) -> CaseError:
        raise_if_out_of_memory(error)
        cause = str(error) if isinstance(error, SlidescribeError) else repr(error)
        return CaseError(f"The reader {reader_class.__name__} failed: {' '.join(cause.split())}")

    def read(level: int, box: Box) -> Pixels | None:
        try:
            with lock:
                found = reader.read(level, box.left, box.top, box.width, box.height)
                if found is None:
                    return None
                pixels = np.array(found, order="C")
            if pixels.dtype != np.uint8 or pixels.shape not in ((box.height, box.width, n) for n in (3, 4)):
                raise ValueError(f"{pixels.dtype} {pixels.shape} is not uint8 {box.height, box.width, 3}")
        except Exception as error:
            raise fault(error) from error
        return on_white(pixels) if pixels.shape[2] == 4 else pixels

    lock = nullcontext() if reader_class.thread_safe else threading.Lock()
    try:
        reader = reader_class(path)
        sizes = [(int(width), int(height)) for width, height in reader.level_sizes_px]
        limits.require_possible_size(sizes[0])
        downsamples = reader.level_downsamples or [downsample_between(sizes[0], size) for size in sizes]
        layout = enumerate(zip(sizes, downsamples, strict=True))
        levels = [RegionLevel(size, downsample, partial(read, level)) for level, (size, downsample) in layout]
    except Exception as error:
        raise fault(error) from error
    return SlideFile([Scene(levels, StatedScale(reader.mpp))], reader.close)
