"""Choosing what to read in a file of several images: every scene, at its sharpest focal plane, and never a label."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from slidescribe.slides.level import WHITE, Box, Pixels, shrunk
from slidescribe.slides.scale import StatedScale
from slidescribe.slides.scene import Scene
from slidescribe.slides.stain import Plane, glass_colour, optical_density

ASSOCIATED_NAME = re.compile(r"(?<![a-z])(label|macro|overview|thumbnail|preview|navigator|barcode|mask)(?![a-z])")
LARGEST_PHOTO_PIXELS = 16_000_000
"""Photographs of the label, or of the whole glass, are smaller than this."""

# A 10x scan is finer than this, and an overview is coarser.
_COARSEST_SCENE_MPP = 1.25
_SAME_MPP_WITHIN = 1.1
_SMALL_PIXELS, _SMALL_SHARE = 4_000_000, 1 / 16
_LEAST_LEVEL_FACTOR, _MOST_COMPARED_FACTOR = 1.4, 32
_MOST_PADDING_PX = 512

_THUMBNAIL_PX = 512
_PATCH_PX, _PATCHES_A_SIDE, _COMPARED_PX = 512, 8, 32
_LEAST_CORRELATION, _GLASS_SPREAD = 0.4, 1
_FOCUS_PATCH_PX, _FOCUS_PATCHES = 256, 12
_CLEARLY_SHARPER = 1.02
_PRINT_DENSITY, _STAIN_MAGENTA = 0.4, 0.04
_NOTABLE_STAIN_TO_PRINT = 0.02


@dataclass(frozen=True)
class StoredImage:
    """One of a file's images, before it is known to be a scene."""

    size_px: tuple[int, int]
    stated_scale: StatedScale
    open: Callable[[], list[Scene]]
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
    main_mpp, scenes, warnings = main.stated_scale.mpp, main.open(), []
    for image in candidates:
        mpp = image.stated_scale.mpp
        if image is main or (mpp and not image.is_fine and mpp > _SAME_MPP_WITHIN * (main_mpp or 0)):
            continue
        if not (mpp and main_mpp) and image.pixels < min(_SMALL_PIXELS, _SMALL_SHARE * main.pixels):
            continue
        for scene in image.open():
            if any(_is_smaller_copy(scene, other) for other in scenes):
                continue
            stain_to_print = _stain_to_print(scene)
            if stain_to_print >= 1 and bool(mpp) == bool(main_mpp):
                scenes.append(scene)
            elif stain_to_print >= 1:
                warnings.append(_not_read(scene, "its scale beside the main image's is unknown"))
            elif stain_to_print > _NOTABLE_STAIN_TO_PRINT:
                warnings.append(_not_read(scene, "it has more ink than stain, as a label has"))
    return scenes, warnings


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
    patches = _stained_patches(planes[len(planes) // 2])

    def detail(plane: Scene) -> float:
        greens = (plane.read(box, (box.width, box.height)).pixels[..., 1].astype(np.float32) for box in patches)
        return sum(float(cv2.Laplacian(cv2.GaussianBlur(green, (0, 0), 1), cv2.CV_32F).std()) for green in greens)

    details = list(map(detail, planes))
    if max(details) <= _CLEARLY_SHARPER * details[0]:
        return planes[0]
    best = planes[int(np.argmax(details))]
    best.is_first_plane = False
    return best


def without_repeats(images: Sequence[Scene]) -> list[Scene]:
    """For images that the file does not explain: those that show the same are focal planes, and the rest scenes."""
    stacks: list[list[Scene]] = []
    for image in images:
        alike = (stack for stack in stacks if stack[-1].size_px == image.size_px)
        if stack := next((stack for stack in alike if _shows_the_same(image, stack[-1], 1)), None):
            stack.append(image)
        else:
            stacks.append([image])
    return [sharpest(stack) for stack in stacks]


def _not_named_as_associated(images: list[StoredImage]) -> list[StoredImage]:
    """Converters put the file's name in each image's, so a word in the main image's name means nothing."""
    words = [set(ASSOCIATED_NAME.findall(image.name.lower())) for image in images]
    harmless = words[0] if images[0].is_fine else set.intersection(*words)
    return [image for image, its in zip(images, words, strict=True) if its <= harmless] or images[:1]


def _is_smaller_copy(small: Scene, large: Scene) -> bool:
    """Whether `small` is a thumbnail of `large`, or a level of its pyramid that the file lists as an image."""
    factor, slack_px = max(large.size_px) / max(small.size_px), 2
    small_mpp, large_mpp = small.stated_scale.mpp, large.stated_scale.mpp
    if small_mpp and large_mpp and small_mpp > _LEAST_LEVEL_FACTOR * large_mpp:
        factor, slack_px = small_mpp / large_mpp, _MOST_PADDING_PX
    sides = zip(small.size_px, large.size_px, strict=True)
    if factor < _LEAST_LEVEL_FACTOR or any(abs(side - full / factor) > slack_px for side, full in sides):
        return False
    return factor > _MOST_COMPARED_FACTOR or _shows_the_same(small, large, factor) is not False


def _shows_the_same(small: Scene, large: Scene, factor: float) -> bool | None:
    """Compare the texture of patches on an even grid: two cores may share an outline. None if all are glass."""
    width, height = large.size_px
    side = min(_PATCH_PX, width, height)
    lefts, tops = (np.linspace(0, end - side, _PATCHES_A_SIDE, dtype=int).tolist() for end in (width, height))
    boxes = [Box(left, top, left + side, top + side) for top in set(tops) for left in set(lefts)]
    out_px = max(1, min(_COMPARED_PX, int(side / factor / 2)))

    def texture(scene: Scene, box: Box) -> Plane:
        green = scene.read(box, (out_px, out_px)).pixels[..., 1].astype(np.float32)
        return np.asarray(green - cv2.blur(green, (5, 5)), np.float32)

    one = np.ravel([texture(small, box.scaled(1 / factor)) for box in boxes])
    other = np.ravel([texture(large, box) for box in boxes])
    if min(one.std(), other.std()) < _GLASS_SPREAD:
        return None if max(one.std(), other.std()) < 2 * _GLASS_SPREAD else False
    return bool(np.corrcoef(one, other)[0, 1] > _LEAST_CORRELATION)


def _stain_to_print(scene: Scene) -> float:
    """The ratio of their areas, which is under 1 in a label. Some converters give one no name, and the scan's scale."""
    if math.prod(scene.size_px) > LARGEST_PHOTO_PIXELS:
        return math.inf
    pixels = _thumbnail(scene)[0]
    density = optical_density(pixels, glass_colour(pixels))
    stained = density.has_stain_hue & (density.magenta > _STAIN_MAGENTA)
    # Pure black is what some scanners fill unscanned parts with, but it is print where there is no stain at all.
    printed = (density.strongest > _PRINT_DENSITY) & ~stained & (pixels.any(axis=2) | ~stained.any())
    return float(stained.sum() / printed.sum()) if printed.any() else math.inf


def _thumbnail(scene: Scene) -> tuple[Pixels, int]:
    """With its downsample."""
    factor = math.ceil(max(scene.size_px) / _THUMBNAIL_PX)
    size = shrunk(scene.size_px, factor)
    return scene.read(Box(0, 0, *size).scaled(factor), size).pixels, factor


def _stained_patches(scene: Scene) -> list[Box]:
    """Patches spread over the more strongly stained half of the tissue."""
    pixels, factor = _thumbnail(scene)
    magenta = optical_density(pixels, (WHITE, WHITE, WHITE)).magenta
    rows, columns = np.nonzero(magenta >= (magenta.max() + np.median(magenta)) / 2)
    chosen = np.unique(np.linspace(0, len(rows) - 1, _FOCUS_PATCHES, dtype=int))
    corners = (np.column_stack([columns, rows])[chosen] * factor + (factor - _FOCUS_PATCH_PX) // 2).tolist()
    whole = Box(0, 0, *scene.size_px)
    boxes = (Box(x, y, x + _FOCUS_PATCH_PX, y + _FOCUS_PATCH_PX).clipped_to(whole) for x, y in corners)
    return [box for box in boxes if box.area]
