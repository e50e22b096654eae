"""Pyramid levels, boxes and RGB pixels: the types that every reader shares."""

from typing import NamedTuple, Protocol

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.uint8]
"""RGB, of shape (height, width, 3)."""

WHITE = 255


class Box(NamedTuple):
    """A rectangle of pixels. `right` and `bottom` lie just outside it."""

    left: int
    top: int
    right: int
    bottom: int

    @property
    def width(self) -> int:
        return max(0, self.right - self.left)

    @property
    def height(self) -> int:
        return max(0, self.bottom - self.top)

    @property
    def area(self) -> int:
        return self.width * self.height

    @property
    def slices(self) -> tuple[slice, slice]:
        """Where this box lies in an array that starts at the origin."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def clipped_to(self, other: "Box") -> "Box":
        return Box(max(self[0], other[0]), max(self[1], other[1]), min(self[2], other[2]), min(self[3], other[3]))

    def scaled(self, factor: float) -> "Box":
        """The nearest box of whole pixels, and at least one."""
        left, top, right, bottom = (round(edge * factor) for edge in self)
        return Box(left, top, max(right, left + 1), max(bottom, top + 1))

    def grown(self, margin: int) -> "Box":
        return Box(self.left - margin, self.top - margin, self.right + margin, self.bottom + margin)

    def moved(self, x: int, y: int) -> "Box":
        return Box(self.left + x, self.top + y, self.right + x, self.bottom + y)

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Where this box lies in an array that holds `outer`."""
        return slice(self[1] - outer[1], self[3] - outer[1]), slice(self[0] - outer[0], self[2] - outer[0])

    def cells(self, width: int, height: int) -> list["Box"]:
        """The parts of this box in each cell of a grid that starts at the origin, row by row."""
        lefts = range(self.left // width * width, self.right, width)
        tops = range(self.top // height * height, self.bottom, height)
        return [Box(left, top, left + width, top + height).clipped_to(self) for top in tops for left in lefts]


class Region(NamedTuple):
    pixels: Pixels
    unreadable: list[Box]
    """The damaged parts, which are white in `pixels`."""

    @property
    def unreadable_px(self) -> int:
        return sum(part.area for part in self.unreadable)


class Level(Protocol):
    """One stored image of the slide: the full one, or a smaller one of its pyramid."""

    size_px: tuple[int, int]
    downsample: float
    chunk_px: tuple[int, int]
    """The width and height of the tiles or strips that it is stored in."""
    reductions: tuple[int, ...]
    """The factors by which it can shrink as it decodes, 1 among them."""

    def read(self, box: Box, reduction: int) -> Region:
        """Both `box` and the unreadable parts are in pixels of this level shrunk by `reduction`."""


def shrunk(size_px: tuple[int, int], factor: int) -> tuple[int, int]:
    return -(-size_px[0] // factor), -(-size_px[1] // factor)


def blank(width: int, height: int) -> Pixels:
    return np.full((height, width, 3), WHITE, np.uint8)


def resized(pixels: Pixels, size: tuple[int, int]) -> Pixels:
    if size == (pixels.shape[1], pixels.shape[0]):
        return pixels
    method = cv2.INTER_AREA if size[0] <= pixels.shape[1] else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(pixels, size, interpolation=method), np.uint8)


def on_white(rgba: NDArray[np.uint8]) -> Pixels:
    rgb = np.asarray(cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), np.uint8)
    alpha = cv2.extractChannel(rgba, 3)
    if alpha.min() == WHITE:
        return rgb
    return ~np.asarray(cv2.multiply(~rgb, cv2.merge([alpha] * 3), scale=1 / WHITE), np.uint8)
