"""Drawn tissue that resembles H&E at 0.5 µm/px. Each style is a row of data, and all sizes are in pixels."""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from slidescribe.slides.level import Pixels
from slidescribe.slides.stain import Colour

Points = NDArray[np.floating[Any]]

GLASS = (243, 241, 245)
_PINK, _LILAC, _PURPLE = (228, 160, 198), (206, 160, 208), (160, 104, 176)
_FIBRES = ((208, 122, 172), (240, 204, 222))
_NUCLEI = ((66, 36, 122), (104, 64, 152))
_MUCIN = (232, 220, 238)
_FIBRES_A_PIXEL = 1 / 350
_OUTLINE = np.linspace(0, 2 * np.pi, 48, endpoint=False)


@dataclass(frozen=True)
class Glands:
    radius: int
    spacing: int
    cytoplasm: Colour
    lumen: float
    """As a share of the radius, as is the place of each ring of nuclei."""
    rings: tuple[float, ...]
    nucleus: tuple[int, int]
    """Width and length."""
    waviness: float = 0.05
    vacuoles: int = 0
    vacuole_colour: Colour = _MUCIN


@dataclass(frozen=True)
class TissueStyle:
    stroma: Colour = _PINK
    cell_spacing: int = 42
    """Between the nuclei that lie outside glands."""
    nucleus: tuple[int, int] = (4, 9)
    glands: Glands | None = None


STYLES = {
    "crypts": TissueStyle(_PINK, 17, (7, 1), Glands(58, 140, _LILAC, 0.15, (0.9,), (6, 4), vacuoles=11)),
    "adenoma": TissueStyle(_PINK, 30, (6, 2), Glands(68, 140, _PURPLE, 0.25, (0.75,), (5, 26))),
    "ragged glands": TissueStyle(
        _PINK, 24, (4, 12), Glands(56, 130, _PURPLE, 0.45, (0.6, 0.88), (11, 4), waviness=0.25)
    ),
    "alveoli": TissueStyle(_PINK, 22, (6, 2), Glands(64, 122, _PINK, 0.9, (0.98,), (4, 1), waviness=0.14)),
    "small cells": TissueStyle(_LILAC, 11, (8, 2)),
    "prostate": TissueStyle(glands=Glands(74, 215, (226, 196, 224), 0.62, (0.82, 0.97), (5, 1), waviness=0.16)),
    "gleason 3": TissueStyle(glands=Glands(25, 58, _LILAC, 0.42, (0.82,), (7, 1))),
    "gleason 4": TissueStyle(glands=Glands(62, 112, _PURPLE, 0, (0.2, 0.85), (7, 1), vacuoles=7, vacuole_colour=GLASS)),
    "gleason 5": TissueStyle(_LILAC, 19, (13, 3)),
}


def draw_tissue(style_name: str, width: int, height: int, rng: Generator) -> Pixels:
    """A rectangle filled with one of STYLES."""
    style = STYLES[style_name]
    canvas = np.tile(np.array(style.stroma, np.uint8), (height, width, 1))
    grain = rng.uniform(0, np.pi)
    for colour in _FIBRES:
        places = rng.uniform(0, (width, height), (int(width * height * _FIBRES_A_PIXEL), 2))
        _dashes(canvas, places, rng.normal(grain, 0.3, len(places)), (2, 30), colour)
    cells = _scattered(width, height, style.cell_spacing, rng, jitter=0.45)
    _nuclei(canvas, cells, rng.normal(grain, 0.5, len(cells)), style.nucleus)
    if style.glands:
        for centre in _scattered(width, height, style.glands.spacing, rng, jitter=0.08):
            _gland(canvas, centre, style.glands, rng)
    return canvas


def _scattered(width: int, height: int, spacing: int, rng: Generator, jitter: float) -> Points:
    """A honeycomb of points, each nudged by a share of the spacing."""
    x, y = np.meshgrid(np.arange(-1, width / spacing + 1), np.arange(-1, height / spacing + 1, np.sin(np.pi / 3)))
    x[::2] += 0.5
    points = np.column_stack([x.ravel(), y.ravel()]) + rng.uniform(-0.5, 0.5, 2)
    return np.asarray(spacing * (points + rng.uniform(-jitter, jitter, points.shape)))


def _gland(canvas: Pixels, centre: Points, style: Glands, rng: Generator) -> None:
    size, lobes, turn = style.radius * rng.uniform(0.85, 1.08), rng.integers(3, 6), rng.uniform(0, 2 * np.pi)

    def ring(share: float, angles: Points) -> Points:
        waves = style.waviness * np.sin(lobes * angles + turn) + 0.08 * np.sin(2 * (angles + turn))
        return np.asarray(centre + _directions(angles) * (share * size * (1 + waves))[:, None])

    def around(count: int) -> Points:
        return (np.arange(count) + rng.normal(0, 0.15, count)) * 2 * np.pi / count + turn

    cv2.fillPoly(canvas, [ring(1, _OUTLINE).astype(np.int32)], style.cytoplasm)
    if style.lumen:
        cv2.fillPoly(canvas, [ring(style.lumen, _OUTLINE).astype(np.int32)], GLASS)
    if style.vacuoles:
        angles = around(style.vacuoles)
        _dashes(canvas, ring(0.52, angles), angles, (int(2.2 * size / style.vacuoles), 9), style.vacuole_colour)
    for share in style.rings:
        angles = around(int(2 * np.pi * share * size / (style.nucleus[0] + 5)))
        _nuclei(canvas, ring(share, angles), angles, style.nucleus)


def _nuclei(canvas: Pixels, centres: Points, angles: Points, size: tuple[int, int]) -> None:
    for first, colour in enumerate(_NUCLEI):
        _dashes(canvas, centres[first :: len(_NUCLEI)], angles[first :: len(_NUCLEI)], size, colour)


def _dashes(canvas: Pixels, centres: Points, angles: Points, size: tuple[int, int], colour: Colour) -> None:
    """Short lines with round ends, which OpenCV draws by the thousand in one call."""
    width, length = size
    reach = _directions(angles) * length / 2
    ends = np.stack([centres - reach, centres + reach], axis=1).astype(np.int32)
    cv2.polylines(canvas, list(ends), False, colour, width)


def _directions(angles: Points) -> Points:
    return np.column_stack([np.cos(angles), np.sin(angles)])
