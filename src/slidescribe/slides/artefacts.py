"""Finding pen ink, coverslip edges and black margins: broad strokes of a colour that tissue does not have.

Narrower spots of such colours, like red cells and pigment, belong to the tissue. All figures are optical densities,
or ratios of them.
"""

import cv2

from slidescribe.slides.morphology import Mask, disc, morph
from slidescribe.slides.stain import OpticalDensity

FAINTEST_ARTEFACT = 0.12
_NARROWEST_STROKE_UM = 40
_FRINGE_UM = 16
_THIN_EDGE_UM = 100


def find_artefacts(density: OpticalDensity, mpp: float) -> Mask:
    def strokes(colour: Mask) -> Mask:
        return morph(colour, cv2.MORPH_OPEN, _NARROWEST_STROKE_UM / mpp)

    artefacts = strokes((density.strongest > FAINTEST_ARTEFACT) & ~density.has_stain_hue)
    # Where these inks run thin they have the colours of tissue, so that counts as ink only next to a sure stroke.
    for ink, thin_ink in ((_red_ink, _thin_red_ink), (_black_ink, _thin_black_ink), (_indigo_ink, _thin_indigo_ink)):
        if (sure := strokes(ink(density))).any():
            artefacts |= morph(sure, cv2.MORPH_DILATE, 2 * _THIN_EDGE_UM / mpp) & thin_ink(density)
    return morph(artefacts, cv2.MORPH_DILATE, 2 * _FRINGE_UM / mpp)


def is_reddish(density: OpticalDensity) -> Mask:
    """The colour of red ink, of blood, and of some laboratories' eosin where there is no nucleus."""
    return (density.red < 0.2 * density.green) & (density.blue > 0.62 * density.green)


def _red_ink(density: OpticalDensity) -> Mask:
    red, green, blue = density.red, density.green, density.blue
    redness = blue - red
    return ((redness > 0.3) & (red < 0.16 * green) | (redness > 1.0)) & (blue > 0.68 * green)


def _thin_red_ink(density: OpticalDensity) -> Mask:
    return _red_ink(density) | is_reddish(density)


def _black_ink(density: OpticalDensity) -> Mask:
    """Over tissue, black ink keeps the tissue's hue, but even packed nuclei let more red or blue through."""
    return (density.red > 1.2) & (density.blue > 1.2) & (density.blue > 0.65 * density.green) & density.has_stain_hue


def _thin_black_ink(density: OpticalDensity) -> Mask:
    return (density.red > 0.85) & (density.blue > 0.85)


def _indigo_ink(density: OpticalDensity) -> Mask:
    """Indigo ink has the colour of the bluest haematoxylin, and none of the texture of nuclei."""
    red, green, blue = density.red, density.green, density.blue
    indigo = (red > 0.9 * green) & (blue < 0.4 * green) & (green > 0.7) & density.has_stain_hue
    return indigo & (cv2.morphologyEx(green, cv2.MORPH_GRADIENT, disc(3)) < 0.04 * green) if indigo.any() else indigo


def _thin_indigo_ink(density: OpticalDensity) -> Mask:
    return density.red > 0.85 * density.green
