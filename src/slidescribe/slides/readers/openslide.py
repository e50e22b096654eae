"""Scanners' own formats, and DICOM, through OpenSlide."""

import itertools
import os
from collections import deque
from pathlib import Path

import numpy as np
import openslide

from slidescribe.errors import CaseError, raise_if_out_of_memory
from slidescribe.slides import limits
from slidescribe.slides.level import CUT_SHORT, Box, Pixels, Region, blank, on_white
from slidescribe.slides.scale import StatedScale, number_in

_CACHE_BYTES = 64 * 2**20
_USUAL_TILE_PX = 256
_END_OF_DICOM_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
# Each failure costs opening the file again, so a ruined slide would otherwise take hours.
_MOST_FAILED_READS = 2000


class OpenSlideReader:
    """After one error an OpenSlide handle fails for good, so each read borrows its own, and a failed one is dropped."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._cache = openslide.OpenSlideCache(_CACHE_BYTES)
        self._failures = itertools.count(1)
        handle = self._open()
        self._idle = deque([handle])
        self.levels = [OpenSlideLevel(self, handle, index) for index in range(handle.level_count)]
        fields = (handle.properties.get(f"openslide.{name}") for name in ("mpp-x", "mpp-y", "objective-power"))
        self.stated_scale = StatedScale(*map(number_in, fields))
        left, top = (int(handle.properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
        self.origin_px = (left, top)
        try:
            limits.require_possible_size(handle.dimensions)
            if handle.properties["openslide.vendor"] == "dicom" and self._lacks_last_frames():
                raise CaseError(CUT_SHORT)
        except CaseError:
            self.close()
            raise

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def colour_profile(self) -> bytes | None:
        with self._open() as handle:
            profile = handle.color_profile
            return bytes(profile.tobytes()) if profile else None

    def read(self, index: int, box: Box) -> Pixels | None:
        """`box` is in the level's own pixels. None if any of it is damaged."""
        try:
            handle = self._idle.pop()
        except IndexError:
            handle = self._open()
        corner = box.scaled(handle.level_downsamples[index])[:2]
        try:
            image = handle.read_region(corner, index, (box.width, box.height))
        except openslide.OpenSlideError as error:
            handle.close()
            raise_if_out_of_memory(error)
            if next(self._failures) > _MOST_FAILED_READS:
                raise CaseError(f"Too much of the file is damaged ({error}). Copy or scan it again.") from error
            return None
        self._idle.append(handle)
        return on_white(np.asarray(image))

    def _lacks_last_frames(self) -> bool:
        with self._path.open("rb") as file:
            file.seek(-len(_END_OF_DICOM_FRAMES), os.SEEK_END)
            if file.read() == _END_OF_DICOM_FRAMES:
                return False
        # Uncompressed frames have no such ending, and other data may follow it.
        width, height = self.levels[0].size_px
        return self.read(0, Box(width - 1, height - 1, width, height)) is None

    def _open(self) -> openslide.OpenSlide:
        try:
            handle = openslide.OpenSlide(self._path)
        except openslide.OpenSlideError as error:
            raise_if_out_of_memory(error)
            raise CaseError(f"The file is damaged, cut short or incomplete ({error}). Copy it again.") from error
        handle.set_cache(self._cache)
        return handle


class OpenSlideLevel:
    reductions: tuple[int, ...] = (1,)

    def __init__(self, reader: OpenSlideReader, handle: openslide.OpenSlide, index: int) -> None:
        self._reader, self._index = reader, index
        self.size_px = handle.level_dimensions[index]
        self.downsample = handle.level_downsamples[index]
        width, height = (
            int(handle.properties.get(f"openslide.level[{index}].tile-{side}", _USUAL_TILE_PX))
            for side in ("width", "height")
        )
        self.chunk_px = (width, height)

    def read(self, box: Box, reduction: int) -> Region:
        if (pixels := self._reader.read(self._index, box)) is not None:
            return Region(pixels, [])
        pixels, unreadable = blank(box.width, box.height), []
        for part in box.cells(*self.chunk_px):
            if (chunk := self._reader.read(self._index, part)) is None:
                unreadable.append(part)
            else:
                pixels[part.within(box)] = chunk
        return Region(pixels, unreadable)
