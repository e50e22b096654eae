"""What colours mean on a slide, in optical density: how much of each colour is absorbed, with bare glass at zero.

Haematoxylin and eosin both absorb green most, however pale or dark the section. Green and blue ink absorb red most,
red ink absorbs blue nearly as much as green, and black ink, dust and the edge of a coverslip absorb all alike.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from slidescribe.slides.level import WHITE, Pixels

Colour = tuple[int, int, int]
Plane = NDArray[np.float32]

# The hues of H&E, as shares of the density of green.
_LEAST_MAGENTA = 0.12
_MOST_RED = 1.1
_MOST_BLUE = 0.95

_SAMPLE_PIXELS = 40_000
_DIMMEST_GLASS = 160
_MOST_GLASS_TINT = 30
_MOST_GLASS_GRAIN = 2
_LEAST_GLASS_SHARE = 0.02
_FILL_WHITE = 253
_DARK, _LIT = 60, 80
_MOST_LIT_IN_DARK_FIELD = 0.1
# Keeps the noise in nearly black pixels from reading as a strong colour.
_FLARE = 8


@dataclass(frozen=True)
class Density:
    red: Plane
    green: Plane
    blue: Plane

    @cached_property
    def magenta(self) -> Plane:
        """How much more green is absorbed than red and blue: the mark of either stain."""
        return np.asarray(self.green - (self.red + self.blue) / 2, np.float32)

    @cached_property
    def has_stain_hue(self) -> NDArray[np.bool_]:
        green = self.green
        return (
            (self.magenta > _LEAST_MAGENTA * green) & (self.red < _MOST_RED * green) & (self.blue < _MOST_BLUE * green)
        )

    @property
    def strongest(self) -> Plane:
        return np.maximum(np.maximum(self.red, self.green), self.blue)


def optical_density(pixels: Pixels, glass: Colour) -> Density:
    levels = np.arange(WHITE + 1) + _FLARE
    tables = (np.log((bare + _FLARE) / levels).clip(min=0).astype(np.float32) for bare in glass)
    return Density(*(np.asarray(cv2.LUT(*pair), np.float32) for pair in zip(cv2.split(pixels), tables, strict=True)))


def thinned(pixels: Pixels) -> Pixels:
    """An even sample of a picture, enough to judge its colours by."""
    step = max(1, int(np.sqrt(pixels.shape[0] * pixels.shape[1] / _SAMPLE_PIXELS)))
    return pixels[::step, ::step]


def glass_colour(overview: Pixels) -> Colour:
    """The usual colour of what is bright, nearly grey and smooth. White where there is no such thing."""
    corners = overview[:-2, :-2], overview[2:, :-2], overview[:-2, 2:], overview[2:, 2:]
    here, *nearby = (thinned(corner).astype(np.int16) for corner in corners)
    grain = np.max([abs(here - other)[..., 1] for other in nearby], axis=0)
    darkest = here.min(axis=2)
    bare = (darkest >= _DIMMEST_GLASS) & (here.max(axis=2) - darkest <= _MOST_GLASS_TINT) & (grain <= _MOST_GLASS_GRAIN)
    # Scanners fill what they skip with pure white, which says nothing of the glass around the tissue.
    scanned = darkest < _FILL_WHITE
    glass = here[bare & scanned]
    if len(glass) <= _LEAST_GLASS_SHARE * scanned.sum():
        return WHITE, WHITE, WHITE
    red, green, blue = np.median(glass, axis=0).astype(int).tolist()
    return red, green, blue


def is_dark_field(overview: Pixels) -> bool:
    """True of fluorescence and of label images. A black margin leaves the rest of a slide lit in every colour."""
    sample = thinned(overview)
    not_dark = sample[sample.max(axis=2) > _DARK]
    lit = np.count_nonzero(not_dark.min(axis=1) > _LIT)
    return bool(not_dark.size < sample.size / 2 and lit <= _MOST_LIT_IN_DARK_FIELD * len(not_dark))
