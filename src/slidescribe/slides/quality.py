"""Whether tiles are sharp and stained with H&E."""

from typing import NamedTuple

import cv2
import numpy as np

from slidescribe.progress import stage
from slidescribe.slides.grid import Tiles, TileSpec
from slidescribe.slides.level import Box, Pixels
from slidescribe.slides.slide import Slide
from slidescribe.slides.stain import Colour, Plane, optical_density
from slidescribe.slides.threads import map_ahead

# Quality is judged at one scale, whatever the encoder's, so that the thresholds mean one thing.
_JUDGED_AT_MPP = TileSpec().mpp
# Sharp fields measure 0.45 and more. Blurred by a Gaussian of 1.5 µm they measure about 0.2.
_LEAST_FOCUS = 0.28
_DETAIL_STEP = 4

_FAINTEST_COLOUR = 0.04
_NUCLEI_QUANTILE = 0.9
_GREEN_OVER_RED, _GREEN_OVER_BLUE = 1.12, 1.05


class TileQuality(NamedTuple):
    focus: float
    """Fine detail as a share of coarse detail, whatever the contrast."""
    stain: float
    """The optical density, in green, that the darkest tenth of the tissue reaches."""
    he_share: float
    """The share of what is stained that has the colours of H&E."""
    unreadable_share: float = 0

    @property
    def is_blurred(self) -> bool:
        return self.focus < _LEAST_FOCUS


def measure_tiles(slide: Slide, tiles: Tiles, mpp: float, glass: Colour, threads: int | None) -> list[TileQuality]:
    """`mpp` is the slide's."""
    side_px = max(_DETAIL_STEP**3, round(tiles.side_px * mpp / _JUDGED_AT_MPP))

    def measure(box: Box) -> TileQuality:
        region = slide.read(box, (side_px, side_px))
        return measure_tile(region.pixels, glass)._replace(unreadable_share=region.unreadable_px / box.area)

    qualities = []
    with stage("Measuring tiles") as advance:
        for quality in map_ahead(measure, tiles.boxes(), threads):
            qualities.append(quality)
            advance(1)
    return qualities


def measure_tile(pixels: Pixels, glass: Colour) -> TileQuality:
    density = optical_density(np.ascontiguousarray(pixels[::3, ::3]), glass)
    red, green, blue = density.red, density.green, density.blue
    # Grey is no stain: it is shadow, dirt or dim glass.
    stained = density.strongest - np.minimum(np.minimum(red, green), blue) > _FAINTEST_COLOUR
    if not stained.any():
        return TileQuality(0, 0, 0)
    is_he = (green > _GREEN_OVER_RED * red) & (green > _GREEN_OVER_BLUE * blue)
    stain = np.quantile(green[stained], _NUCLEI_QUANTILE)
    return TileQuality(_focus(pixels[..., 1].astype(np.float32)), float(stain), float(is_he[stained].mean()))


def _focus(green: Plane) -> float:
    """Compare detail at 0.5, 2 and 8 µm. In a badly blurred tile the finest is only noise, and the next pair tells."""
    detail = []
    for _ in range(3):
        detail.append(float(cv2.Laplacian(cv2.GaussianBlur(green, (0, 0), 1), cv2.CV_32F).std()))
        shrunk = cv2.resize(green, None, fx=1 / _DETAIL_STEP, fy=1 / _DETAIL_STEP, interpolation=cv2.INTER_AREA)
        green = np.asarray(shrunk, np.float32)
    fine, middle, coarse = detail
    return min(fine / middle, middle / coarse) if middle and coarse else 0.0
