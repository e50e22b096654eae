"""Choosing what to read in a file of several images: every scene, at its sharpest focal plane, and never a label."""

import itertools
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from slidescribe.slides.likeness import Preview
from slidescribe.slides.scale import StatedScale, whole_if_close
from slidescribe.slides.scene import Scene
from slidescribe.slides.stain import optical_density

ASSOCIATED_NAME = re.compile(r"(?<![a-z])(label|macro|overview|thumbnail|preview|navigator|barcode|mask)(?![a-z])")
LARGEST_PHOTO_PIXELS = 16_000_000
"""Photographs of the label, or of the whole glass, are smaller than this."""

# A 10x scan is finer than this, and an overview is coarser.
_COARSEST_SCENE_MPP = 1.25
_SAME_MPP_WITHIN = 1.1
_SMALL_PIXELS, _SMALL_SHARE = 4_000_000, 1 / 16
_LEAST_LEVEL_FACTOR, _MOST_COMPARED_FACTOR = 1.4, 32
_ROUNDING_PX = 2

_FOCUS_PATCH_PX = 256
_CLEARLY_SHARPER = 1.02
_PRINT_DENSITY = 0.4
_NOTABLE_STAIN_TO_PRINT = 0.02


@dataclass(frozen=True)
class StoredImage:
    """One of a file's images, before it is known to be a scene."""

    size_px: tuple[int, int]
    stated_scale: StatedScale
    open: Callable[[], list[Scene]]
    """Gives several where the file does not say whether they are scenes or focal planes."""
    name: str = ""

    @property
    def pixels(self) -> int:
        return math.prod(self.size_px)

    @property
    def is_fine(self) -> bool:
        return (self.stated_scale.mpp or math.inf) <= _COARSEST_SCENE_MPP


def select_scenes(images: Sequence[StoredImage]) -> tuple[list[Scene], list[str]]:
    """The scenes, largest first, and a warning for each image that was left out and might be one."""
    candidates = _not_named_as_associated(sorted(images, key=lambda image: -image.pixels))
    main = candidates[0]
    if main.stated_scale.mpp:
        main = next((image for image in candidates if image.is_fine), main)
    main_mpp, kept, warnings = main.stated_scale.mpp, list(map(Preview, main.open())), []
    for image in candidates:
        mpp = image.stated_scale.mpp
        if image is main or (mpp and not image.is_fine and mpp > _SAME_MPP_WITHIN * (main_mpp or 0)):
            continue
        if not (mpp and main_mpp) and image.pixels < min(_SMALL_PIXELS, _SMALL_SHARE * main.pixels):
            continue
        for found in map(Preview, image.open()):
            if any(_is_smaller_copy(found, other) for other in kept):
                continue
            stain_to_print = _stain_to_print(found)
            if stain_to_print >= 1 and bool(mpp) == bool(main_mpp):
                # Padding can make a level larger than the full image, and then it came first.
                kept = [other for other in kept if not _is_smaller_copy(other, found)] + [found]
            elif stain_to_print >= 1:
                warnings.append(_not_read(found.scene, "its scale beside the main image's is unknown"))
            elif stain_to_print > _NOTABLE_STAIN_TO_PRINT:
                warnings.append(_not_read(found.scene, "it has more ink than stain, as a label has"))
    return [sharpest([plane.scene for plane in stack]) for stack in _focal_stacks(kept)], warnings


def _not_read(scene: Scene, cause: str) -> str:
    width, height = scene.size_px
    return (
        f"An image of {width:,} by {height:,} pixels in the file was not read, because {cause}. "
        "If it shows more tissue, export it as a slide of its own."
    )


def sharpest(planes: Sequence[Scene]) -> Scene:
    """The focal plane with the most fine detail in the best stained places. The first wins a tie."""
    if len(planes) == 1:
        return planes[0]
    patches = Preview(planes[len(planes) // 2]).stained_patches(_FOCUS_PATCH_PX)

    def detail(plane: Scene) -> float:
        greens = (plane.read(box, (box.width, box.height)).pixels[..., 1].astype(np.float32) for box in patches)
        return sum(float(cv2.Laplacian(cv2.GaussianBlur(green, (0, 0), 1), cv2.CV_32F).std()) for green in greens)

    details = list(map(detail, planes))
    if max(details) <= _CLEARLY_SHARPER * details[0]:
        return planes[0]
    best = planes[int(np.argmax(details))]
    best.is_first_plane = False
    return best


def _focal_stacks(images: Sequence[Preview]) -> list[list[Preview]]:
    """Converters store focal planes as they store scenes, so the images are grouped by what they show."""
    stacks: list[list[Preview]] = []
    for image in images:
        # Planes far apart may be alike only through one between them, which can come last.
        alike = [stack for stack in stacks if any(map(image.is_another_plane_of, reversed(stack)))]
        if alike:
            alike[0] += [*itertools.chain(*alike[1:]), image]
            stacks = [stack for stack in stacks if stack not in alike[1:]]
        else:
            stacks.append([image])
    return stacks


def _not_named_as_associated(images: list[StoredImage]) -> list[StoredImage]:
    """Converters put the file's name in each image's, so a word in the main image's name means nothing."""
    words = [set(ASSOCIATED_NAME.findall(image.name.lower())) for image in images]
    harmless = words[0] if images[0].is_fine else set.intersection(*words)
    return [image for image, its in zip(images, words, strict=True) if its <= harmless] or images[:1]


def _is_smaller_copy(small: Preview, large: Preview) -> bool:
    """Whether `small` is a thumbnail of `large`, or a level of its pyramid that the file lists as an image."""
    factor = max(large.scene.size_px) / max(small.scene.size_px)
    sides = zip(small.scene.size_px, large.scene.size_px, strict=True)
    fits = factor >= _LEAST_LEVEL_FACTOR and all(abs(side - full / factor) <= _ROUNDING_PX for side, full in sides)
    if fits and (factor > _MOST_COMPARED_FACTOR or small.is_shrunk_from(large.scene, factor) is not False):
        return True
    factor = _factor_if_padded(small, large)
    return factor >= _LEAST_LEVEL_FACTOR and bool(small.is_shrunk_from(large.scene, factor))


def _factor_if_padded(small: Preview, large: Preview) -> float:
    """The downsample that `small` would have as a padded level, whose size says nothing."""
    small_mpp, large_mpp = small.scene.stated_scale.mpp, large.scene.stated_scale.mpp
    if small_mpp and large_mpp and small_mpp != large_mpp:
        return whole_if_close(small_mpp / large_mpp)
    # Some converters give all levels one scale, or none. Then the area of the stain tells.
    level = small.scene.levels[0]
    is_whole_tiles = not any(side % chunk for side, chunk in zip(level.size_px, level.chunk_px, strict=True))
    if not (is_whole_tiles and small.stained_px and large.stained_px):
        return 1
    return 2.0 ** round(math.log2(large.stained_px / small.stained_px) / 2)


def _stain_to_print(image: Preview) -> float:
    """The ratio of their areas, which is under 1 in a label. Some converters give one no name, and the scan's scale."""
    if math.prod(image.scene.size_px) > LARGEST_PHOTO_PIXELS:
        return math.inf
    pixels, stained = image.thumbnail, image.stained
    density = optical_density(pixels, image.glass)
    # Pure black is what some scanners fill unscanned parts with, but it is print where there is no stain at all.
    printed = (density.strongest > _PRINT_DENSITY) & ~stained & (pixels.any(axis=2) | ~stained.any())
    return float(stained.sum() / printed.sum()) if printed.any() else math.inf
