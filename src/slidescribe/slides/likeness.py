"""Whether two images of a file show the same tissue, as focal planes and the levels of a pyramid do."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from slidescribe.slides.level import WHITE, Box, Pixels, resized, shrunk
from slidescribe.slides.morphology import Mask
from slidescribe.slides.scene import Scene
from slidescribe.slides.stain import Colour, Plane, glass_colour, optical_density

_THUMBNAIL_PX, _SKETCH_PX = 512, 64
_PATCHES, _PATCH_PX, _COMPARED_PX = 12, 512, 32
_TEXTURE_PX = 5, 5
_STAIN_MAGENTA, _GLASS_SPREAD = 0.04, 1
# Correlations. A shared outline alone can pass the first, and two cores may have one.
_ALIKE, _SAME_BUT_FOR_FOCUS = 0.4, 0.85
_DEFOCUS_PX = (0.5, 0.75, 1, 1.5, 2)
"""Gaussian blurs, in compared pixels, of which one makes the sharper of two planes look like the other."""
_DRIFTS_PX = range(-16, 17, 4)
"""How far a stage may move between planes."""
_SKETCH_CONTRAST = 4
_ALIKE_INSIDE, _FEWEST_INSIDE_PX = 0.2, 100
_LEAST_STAIN_SHARED = 0.9


class Preview:
    """A scene at a glance. The thumbnail is read once, if at all: without a pyramid it costs a pass over the scene."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._downsample = math.ceil(max(scene.size_px) / _THUMBNAIL_PX)

    @cached_property
    def thumbnail(self) -> Pixels:
        size = shrunk(self.scene.size_px, self._downsample)
        return self.scene.read(Box(0, 0, *size).scaled(self._downsample), size).pixels

    @cached_property
    def glass(self) -> Colour:
        return glass_colour(self.thumbnail)

    @cached_property
    def stained(self) -> Mask:
        density = optical_density(self.thumbnail, self.glass)
        return density.has_stain_hue & (density.magenta > _STAIN_MAGENTA)

    @cached_property
    def stained_px(self) -> int:
        """In the scene's own pixels."""
        return int(self.stained.sum()) * self._downsample**2

    def stained_patches(self, side_px: int) -> list[Box]:
        """Patches spread over the more strongly stained half of the tissue."""
        last = np.subtract(self.scene.size_px, side_px)
        corners = np.minimum(self._stained_spots - side_px // 2, last).clip(min=0).tolist()
        whole = Box(0, 0, *self.scene.size_px)
        return [Box(x, y, x + side_px, y + side_px).clipped_to(whole) for x, y in corners]

    def is_another_plane_of(self, other: "Preview") -> bool:
        if self.scene.size_px != other.scene.size_px or not self._is_roughly_like(other):
            return False
        boxes = self.stained_patches(_PATCH_PX) + other.stained_patches(_PATCH_PX)
        ours, theirs = (_patches(image.scene, boxes) for image in (self, other))
        x, y = _drift_px(ours, theirs, boxes[0].width / ours[0].shape[1])
        theirs = _patches(other.scene, [box.moved(x, y) for box in boxes])
        return any(
            _correlation(_texture(sharper, blur_px), _texture(softer)) > _SAME_BUT_FOR_FOCUS
            for blur_px in (0, *_DEFOCUS_PX)
            for sharper, softer in ((ours, theirs), (theirs, ours))
        )

    def is_shrunk_from(self, large: Scene, factor: float) -> bool | None:
        """Whether it shows `large` so many times smaller, however either is padded. None where both show only glass."""
        shared = Box(0, 0, *large.size_px).scaled(1 / factor)
        stain_shared = self.stained[shared.scaled(1 / self._downsample).slices].sum()
        if stain_shared < _LEAST_STAIN_SHARED * self.stained.sum():
            return False  # What lies beyond `large` is tissue, not padding.
        patches = self.stained_patches(max(_COMPARED_PX, round(_PATCH_PX / factor)))
        if not (boxes := [part for patch in patches if (part := patch.clipped_to(shared)).area]):
            return False
        ours, theirs = _texture(_patches(self.scene, boxes)), _texture(_patches(large, boxes, factor))
        return _correlation(ours, theirs) > _ALIKE if max(ours.std(), theirs.std()) >= _GLASS_SPREAD else None

    def _is_roughly_like(self, other: "Preview") -> bool:
        """This spares most reads in a file of many cores, which may all have one outline."""
        if _correlation(self._sketch, other._sketch) < _ALIKE:
            return False
        inside = self._inside & other._inside
        is_scant = inside.sum() < _FEWEST_INSIDE_PX
        return bool(is_scant or _correlation(self._sketch[inside], other._sketch[inside]) > _ALIKE_INSIDE)

    @cached_property
    def _stained_spots(self) -> NDArray[np.intp]:
        magenta = optical_density(self.thumbnail, (WHITE, WHITE, WHITE)).magenta
        rows, columns = np.nonzero(magenta >= (magenta.max() + np.median(magenta)) / 2)
        chosen = np.unique(np.linspace(0, len(rows) - 1, _PATCHES, dtype=int))
        return np.asarray(np.column_stack([columns, rows])[chosen] * self._downsample + self._downsample // 2, np.intp)

    @cached_property
    def _sketch(self) -> Plane:
        """Too coarse to show drift. Its contrast is capped, or the outline would outweigh the inside."""
        return _texture([resized(self.thumbnail, self._sketch_px)]).clip(-_SKETCH_CONTRAST, _SKETCH_CONTRAST)

    @cached_property
    def _inside(self) -> Mask:
        """The pixels of the sketch that the outline does not reach."""
        is_tissue = resized(self.stained * np.uint8(WHITE), self._sketch_px) > WHITE // 2
        return cv2.erode(is_tissue.view(np.uint8), np.ones(_TEXTURE_PX, np.uint8)).view(np.bool_).ravel()

    @property
    def _sketch_px(self) -> tuple[int, int]:
        width, height = (min(_SKETCH_PX, side) for side in shrunk(self.scene.size_px, 2 * max(_DRIFTS_PX)))
        return width, height


def _patches(scene: Scene, boxes: Sequence[Box], zoom: float = 1) -> list[Pixels]:
    """Shrunk by at least half, which hides a shift of a pixel."""
    sizes = (shrunk((box.width, box.height), max(2, max(box.width, box.height) // _COMPARED_PX)) for box in boxes)
    return [scene.read(box.scaled(zoom), size).pixels for box, size in zip(boxes, sizes, strict=True)]


def _drift_px(ours: Sequence[Pixels], theirs: Sequence[Pixels], downsample: float) -> tuple[int, int]:
    """How far to the right and down `theirs` show what `ours` do. All are of one size."""
    fixed, moving = _texture(ours), _texture(theirs).reshape(-1, theirs[0].shape[1])
    height, width = moving.shape

    def fit(drift: tuple[int, int]) -> float:
        centre = (width - 1) / 2 + drift[0] / downsample, (height - 1) / 2 + drift[1] / downsample
        return _correlation(fixed, np.asarray(cv2.getRectSubPix(moving, (width, height), centre), np.float32).ravel())

    return max(itertools.product(_DRIFTS_PX, _DRIFTS_PX), key=fit)


def _texture(patches: Sequence[Pixels], blur_px: float = 0) -> Plane:
    greens = (patch[..., 1].astype(np.float32) for patch in patches)
    blurred = (cv2.GaussianBlur(green, (0, 0), blur_px) if blur_px else green for green in greens)
    return np.concatenate([(green - cv2.blur(green, _TEXTURE_PX)).ravel() for green in blurred], dtype=np.float32)


def _correlation(one: Plane, other: Plane) -> float:
    norms = float(np.linalg.norm(one) * np.linalg.norm(other))
    return float(one @ other) / norms if norms else 0
