"""Tiles to calibrate an encoder on, so that no patient's tissue shapes a cached graph."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_HAEMATOXYLIN, _EOSIN = (0.65, 0.70, 0.29), (0.12, 0.90, 0.30)


def drawn_tiles(count: int, side_px: int) -> NDArray[np.uint8]:
    """Clouds of noise with the colours and grain of H&E. They are the same every time."""
    random = np.random.default_rng(0)
    frequencies = np.hypot(*np.meshgrid(*[np.fft.fftfreq(side_px)] * 2))

    def cloud(grain_px: float) -> NDArray[np.float64]:
        spectrum = np.fft.fft2(random.normal(size=frequencies.shape)) / (1 + (frequencies * grain_px) ** 2) ** 1.5
        values = np.fft.ifft2(spectrum).real
        return np.asarray((values - values.mean()) / values.std())

    between, tiles = random.uniform, np.empty((count, side_px, side_px, 3), np.uint8)
    for tile in tiles:
        tissue = np.clip(2 * (cloud(between(20, 120)) + between(0, 2.5)), 0, 1)
        nuclei = np.clip(3 * (cloud(between(8, 25)) + 0.6 * cloud(80) - between(0.3, 1.6)), 0, 1)
        haematoxylin = tissue * (between(0.05, 0.4) + nuclei * between(0.6, 1.6)) * np.exp(0.25 * cloud(4))
        eosin = tissue * between(0.3, 1) * np.exp(0.35 * cloud(between(4, 15)))
        density = np.multiply.outer(haematoxylin, _HAEMATOXYLIN) + np.multiply.outer(eosin, _EOSIN)
        light = between(230, 255) * np.exp(-density) + random.normal(0, 2, density.shape)
        tile[:] = light.clip(0, 255)
    return tiles


def faded(tiles: NDArray[np.uint8], strengths: Sequence[float]) -> NDArray[np.uint8]:
    """With these shares of their stain left, each tile taking the next in turn."""
    glass = np.quantile(tiles, 0.99, axis=(1, 2), keepdims=True)
    left = np.resize(strengths, len(tiles))[:, None, None, None]
    return np.asarray((glass - left * (glass - tiles)).round(), np.uint8)
