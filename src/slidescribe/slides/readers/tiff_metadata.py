"""What the descriptions in OME, Leica, Aperio and ImageJ files say of each image: its scale, and its colours' order."""

import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from xml.etree import ElementTree

import tifffile

from slidescribe.slides.scale import StatedScale, number_in

_UM_IN_TIFF_UNIT = {2: 25_400, 3: 10_000, 4: 1000, 5: 1}
_UM_IN_NAMED_UNIT = {"nm": 0.001, "mm": 1000, "cm": 1e4, "m": 1e6} | dict.fromkeys(
    ("µm", "μm", "um", "micron", "\\u00B5m"), 1
)
# OME states a channel's colour as a signed number whose bytes are red, green, blue and alpha.
_OME_COLOURS = {0xFF0000: "r", 0x00FF00: "g", 0x0000FF: "b"}
_NAMED_COLOUR = re.compile(r"(?<![a-z])(red|green|blue|[rgb])(?![a-z])")


@dataclass(frozen=True)
class ImageMetadata:
    scale: StatedScale = field(default_factory=StatedScale)
    rgb_channels: tuple[int, ...] = (0, 1, 2)


def describe_series(tiff: tifffile.TiffFile) -> list[ImageMetadata]:
    """One for each of `tiff.series`. Images of one size are matched with their descriptions in order."""
    described: defaultdict[str | None, list[ImageMetadata]] = defaultdict(list)
    for width, metadata in _ome_images(tiff.ome_metadata or "") + _leica_images(tiff.scn_metadata or ""):
        described[width].append(metadata)
    found = []
    for series in tiff.series:
        page = series.keyframe
        alike = described[str(page.imagewidth)]
        metadata = alike.pop(0) if alike else ImageMetadata(_aperio_scale(page.description))
        found.append(replace(metadata, scale=_or_resolution_tags(metadata.scale, tiff, page)))
    return found


def _or_resolution_tags(described: StatedScale, tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> StatedScale:
    imagej_unit = (tiff.imagej_metadata or {}).get("unit", "")
    unit_um = _UM_IN_NAMED_UNIT.get(imagej_unit) or _UM_IN_TIFF_UNIT.get(page.resolutionunit)
    if described.mpp_x or not unit_um or "XResolution" not in page.tags:
        return described
    fractions = (page.tags.valueof(name, (0, 0)) for name in ("XResolution", "YResolution"))
    mpp_x, mpp_y = (unit_um * units / pixels if pixels else None for pixels, units in fractions)
    return StatedScale(mpp_x, mpp_y, described.objective_power)


def _aperio_scale(description: str) -> StatedScale:
    fields = dict(re.findall(r"\|\s*(MPP|AppMag)\s*=\s*([\d.,]+)", description))
    return StatedScale(number_in(fields.get("MPP")), objective_power=number_in(fields.get("AppMag")))


def _parsed(xml: str) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(xml)
    except ElementTree.ParseError:
        return ElementTree.Element("none")


def _ome_images(xml: str) -> list[tuple[str | None, ImageMetadata]]:
    """Each with its width."""
    root = _parsed(xml)
    # Where several objectives are listed, another may have taken only the label.
    powers = {number_in(objective.get("NominalMagnification")) for objective in root.iterfind(".//{*}Objective")}
    power = powers.pop() if len(powers) == 1 else None

    def mpp(pixels: ElementTree.Element, axis: str) -> float | None:
        size = number_in(pixels.get(f"PhysicalSize{axis}"))
        unit_um = _UM_IN_NAMED_UNIT.get(pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        return size * unit_um if size and unit_um else None

    return [
        (one.get("SizeX"), ImageMetadata(StatedScale(mpp(one, "X"), mpp(one, "Y"), power), _ome_rgb_channels(one)))
        for one in root.iterfind(".//{*}Pixels")
    ]


def _ome_rgb_channels(pixels: ElementTree.Element) -> tuple[int, ...]:
    def colour(channel: ElementTree.Element) -> str | None:
        number = channel.get("Color", "")
        rgb = int(number) >> 8 & 0xFFFFFF if re.fullmatch(r"-?\d+", number) else 0
        named = _NAMED_COLOUR.search(channel.get("Name", "").lower())
        return named[0][0] if named else _OME_COLOURS.get(rgb)

    colours = list(map(colour, pixels.iterfind("{*}Channel")))
    return tuple(map(colours.index, "rgb")) if set("rgb") <= set(colours) else (0, 1, 2)


def _leica_images(xml: str) -> list[tuple[str | None, ImageMetadata]]:
    """Each with its width. An image's view is its extent in nanometres."""
    found = []
    for image in _parsed(xml).iterfind("{*}collection/{*}image"):
        pixels, view = image.find("{*}pixels"), image.find("{*}view")
        if pixels is not None and view is not None:
            sizes = ((number_in(view.get(side)), number_in(pixels.get(side))) for side in ("sizeX", "sizeY"))
            mpp_x, mpp_y = (nm / px / 1000 if nm and px else None for nm, px in sizes)
            scale = StatedScale(mpp_x, mpp_y, number_in(image.findtext(".//{*}objective")))
            found.append((pixels.get("sizeX"), ImageMetadata(scale)))
    return found
