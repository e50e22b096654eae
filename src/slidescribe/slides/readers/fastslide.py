"""Philips iSyntax, Olympus VSI, and the Zeiss and Ventana files that OpenSlide refuses, through FastSlide."""

import math
from functools import partial
from pathlib import Path

import fastslide
import numpy as np

from slidescribe.errors import CaseError, raise_if_out_of_memory
from slidescribe.slides import limits
from slidescribe.slides.level import WHITE, Box, Pixels, on_white
from slidescribe.slides.readers.faults import UnsupportedError, opening
from slidescribe.slides.readers.regions import RegionLevel
from slidescribe.slides.readers.samples import Samples, to_8_bits, to_rgb, white_level
from slidescribe.slides.scale import StatedScale
from slidescribe.slides.scene import Scene, SlideFile
from slidescribe.slides.selection import ASSOCIATED_NAME, StoredImage, select_scenes, sharpest

_CACHE_BYTES = 128 * 2**20
_PROBE_PX, _PROBES_A_SIDE = 256, 4


def open_with_fastslide(path: Path) -> SlideFile:
    with opening(lambda: None):
        slide = fastslide.FastSlide.from_file_path(path, cache=_CACHE_BYTES)
    with opening(slide.close):
        views = [slide.images[index] for index in range(slide.num_images)]
        if path.suffix.lower() == ".vsi":
            _require_whole_vsi(path, [view.name for view in views])
        images = [
            StoredImage(view.dimensions, _stated_scale(view), partial(_scenes, view), view.name) for view in views
        ]
        scenes, warnings = select_scenes(images)
    return SlideFile(scenes, slide.close, lambda: slide.icc_profile, warnings=warnings)


def open_vsi(path: Path) -> SlideFile:
    """The .vsi file is a TIFF of thumbnails. The scans lie in a folder beside it."""
    if not _vsi_stacks(path):
        raise CaseError(
            f"A .vsi file holds only an overview, and the folder of its scans, _{path.stem}_, is not beside it. "
            "Copy that folder too, or export the scan as OME-TIFF."
        )
    return open_with_fastslide(path)


def _vsi_stacks(path: Path) -> list[Path]:
    return list(path.with_name(f"_{path.stem}_").glob("stack*/frame_*.ets"))


def _require_whole_vsi(path: Path, names: list[str]) -> None:
    # FastSlide leaves out a stack that it cannot read, which may be a core.
    if len(names) < len(_vsi_stacks(path)):
        raise UnsupportedError(f"One of the images in _{path.stem}_ is cut short, or its coding")
    if all(ASSOCIATED_NAME.match(name.lower()) for name in names):
        raise CaseError(f"The folder _{path.stem}_ holds only an overview. Copy all of it, or scan the slide again.")


def _stated_scale(view: fastslide.SlideImageView) -> StatedScale:
    mpp_x, mpp_y = view.mpp
    return StatedScale(mpp_x or None, mpp_y or None)


def _scenes(view: fastslide.SlideImageView) -> list[Scene]:
    limits.require_possible_size(view.dimensions)
    limits.require_at_most(limits.IMAGES, view.z_count, "images", "Export one.")
    white = _white(view)

    def read(plane: int, level: int, box: Box) -> Pixels | None:
        samples = _samples(view, plane, level, box)
        if samples is None:
            return None
        samples = to_8_bits(samples, white)
        return on_white(samples) if samples.shape[2] == 4 else to_rgb(samples)

    def pyramid(plane: int) -> Scene:
        layout = enumerate(zip(view.level_dimensions, view.level_downsamples, strict=True))
        levels = [RegionLevel(size, downsample, partial(read, plane, level)) for level, (size, downsample) in layout]
        return Scene(levels, _stated_scale(view))

    return [sharpest([pyramid(plane) for plane in range(view.z_count)])]


def _samples(view: fastslide.SlideImageView, plane: int, level: int, box: Box) -> Samples | None:
    try:
        image = view.read_region(box[:2], level, (box.width, box.height), z=plane)
    except RuntimeError as error:
        raise_if_out_of_memory(error)
        return None
    return np.atleast_3d(np.array((image if image.is_interleaved else image.to_interleaved()).numpy()))


def _white(view: fastslide.SlideImageView) -> float:
    """Judged on patches from all over the smallest level."""
    level = view.level_count - 1
    cells = Box(0, 0, *view.level_dimensions[level]).cells(_PROBE_PX, _PROBE_PX)
    patches = []
    for cell in cells[:: math.ceil(len(cells) / _PROBES_A_SIDE**2)]:
        if (samples := _samples(view, 0, level, cell)) is not None:
            if samples.dtype.itemsize == 1:
                return WHITE
            patches.append(samples)
    return white_level(patches) if patches else WHITE
