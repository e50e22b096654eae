"""Scanners' own formats, through OpenSlide."""

from collections import deque
from functools import partial
from pathlib import Path

import numpy as np
import openslide

from slidescribe.errors import raise_if_out_of_memory
from slidescribe.slides import limits
from slidescribe.slides.level import Box, Pixels, on_white
from slidescribe.slides.readers.faults import library_fault, opening
from slidescribe.slides.readers.regions import RegionLevel
from slidescribe.slides.scale import StatedScale, number_in
from slidescribe.slides.scene import Scene, SlideFile

_CACHE_BYTES = 64 * 2**20
_USUAL_TILE_PX = 256


def vendor_of(path: Path) -> str | None:
    return openslide.OpenSlide.detect_format(path)


def open_with_openslide(path: Path) -> SlideFile:
    handles = _HandlePool(path)
    handle = handles.borrow()
    handles.idle.append(handle)
    with opening(handles.close):
        limits.require_possible_size(handle.dimensions)
        properties = handle.properties
        levels = []
        for index, (size_px, downsample) in enumerate(
            zip(handle.level_dimensions, handle.level_downsamples, strict=True)
        ):
            tile = f"openslide.level[{index}].tile"
            width, height = (int(properties.get(f"{tile}-{side}", _USUAL_TILE_PX)) for side in ("width", "height"))
            levels.append(RegionLevel(size_px, downsample, partial(handles.read, index), (width, height)))
        fields = (properties.get(f"openslide.{name}") for name in ("mpp-x", "mpp-y", "objective-power"))
        mpp_x, mpp_y, power = map(number_in, fields)
        left, top = (int(properties.get(f"openslide.bounds-{axis}", 0)) for axis in "xy")
    scene = Scene(levels, StatedScale(mpp_x, mpp_y, power))
    return SlideFile([scene], handles.close, handles.colour_profile, origin_px=(left, top))


class _HandlePool:
    """After one error an OpenSlide handle fails for good, so each read borrows its own, and a failed one is dropped."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._cache = openslide.OpenSlideCache(_CACHE_BYTES)
        self.idle: deque[openslide.OpenSlide] = deque()

    def borrow(self) -> openslide.OpenSlide:
        try:
            return self.idle.pop()
        except IndexError:
            pass
        try:
            handle = openslide.OpenSlide(self._path)
        except openslide.OpenSlideError as error:
            raise library_fault(error) from error
        handle.set_cache(self._cache)
        return handle

    def close(self) -> None:
        while self.idle:
            self.idle.pop().close()

    def colour_profile(self) -> bytes | None:
        with self.borrow() as handle:
            profile = handle.color_profile
            return bytes(profile.tobytes()) if profile else None

    def read(self, index: int, box: Box) -> Pixels | None:
        handle = self.borrow()
        corner = box.scaled(handle.level_downsamples[index])[:2]
        try:
            image = handle.read_region(corner, index, (box.width, box.height))
        except openslide.OpenSlideError as error:
            handle.close()
            raise_if_out_of_memory(error)
            return None
        self.idle.append(handle)
        return on_white(np.asarray(image))
