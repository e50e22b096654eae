"""A level whose regions another library reads."""

import itertools
from collections.abc import Callable

from slidescribe.errors import CaseError
from slidescribe.slides.level import Box, Pixels, Region, blank

# Each failure may cost opening the file again, so a ruined slide would otherwise take hours.
_MOST_FAILED_READS = 2000


class RegionLevel:
    reductions: tuple[int, ...] = (1,)

    def __init__(
        self,
        size_px: tuple[int, int],
        downsample: float,
        read: Callable[[Box], Pixels | None],
        chunk_px: tuple[int, int] = (512, 512),
    ) -> None:
        """`read` takes a box inside the level, in its own pixels, and gives None if any of that is damaged."""
        self.size_px, self.downsample, self.chunk_px = size_px, downsample, chunk_px
        self._read = read
        self._failures = itertools.count(1)

    def read(self, box: Box, reduction: int) -> Region:
        inside = box.clipped_to(Box(0, 0, *self.size_px))
        found = self._read(inside) if inside.area else None
        if found is not None and inside == box:
            return Region(found, [])
        pixels, unreadable = blank(box.width, box.height), []
        if found is not None:
            pixels[inside.within(box)] = found
        elif inside.area:
            for part in inside.cells(*self.chunk_px):
                if (chunk := self._read(part)) is not None:
                    pixels[part.within(box)] = chunk
                elif next(self._failures) > _MOST_FAILED_READS:
                    raise CaseError("Too much of the file is damaged. Copy or scan it again.")
                else:
                    unreadable.append(part)
        return Region(pixels, unreadable)
