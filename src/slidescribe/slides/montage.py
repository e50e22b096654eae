"""Several scenes laid side by side as one image.

The first keeps its own coordinates and scale, so they agree with those of a tool that opens it alone.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from slidescribe.slides import limits
from slidescribe.slides.level import Box, Region, blank
from slidescribe.slides.scene import Scene

# Corners lie on this grid, so that they fall on whole pixels at every level. No tile spans a gap this wide.
_GAP_PX = 1024


class _Placed(NamedTuple):
    scene: Scene
    box: Box
    """In the montage's level-0 pixels."""
    zoom: float
    """The scene's pixels to one of the montage's."""


def montage(scenes: Sequence[Scene]) -> tuple[Scene, list[Box]]:
    """With where each scene lies in it."""
    first = scenes[0]
    if len(scenes) == 1:
        return first, [Box(0, 0, *first.size_px)]
    placed = _in_rows(scenes)
    size_px = max(one.box.right for one in placed), max(one.box.bottom for one in placed)
    limits.require_possible_size(size_px)
    levels = [_MontageLevel(placed, size_px, level.downsample, level.chunk_px) for level in first.levels]
    return Scene(levels, first.stated_scale), [one.box for one in placed]


def _in_rows(scenes: Sequence[Scene]) -> list[_Placed]:
    """Fill rows from the left, so that the whole is about square."""
    mpps = [scene.stated_scale.mpp for scene in scenes]
    zooms = [mpps[0] / mpp if mpps[0] and mpp else 1.0 for mpp in mpps]
    boxes = [Box(0, 0, *scene.size_px).scaled(1 / zoom) for scene, zoom in zip(scenes, zooms, strict=True)]
    row_px = math.sqrt(sum(_after(box.width) * _after(box.height) for box in boxes))
    placed: list[_Placed] = []
    left = top = 0
    for scene, box, zoom in zip(scenes, boxes, zooms, strict=True):
        if left > row_px:
            left, top = 0, _after(max(one.box.bottom for one in placed))
        placed.append(_Placed(scene, box.moved(left, top), zoom))
        left = _after(left + box.width)
    return placed


def _after(edge_px: int) -> int:
    return (math.ceil(edge_px / _GAP_PX) + 1) * _GAP_PX


class _MontageLevel:
    reductions: tuple[int, ...] = (1, 2, 4, 8)

    def __init__(
        self, placed: list[_Placed], full_px: tuple[int, int], downsample: float, chunk_px: tuple[int, int]
    ) -> None:
        self._placed, self.downsample, self.chunk_px = placed, downsample, chunk_px
        self.size_px = math.ceil(full_px[0] / downsample), math.ceil(full_px[1] / downsample)

    def read(self, box: Box, reduction: int) -> Region:
        downsample = self.downsample * reduction
        pixels, unreadable = blank(box.width, box.height), []
        for scene, place, zoom in self._placed:
            part = place.scaled(1 / downsample).clipped_to(box)
            if not part.area:
                continue
            in_scene = part.scaled(downsample).moved(-place.left, -place.top).scaled(zoom)
            pixels[part.within(box)], lost = scene.read(in_scene, (part.width, part.height))
            in_montage = (one.scaled(1 / zoom).moved(place.left, place.top) for one in lost)
            unreadable += [one.scaled(1 / downsample).clipped_to(part) for one in in_montage]
        return Region(pixels, [one for one in unreadable if one.area])
