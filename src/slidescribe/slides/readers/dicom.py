"""DICOM slides: which files of a series are scenes, focal planes and levels."""

import math
import warnings
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pydicom
from pydicom.uid import VLWholeSlideMicroscopyImageStorage

from slidescribe.errors import CaseError
from slidescribe.slides import limits
from slidescribe.slides.discovery import dicom_series_of
from slidescribe.slides.likeness import Preview
from slidescribe.slides.readers.chunks import MOST_PADDING_PX, downsample_between
from slidescribe.slides.readers.dicom_level import DicomImage, DicomInstance, DicomLevel, first_item
from slidescribe.slides.readers.faults import UnsupportedError, opening
from slidescribe.slides.scale import StatedScale, number_in, whole_if_close
from slidescribe.slides.scene import Scene, SlideFile
from slidescribe.slides.selection import StoredImage, select_scenes, sharpest

_LEAST_LEVEL_FACTOR = 1.2
# Spacings are rounded decimals.
_SPACING_TOLERANCE = 0.05
_SAME_ORIGIN_MM = 0.2

# pydicom warns of each value that breaks the standard, and scanners write many.
warnings.filterwarnings("ignore", module=r"pydicom\.")


@dataclass
class _DicomPyramid:
    full: DicomImage
    levels: dict[float, DicomImage] = field(default_factory=dict)
    """The smaller ones, by downsample."""


def open_dicom(path: Path) -> SlideFile:
    """Open the series that `path` is a part of. Its label and overview files are never decoded."""
    instances: list[DicomInstance] = []
    levels: list[DicomLevel] = []

    def close() -> None:
        for instance in instances:
            instance.close()
        for level in levels:
            level.clear_cache()

    def scenes_of(pyramid: _DicomPyramid) -> list[Scene]:
        return [sharpest(_focal_planes(pyramid, levels))]

    with opening(close):
        for file in dicom_series_of(path):
            instances.append(DicomInstance(file))
        pyramids = _pyramids(_images(instances))
        scenes, left_out = select_scenes(
            [StoredImage(one.full.size_px, _stated_scale(one.full.header), partial(scenes_of, one)) for one in pyramids]
        )
        profile = first_item(pyramids[0].full.header, "OpticalPathSequence").get("ICCProfile")
    return SlideFile(scenes, close, lambda: profile, warnings=left_out)


def _images(instances: list[DicomInstance]) -> list[DicomImage]:
    """The scans, finest and largest first. A file that was copied twice counts once."""
    sop_class = instances[0].header.get("SOPClassUID")
    if sop_class and sop_class != VLWholeSlideMicroscopyImageStorage and not instances[1:]:
        raise UnsupportedError(f"DICOM of the class {sop_class.name}")
    parts: defaultdict[str, dict[str, DicomInstance]] = defaultdict(dict)
    for instance in instances:
        header = instance.header
        if "VOLUME" in header.get("ImageType", ()):
            parts[header.get("ConcatenationUID") or header.SOPInstanceUID][header.SOPInstanceUID] = instance
    if not parts:
        raise CaseError("The DICOM series holds no whole-slide scan. Copy all of its files into one folder.")
    images = [DicomImage(list(one.values())) for one in parts.values()]
    return sorted(images, key=lambda image: (_stated_scale(image.header).mpp_x or math.inf, -math.prod(image.size_px)))


def _pyramids(images: list[DicomImage]) -> list[_DicomPyramid]:
    pyramids: list[_DicomPyramid] = []
    for image in images:
        # Where focal planes have files of their own, the nearest in height is its own.
        for pyramid in sorted(pyramids, key=lambda one: abs(_height(one.full.header) - _height(image.header))):
            downsample = _downsample(pyramid.full, image)
            if downsample and downsample not in pyramid.levels:
                pyramid.levels[downsample] = image
                break
        else:
            pyramids.append(_DicomPyramid(image))
    return pyramids


def _downsample(full: DicomImage, image: DicomImage) -> float | None:
    """None if `image` is no level of that pyramid.

    Philips pads each level to whole tiles, so only the pixel spacing is true. Some converters give all one spacing.
    """
    if full.header.get("PyramidUID") != image.header.get("PyramidUID"):
        return None
    mpp, full_mpp = _stated_scale(image.header).mpp_x, _stated_scale(full.header).mpp_x
    origin, full_origin = _origin_mm(image.header), _origin_mm(full.header)
    if origin and full_origin and math.dist(origin, full_origin) > _SAME_ORIGIN_MM + (mpp or 0) / 1000:
        return None

    def fits(factor: float, slack_px: int) -> bool:
        sides = zip(image.size_px, full.size_px, strict=True)
        return factor > _LEAST_LEVEL_FACTOR and all(abs(side - whole / factor) <= slack_px for side, whole in sides)

    by_size, by_spacing = downsample_between(full.size_px, image.size_px), mpp / full_mpp if mpp and full_mpp else 1
    if fits(by_size, 1) and by_size == round(by_size) and math.isclose(by_size, by_spacing, rel_tol=_SPACING_TOLERANCE):
        return by_size
    factor = whole_if_close(by_spacing)
    if fits(by_spacing, max(MOST_PADDING_PX, *image.chunk_px)) or _shows_shrunk(image, full, factor):
        return factor
    return by_size if fits(by_size, 2) else None


def _shows_shrunk(image: DicomImage, full: DicomImage, factor: float) -> bool:
    """Where the sizes are far from the spacing, only the pixels tell a widely padded level from another scene."""
    if factor <= _LEAST_LEVEL_FACTOR:
        return False
    with suppress(CaseError):  # It is raised again if the image is opened as a scene.
        levels = [DicomLevel(one, len(one.layout[0]) // 2, None, 1) for one in (image, full)]
        small, large = (Scene([level], StatedScale()) for level in levels)
        is_shrunk = Preview(small).is_shrunk_from(large, factor)
        for level in levels:
            level.clear_cache()
        return bool(is_shrunk)
    return False


def _focal_planes(pyramid: _DicomPyramid, opened: list[DicomLevel]) -> list[Scene]:
    count = len(pyramid.full.layout[0])
    limits.require_at_most(limits.IMAGES, count, "images", "Export one.")
    planes = []
    for plane in range(count):
        levels = [DicomLevel(pyramid.full, plane, None, 1)]
        levels[0].require_decodable()
        for downsample, image in sorted(pyramid.levels.items()):
            with suppress(CaseError):  # The level below has all that a faulty one had.
                own_count = len(image.layout[0])
                levels.append(DicomLevel(image, plane if own_count == count else own_count // 2, levels[0], downsample))
        opened += levels
        planes.append(Scene(levels, _stated_scale(pyramid.full.header)))
    return planes


def _stated_scale(header: pydicom.Dataset) -> StatedScale:
    spacing_mm = first_item(header, "SharedFunctionalGroupsSequence", "PixelMeasuresSequence").get("PixelSpacing")
    # The spacing of rows comes first.
    mpp_y, mpp_x = (1000 * float(mm) or None for mm in spacing_mm or (0, 0))
    return StatedScale(
        mpp_x, mpp_y, number_in(str(first_item(header, "OpticalPathSequence").get("ObjectiveLensPower")))
    )


def _origin_mm(header: pydicom.Dataset) -> tuple[float, ...]:
    origin = first_item(header, "TotalPixelMatrixOriginSequence")
    return tuple(float(origin.get(f"{axis}OffsetInSlideCoordinateSystem") or 0) for axis in "XY") if origin else ()


def _height(header: pydicom.Dataset) -> float:
    places = (
        first_item(header, "TotalPixelMatrixOriginSequence"),
        first_item(header, "SharedFunctionalGroupsSequence", "PlanePositionSlideSequence"),
        first_item(header, "PerFrameFunctionalGroupsSequence", "PlanePositionSlideSequence"),
    )
    return next((float(z) for place in places if (z := place.get("ZOffsetInSlideCoordinateSystem"))), 0.0)
