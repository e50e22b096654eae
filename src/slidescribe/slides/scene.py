"""A scene, which is one scanned area with its pyramid, and reading regions of it at any scale."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from slidescribe.slides.level import Box, Level, Pixels, Region, blank, resized
from slidescribe.slides.scale import StatedScale

# A level this much coarser than what is asked for still serves: pyramids are seldom exact.
_LEVEL_TOLERANCE = 1.02
_PIXELS_AT_ONCE = 2**22


class Scene:
    """Positions are level-0 pixels from the top-left corner."""

    def __init__(self, levels: Sequence[Level], stated_scale: StatedScale) -> None:
        self.levels = levels
        self.size_px = levels[0].size_px
        """The width and height of level 0."""
        self.stated_scale = replace(stated_scale, longest_side_px=stated_scale.longest_side_px or max(self.size_px))
        self.is_first_plane = True
        """False where a later focal plane was chosen as the sharpest."""

    def level_for(self, downsample: float) -> Level:
        """The smallest stored image that has the detail wanted."""
        enough = (level for level in self.levels if level.downsample <= downsample * _LEVEL_TOLERANCE)
        return max(enough, key=lambda level: level.downsample, default=self.levels[0])

    def read_region(self, left: int, top: int, width: int, height: int, out_size: tuple[int, int]) -> Pixels:
        """The region resampled to `out_size`, width first. Whatever is outside, transparent or damaged is white."""
        return self.read(Box(left, top, left + width, top + height), out_size).pixels

    def read(self, box: Box, out_size: tuple[int, int]) -> Region:
        """As `read_region`, and also which parts are damaged."""
        return self._read(box, out_size, self.level_for(min(box.width / out_size[0], box.height / out_size[1])))

    def _read(self, box: Box, out_size: tuple[int, int], level: Level) -> Region:
        spare_detail = min(box.width / out_size[0], box.height / out_size[1]) / level.downsample * _LEVEL_TOLERANCE
        reduction = max(factor for factor in level.reductions if factor == 1 or factor <= spare_detail)
        downsample = level.downsample * reduction
        stored = box.scaled(1 / downsample)
        if stored.area > _PIXELS_AT_ONCE and max(out_size) > 1:
            return self._read_in_halves(box, out_size, level)

        pixels, damaged = level.read(stored, reduction)
        lost = [part.scaled(downsample).clipped_to(box).clipped_to(Box(0, 0, *self.size_px)) for part in damaged]
        if level is self.levels[0]:
            return Region(resized(pixels, out_size), lost)

        # One bad tile high in a pyramid hides a great deal of tissue, which the level below still has.
        finer, lost = self.levels[self.levels.index(level) - 1], []
        for part in damaged:
            patch = self._read(part.scaled(downsample), (part.width, part.height), finer)
            pixels[part.within(stored)] = patch.pixels
            lost += patch.unreadable
        return Region(resized(pixels, out_size), lost)

    def _read_in_halves(self, box: Box, out_size: tuple[int, int], level: Level) -> Region:
        whole = Box(0, 0, *out_size)
        width, height = out_size
        # Cutting where there are more chunks keeps a strip from being decoded for both halves.
        side_by_side = height == 1 or (width > 1 and box.width / level.chunk_px[0] > box.height / level.chunk_px[1])
        half = (math.ceil(width / 2), height) if side_by_side else (width, math.ceil(height / 2))
        pixels, lost = blank(width, height), []
        for out in whole.cells(*half):
            left, right = (box.left + x * box.width // width for x in (out.left, out.right))
            top, bottom = (box.top + y * box.height // height for y in (out.top, out.bottom))
            part = self._read(Box(left, top, right, bottom), (out.width, out.height), level)
            pixels[out.within(whole)] = part.pixels
            lost += part.unreadable
        return Region(pixels, lost)


@dataclass(frozen=True)
class SlideFile:
    """What a reader found in a file."""

    scenes: Sequence[Scene]
    """The largest first."""
    close: Callable[[], None]
    colour_profile: Callable[[], bytes | None] = lambda: None
    origin_px: tuple[int, int] = (0, 0)
    warnings: Sequence[str] = ()
