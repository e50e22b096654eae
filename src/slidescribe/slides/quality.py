"""Quality control: the focus and stain of tiles, and whether a slide is adequate to report on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import NamedTuple

import cv2
import numpy as np

from slidescribe.progress import stage
from slidescribe.slides.level import Box, Pixels
from slidescribe.slides.slide import Slide
from slidescribe.slides.stain import Colour, Plane, optical_density
from slidescribe.slides.threads import map_ahead
from slidescribe.slides.tiles import Tiles, TileSpec

# Quality is judged at one scale, whatever the encoder's, so that the thresholds mean one thing.
_JUDGED_AT_MPP = TileSpec().mpp
# Sharp fields measure 0.45 and more. Blurred by a Gaussian of 1.5 µm they measure about 0.2.
_LEAST_FOCUS = 0.28
_DETAIL_STEP = 4

_FAINTEST_COLOUR, _PLAIN_COLOUR = 0.04, 0.3
_NUCLEI_QUANTILE = 0.9
_GREEN_OVER_RED, _GREEN_OVER_BLUE = 1.12, 1.05

_LEAST_TISSUE_MM2, _SCANT_TISSUE_MM2 = 0.005, 0.1
_MOST_BLURRED_SHARE, _NOTABLY_BLURRED_SHARE = 0.75, 0.25
_LEAST_STAIN, _PALE_STAIN = 0.15, 0.3
_LEAST_HE_SHARE = 0.4
# In dimmer light a pale stain spans too few levels to be told from noise.
_DIMMEST_GLASS = 100
_MOST_UNREADABLE_SHARE = 0.5
_NOTABLE_ARTEFACTS_MM2 = 0.1
# How many times coarser than the encoder's scale a scan may be.
_MOST_ENLARGEMENT, _NOTABLE_ENLARGEMENT = 2.5, 1.3

_OTHER_COLOURS = "Not H&E: most of the tissue has other colours than haematoxylin and eosin give together."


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


def measure_tiles(
    slide: Slide, tiles: Tiles, mpp: float, glass: Sequence[Colour], threads: int | None
) -> list[TileQuality]:
    """`mpp` is the slide's, and `glass` has a colour for each of its scenes."""
    side_px = max(_DETAIL_STEP**3, round(tiles.side_px * mpp / _JUDGED_AT_MPP))

    def measure(box: Box) -> TileQuality:
        region = slide.read(box, (side_px, side_px))
        quality = measure_tile(region.pixels, glass[slide.scene_at(box)])
        return quality._replace(unreadable_share=region.unreadable_px / box.area)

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
    # Inside fat cells, the faint tints that JPEG leaves would outvote the walls.
    he_share = np.average(is_he[stained], weights=density.strongest[stained].clip(max=_PLAIN_COLOUR))
    return TileQuality(_focus(pixels[..., 1].astype(np.float32)), float(stain), float(he_share))


def _focus(green: Plane) -> float:
    """Compare detail at 0.5, 2 and 8 µm. In a badly blurred tile the finest is only noise, and the next pair tells."""
    detail = []
    for _ in range(3):
        detail.append(float(cv2.Laplacian(cv2.GaussianBlur(green, (0, 0), 1), cv2.CV_32F).std()))
        shrunk = cv2.resize(green, None, fx=1 / _DETAIL_STEP, fy=1 / _DETAIL_STEP, interpolation=cv2.INTER_AREA)
        green = np.asarray(shrunk, np.float32)
    fine, middle, coarse = detail
    return min(fine / middle, middle / coarse) if middle and coarse else 0.0


@dataclass(frozen=True)
class Screening:
    """A slide's quality measurements, and the verdict and warnings that follow from them."""

    mpp: float
    wanted_mpp: float
    is_dark_field: bool
    dimmest_glass: int
    tissue_mm2: float
    artefacts_mm2: float
    unreadable_mm2: float
    sample: Sequence[TileQuality] = ()
    stained_otherwise_mm2: float = 0
    """Measured only where there is too little tissue."""

    @property
    def has_too_little_tissue(self) -> bool:
        return self.tissue_mm2 < _LEAST_TISSUE_MM2

    @property
    def reason(self) -> str | None:
        """Why the slide is inadequate, if it is."""
        if self.is_dark_field:
            return "Not H&E: the image is dark, as fluorescence and label masks are."
        if self.dimmest_glass < _DIMMEST_GLASS:
            return (
                f"Too dark to read: bare glass has a brightness of {self.dimmest_glass} out of 255, and the least is "
                f"{_DIMMEST_GLASS}. Scan it again, or export it with its white balance set."
            )
        if is_too_coarse(self.mpp, self.wanted_mpp):
            return (
                f"Too coarse to read: the scan has {self.mpp:.3g} µm/px, and tiles need {self.wanted_mpp:g}. "
                "If that scale is wrong, give the true one in the mpp column of --cases."
            )
        if self.unreadable_mm2 > self.tissue_mm2:
            return f"Too much is unreadable: {self._damage}, beside {self.tissue_mm2:.2g} mm² of tissue."
        if not self.tissue_mm2 and self.artefacts_mm2 >= _NOTABLE_ARTEFACTS_MM2:
            return "There is no tissue with the colours of H&E: only ink, other marks, or a stain that is not H&E."
        if self.stained_otherwise_mm2 >= _LEAST_TISSUE_MM2:
            return _OTHER_COLOURS
        if not self.tissue_mm2:
            return "There is no tissue on the slide."
        if self.has_too_little_tissue:
            return f"Too little tissue: {self.tissue_mm2:.2g} mm², and the least is {_LEAST_TISSUE_MM2:g}."
        return self._fault_in_sample

    @property
    def warnings(self) -> list[str]:
        found = [f"Part of the slide is unreadable and was left out: {self._damage}."] if self.unreadable_mm2 else []
        if self.reason:
            return found
        if not self.unreadable_mm2 and (damaged := sum(tile.unreadable_share > 0 for tile in self.sample)):
            found.append(
                f"Part of the slide is unreadable at full size, in {damaged} of the {len(self.sample)} tiles tried."
            )
        if self.tissue_mm2 < _SCANT_TISSUE_MM2:
            found.append(f"Tissue is scant: {self.tissue_mm2:.2g} mm².")
        if self._blurred_share > _NOTABLY_BLURRED_SHARE:
            found.append(f"About {self._blurred_share:.0%} of the tissue is out of focus.")
        if self._stain < _PALE_STAIN:
            found.append("The stain is pale.")
        if self.artefacts_mm2 >= _NOTABLE_ARTEFACTS_MM2:
            found.append(
                f"Left out {self.artefacts_mm2:.2f} mm² of ink, margins or other marks, with any tissue under them."
            )
        if self.mpp > _NOTABLE_ENLARGEMENT * self.wanted_mpp:
            found.append(
                f"The scan has {self.mpp:.3g} µm/px, so tiles are enlarged to {self.wanted_mpp:g} and lack detail."
            )
        return found

    @property
    def _fault_in_sample(self) -> str | None:
        if (lost := fmean(tile.unreadable_share for tile in self.sample)) > _MOST_UNREADABLE_SHARE:
            return f"Too much is unreadable: about {lost:.0%} of the tissue is damaged in the file."
        # A counterstain is faint too, so the colours are judged first, wherever there are any.
        he_shares = [tile.he_share for tile in self._readable if tile.stain]
        if he_shares and _upper_quartile(he_shares) < _LEAST_HE_SHARE:
            return _OTHER_COLOURS
        if self._stain < _LEAST_STAIN:
            return "Poorly stained: the tissue is too faint to read."
        if self._blurred_share > _MOST_BLURRED_SHARE:
            return f"Out of focus: about {self._blurred_share:.0%} of the tissue is blurred."
        return None

    @property
    def _readable(self) -> list[TileQuality]:
        return [tile for tile in self.sample if tile.unreadable_share <= _MOST_UNREADABLE_SHARE]

    @property
    def _stain(self) -> float:
        return _upper_quartile(tile.stain for tile in self._readable)

    @property
    def _blurred_share(self) -> float:
        return fmean(tile.is_blurred for tile in self._readable)

    @property
    def _damage(self) -> str:
        return f"{self.unreadable_mm2:.3f} mm² is damaged in the file"


def is_too_coarse(mpp: float, wanted_mpp: float) -> bool:
    return mpp > _MOST_ENLARGEMENT * wanted_mpp


def _upper_quartile(values: Iterable[float]) -> float:
    """The median of the upper half. On any slide some tiles are fat, mucin or nothing but nuclei."""
    ordered = sorted(values)
    return median(ordered[len(ordered) // 2 :])
