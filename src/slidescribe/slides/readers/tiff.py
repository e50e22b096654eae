"""Plain, OME and Aperio TIFF: which images in the file are the slide, and what it says of their scale."""

import logging
import re
import struct
import threading
from pathlib import Path
from xml.etree import ElementTree

import tifffile

from slidescribe.errors import CaseError, raise_if_out_of_memory
from slidescribe.slides.level import CUT_SHORT
from slidescribe.slides.readers.tiff_level import TiffLevel
from slidescribe.slides.scale import StatedScale, number_in

_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_UM_IN_TIFF_UNIT = {2: 25_400, 3: 10_000, 4: 1000, 5: 1}
_UM_IN_NAMED_UNIT = {
    "nm": 0.001,
    "µm": 1,
    "μm": 1,
    "um": 1,
    "micron": 1,
    "\\u00B5m": 1,
    "mm": 1000,
    "cm": 1e4,
    "m": 1e6,
}

# tifffile logs each oddity that it works around. Those that matter become our own errors.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


class TiffReader:
    origin_px = (0, 0)

    def __init__(self, path: Path) -> None:
        self._file = path.open("rb", buffering=0)
        self._lock = threading.Lock()
        self.levels: list[TiffLevel] = []
        try:
            self._read_directory(tifffile.TiffFile(self._file))
        except Exception as error:  # A damaged directory makes tifffile fail in every way there is.
            self.close()
            if isinstance(error, CaseError):
                raise
            raise_if_out_of_memory(error)
            cause = "" if isinstance(error, struct.error) else f" ({' '.join(str(error).split())})"
            raise CaseError(f"The file is cut short or damaged{cause}. Copy it again.") from error

    def close(self) -> None:
        self._file.close()
        for level in self.levels:
            level.clear_cache()

    def colour_profile(self) -> bytes | None:
        return self._profile if isinstance(self._profile, bytes) else None

    def _read_directory(self, tiff: tifffile.TiffFile) -> None:
        if not tiff.pages:
            raise CaseError(CUT_SHORT)
        # Labels, macro images and thumbnails are smaller series of their own.
        image = max(tiff.series, key=lambda series: series.keyframe.imagewidth * series.keyframe.imagelength)
        full = image.keyframe
        self.levels = [TiffLevel(_planes(level, tiff), full, self._read_bytes) for level in image.levels]
        self._profile = full.iccprofile
        self.is_jpeg = full.compression == tifffile.COMPRESSION.JPEG
        if self.levels[0].is_undecodable():
            raise CaseError("The file is damaged: its image cannot be decoded. Copy or scan it again.")
        self.stated_scale = _stated_scale(tiff, full)

    def _read_bytes(self, offset: int, count: int) -> bytes:
        with self._lock:
            self._file.seek(offset)
            return self._file.read(count)


def _planes(series: tifffile.TiffPageSeries, tiff: tifffile.TiffFile) -> list[tifffile.TiffPage | tifffile.TiffFrame]:
    """The first picture of a series: one page, or three where red, green and blue are stored as channels."""
    split_colours = series.keyframe.samplesperpixel == 1 and series.axes == "CYX" and len(series) == 3
    pages = [series[index] for index in range(3 if split_colours else 1)]
    present = [page for page in pages if page is not None and page.parent is tiff]
    if len(present) < len(pages):
        raise CaseError("The image is spread over several files. Export it as one OME-TIFF.")
    return present


def _stated_scale(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> StatedScale:
    described = _ome_scale(tiff.ome_metadata, page) if tiff.ome_metadata else _aperio_scale(page.description)
    if described.mpp_x:
        return described
    imagej_unit = (tiff.imagej_metadata or {}).get("unit", "")
    unit_um = _UM_IN_NAMED_UNIT.get(imagej_unit) or _UM_IN_TIFF_UNIT.get(page.resolutionunit)
    if not unit_um or "XResolution" not in page.tags:
        return described
    fractions = (page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution"))
    mpp_x, mpp_y = (unit_um * units / pixels if pixels else None for pixels, units in fractions)
    return StatedScale(mpp_x, mpp_y, described.objective_power)


def _aperio_scale(description: str) -> StatedScale:
    fields = dict(re.findall(r"\|\s*(MPP|AppMag)\s*=\s*([\d.,]+)", description))
    return StatedScale(number_in(fields.get("MPP")), objective_power=number_in(fields.get("AppMag")))


def _ome_scale(xml: str, page: tifffile.TiffPage) -> StatedScale:
    try:
        root = ElementTree.fromstring(xml)
    except ElementTree.ParseError:
        return StatedScale()
    pixels = root.find(f".//{{*}}Pixels[@SizeX='{page.imagewidth}']")
    sizes = {} if pixels is None else pixels.attrib

    def mpp(axis: str) -> float | None:
        size = number_in(sizes.get(f"PhysicalSize{axis}"))
        unit_um = _UM_IN_NAMED_UNIT.get(sizes.get(f"PhysicalSize{axis}Unit", "µm"))
        return size * unit_um if size and unit_um else None

    # Where several objectives are listed, another may have taken only the label.
    powers = {number_in(objective.get("NominalMagnification")) for objective in root.iterfind(".//{*}Objective")}
    return StatedScale(mpp("X"), mpp("Y"), powers.pop() if len(powers) == 1 else None)
