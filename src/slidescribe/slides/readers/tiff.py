"""Plain, OME, Aperio, Akoya and Leica TIFF: which pages are scenes, focal planes, colours and levels."""

import logging
import math
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

from slidescribe.errors import CaseError
from slidescribe.slides import limits
from slidescribe.slides.readers.faults import CUT_SHORT, opening
from slidescribe.slides.readers.tiff_level import TiffLevel
from slidescribe.slides.readers.tiff_metadata import ImageMetadata, describe_series
from slidescribe.slides.scene import Scene, SlideFile
from slidescribe.slides.selection import LARGEST_PHOTO_PIXELS, StoredImage, select_scenes, sharpest

_SEVERAL_FILES = "The image is spread over several files. Export it as one OME-TIFF."
# These formats have one scene, and tifffile puts it first.
_ONE_SCENE_KINDS = ("svs", "qpi")
_SCENE_LISTING_KINDS = ("ome", "scn")

# tifffile logs each oddity that it works around. Those that matter become our own errors.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffReader:
    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._lock = threading.Lock()
        self._levels: list[TiffLevel] = []
        self.has_focal_planes = False
        with opening(self.close):
            self._tiff = tiff = tifffile.TiffFile(self._file)
            if not tiff.pages:
                raise CaseError(CUT_SHORT)
            scenes, warnings = select_scenes(self._images())
            largest = max(tiff.series, key=_pixels).keyframe
            self.is_jpeg = largest.compression == tifffile.COMPRESSION.JPEG
            profile = largest.iccprofile if isinstance(largest.iccprofile, bytes) else None
        self._clear_caches()
        self.file = SlideFile(scenes, self.close, lambda: profile, warnings=warnings)

    def close(self) -> None:
        self._file.close()
        self._clear_caches()

    def _clear_caches(self) -> None:
        for level in self._levels:
            level.clear_cache()

    def _images(self) -> list[StoredImage]:
        described = zip(self._tiff.series, describe_series(self._tiff), strict=True)
        here = [(series, metadata) for series, metadata in described if series.keyframe.parent is self._tiff]
        if not here:
            raise CaseError(_SEVERAL_FILES)
        largest = max((series for series, _ in here), key=_pixels)
        return [
            StoredImage(
                size_px=(series.keyframe.imagewidth, series.keyframe.imagelength),
                stated_scale=metadata.scale,
                open=partial(self._scenes, series, metadata),
                name=series.name or series.keyframe.description,
            )
            for series, metadata in here
            if series is largest or _may_be_a_scene(series, largest)
        ]

    def _scenes(self, series: tifffile.TiffPageSeries, metadata: ImageMetadata) -> list[Scene]:
        stacks = _page_numbers(series, metadata.rgb_channels)
        depths = range(series.keyframe.imagedepth)
        limits.require_at_most(limits.IMAGES, len(stacks) * stacks.shape[1] * len(depths), "images", "Export one.")
        self.has_focal_planes |= stacks.shape[1] * len(depths) > 1
        scenes = []
        for stack in stacks.tolist():
            present = [pages for pages in stack if all(self._is_here(series[page]) for page in pages)]
            planes = [self._pyramid(series, pages, depth) for pages in present for depth in depths]
            if planes:
                scenes.append(sharpest([Scene(levels, metadata.scale) for levels in planes]))
        if not scenes:
            raise CaseError(_SEVERAL_FILES)
        return scenes

    def _is_here(self, page: tifffile.TiffPage | tifffile.TiffFrame | None) -> bool:
        return page is not None and page.parent is self._tiff

    def _pyramid(self, series: tifffile.TiffPageSeries, numbers: Sequence[int], depth: int) -> list[TiffLevel]:
        levels: list[TiffLevel] = []
        for level in series.levels:
            if len(level) == len(series) and level.keyframe.imagedepth == series.keyframe.imagedepth:
                pages = [page for number in numbers if (page := level[number]) is not None]
                if len(pages) == len(numbers):
                    levels.append(TiffLevel(pages, depth, levels[0] if levels else None, self._read_bytes))
        self._levels += levels
        levels[0].require_decodable()
        return [level for level in levels if level.has_known_scale]

    def _read_bytes(self, offset: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)


def _pixels(series: tifffile.TiffPageSeries) -> int:
    return int(series.keyframe.imagewidth * series.keyframe.imagelength)


def _may_be_a_scene(series: tifffile.TiffPageSeries, largest: tifffile.TiffPageSeries) -> bool:
    page = series.keyframe
    if series.kind in _ONE_SCENE_KINDS or page.is_reduced or page.is_mask or page.is_subifd:
        return False
    # Scanners store their scans in tiles, and their photographs in strips.
    is_photo = largest.keyframe.is_tiled and not page.is_tiled and _pixels(series) <= LARGEST_PHOTO_PIXELS
    return series.kind in _SCENE_LISTING_KINDS or not is_photo


def _page_numbers(series: tifffile.TiffPageSeries, rgb_channels: Sequence[int]) -> NDArray[np.intp]:
    """The series' pages, of shape (all other axes, focal planes, colours). Colours are one page, or three."""
    outer = next((end for end in range(series.ndim + 1) if math.prod(series.shape[:end]) == len(series)), None)
    # Unknown axes share a letter, so a second Q is named QQ.
    axes = [axis * series.axes[: number + 1].count(axis) for number, axis in enumerate(series.axes[:outer])]
    sizes = {"I": len(series)} if outer is None else dict(zip(axes, series.shape, strict=False))
    is_grey = series.keyframe.samplesperpixel == 1
    unknown_triples = (axis for axis in reversed(sizes) if is_grey and axis[0] in "SQI" and sizes[axis] == 3)
    colour_axis = "C" if "C" in sizes else next(unknown_triples, "C")
    sizes |= {axis: sizes.get(axis, 1) for axis in ("Z", colour_axis)}
    numbers = np.arange(len(series)).reshape(list(sizes.values()))
    numbers = np.moveaxis(numbers, [list(sizes).index(axis) for axis in ("Z", colour_axis)], [-2, -1])
    is_split = is_grey and max(rgb_channels) < sizes[colour_axis] <= 4
    return numbers.reshape(-1, *numbers.shape[-2:])[..., list(rgb_channels) if is_split else [0]]
