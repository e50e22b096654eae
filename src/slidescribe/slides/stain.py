"""Stain colours in optical density: how much of each colour is absorbed, with bare glass at zero.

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
# The darkest channel, and the spread of the channels.
_USUAL_GLASS, _DIM_GLASS, _DARK_GLASS = (170, 30), (100, 60), (20, 60)
_LEAST_USUAL_SHARE, _LEAST_DIM_SHARE = 0.002, 0.05
_BRIGHTER, _MOST_BRIGHTER_SHARE = 1.2, 0.05
_PINKEST_GLASS = 20
_MOST_GLASS_GRAIN = 2
_SAME_COLOUR = 6
_LEAST_SMOOTH_SHARE = 0.5
_FILL_WHITE, _FILL_BLACK = 253, 8
_DARK, _LIT = 60, 80
_MOST_LIT_IN_DARK_FIELD = 0.1
# Keeps the noise in nearly black pixels from reading as a strong colour.
_FLARE = 8


@dataclass(frozen=True)
class OpticalDensity:
    red: Plane
    green: Plane
    blue: Plane

    @cached_property
    def magenta(self) -> Plane:
        """How much more green is absorbed than red and blue: the sign of either stain."""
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


def optical_density(pixels: Pixels, glass: Colour) -> OpticalDensity:
    levels = np.arange(WHITE + 1) + _FLARE
    tables = (np.log((bare + _FLARE) / levels).clip(min=0).astype(np.float32) for bare in glass)
    return OpticalDensity(
        *(np.asarray(cv2.LUT(*pair), np.float32) for pair in zip(cv2.split(pixels), tables, strict=True))
    )


def subsampled_pixels(pixels: Pixels) -> Pixels:
    """An even sample of a picture, enough to judge its colours by."""
    step = max(1, int(np.sqrt(pixels.shape[0] * pixels.shape[1] / _SAMPLE_PIXELS)))
    return pixels[::step, ::step]


def glass_colour(overview: Pixels) -> Colour:
    """The usual colour of what is bright, smooth and not pink. White where there is no such thing."""
    corners = overview[:-2, :-2], overview[2:, :-2], overview[:-2, 2:], overview[2:, 2:]
    here, *nearby = (subsampled_pixels(corner).reshape(-1, 3).astype(np.int16) for corner in corners)
    smooth = np.max([abs(here - other)[:, 1] for other in nearby], axis=0) <= _MOST_GLASS_GRAIN
    darkest, brightest = here.min(axis=1), here.max(axis=1)
    # Scanners fill what they skip with pure white or black, which says nothing of the glass around the tissue.
    scanned = (darkest < _FILL_WHITE) & (brightest > _FILL_BLACK)
    possible = scanned & smooth & ((here[:, 0] + here[:, 2]) / 2 - here[:, 1] <= _PINKEST_GLASS)
    for kind in (_USUAL_GLASS, _DIM_GLASS, _DARK_GLASS):
        dimmest, most_tint = kind
        bare = here[possible & (darkest >= dimmest) & (brightest - darkest <= most_tint)]
        is_usual = kind == _USUAL_GLASS
        if len(bare) > (_LEAST_USUAL_SHARE * len(here) if is_usual else _LEAST_DIM_SHARE * scanned.sum()):
            red, green, blue = colour = np.median(bare, axis=0).astype(int).tolist()
            # Pale tissue is smooth here and there, but glass is smooth wherever it has its colour.
            alike = abs(here - colour).max(axis=1) <= _SAME_COLOUR
            is_smooth = smooth[alike].sum() > _LEAST_SMOOTH_SHARE * alike.sum()
            # A grey mark looks like dim glass, but tissue outshines it.
            is_outshone = np.mean(brightest[scanned] > _BRIGHTER * max(colour)) > _MOST_BRIGHTER_SHARE
            if is_smooth and (is_usual or not is_outshone):
                return red, green, blue
    return WHITE, WHITE, WHITE


def is_dark_field(overview: Pixels) -> bool:
    """True of fluorescence and of label images. A black margin leaves the rest of a slide lit in every colour."""
    sample = subsampled_pixels(overview)
    not_dark = sample[sample.max(axis=2) > _DARK]
    lit = np.count_nonzero(not_dark.min(axis=1) > _LIT)
    return bool(not_dark.size < sample.size / 2 and lit <= _MOST_LIT_IN_DARK_FIELD * len(not_dark))
