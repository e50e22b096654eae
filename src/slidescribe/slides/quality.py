"""Whether tiles are sharp and stained with H&E, and whether a slide is fit to report on."""

from typing import NamedTuple

import cv2
import numpy as np

from slidescribe.slides.level import Pixels
from slidescribe.slides.stain import Colour, optical_density, thinned

_DARK = 60
_LIT = 80
_MOST_LIT_IN_DARK_FIELD = 0.1

_FINE_UM, _COARSE_UM = 0.5, 2.0
_STAINED = 0.05
_LEAST_GREEN_LEAD = 1.05


class TileQuality(NamedTuple):
    focus: float
    """Fine detail as a share of coarse detail, whatever the contrast."""
    stain: float
    """The optical density, in green, of the darkest tenth of the tissue."""
    he_share: float
    """The share of what is stained that has the colours of H&E."""


def measure_tile(pixels: Pixels, glass: Colour, mpp: float) -> TileQuality:
    red, green, blue = optical_density(np.ascontiguousarray(pixels[::2, ::2]), glass)
    stained = np.maximum(np.maximum(red, green), blue) > _STAINED
    if not stained.any():
        return TileQuality(0, 0, 0)
    he_share = np.mean((green > _LEAST_GREEN_LEAD * np.maximum(red, blue))[stained])
    return TileQuality(_focus(pixels, mpp), float(np.quantile(green[stained], 0.9)), float(he_share))


def _focus(pixels: Pixels, mpp: float) -> float:
    # Smoothing a little first keeps sensor noise and the edges of JPEG blocks from passing for detail.
    green = pixels[..., 1].astype(np.float32)
    fine, coarse = (
        cv2.norm(cv2.Laplacian(cv2.GaussianBlur(green, (0, 0), um / mpp), cv2.CV_32F), cv2.NORM_L2) * um**2
        for um in (_FINE_UM, _COARSE_UM)
    )
    return fine / coarse if coarse else 0.0


def is_dark_field(overview: Pixels) -> bool:
    """True of fluorescence and of label images. A black margin leaves the rest of a slide lit in every colour."""
    sample = thinned(overview)
    not_dark = sample[sample.max(axis=2) > _DARK]
    lit = np.count_nonzero(not_dark.min(axis=1) > _LIT)
    return bool(not_dark.size < sample.size / 2 and lit <= _MOST_LIT_IN_DARK_FIELD * len(not_dark))
