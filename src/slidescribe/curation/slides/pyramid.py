"""Writing the de-identified TIFF. It is built from pixels, a scale and a colour profile, so it can hold no more."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import tifffile

from slidescribe.curation.slides.jpeg_streams import JpegCoding
from slidescribe.curation.slides.retiling import STEP, Retiler, next_level
from slidescribe.progress import track
from slidescribe.slides.level import Pixels, shrunk
from slidescribe.slides.scale import pixels_a_cm
from slidescribe.slides.threads import map_ahead

_LARGEST_TOP_PX = 1024
_UPPER = JpegCoding()


@dataclass
class TileCounts:
    tiles: int = 0
    copied: int = 0
    unreadable_px: int = 0
    """At the source's level 0."""


class _UpperLevel:
    """Takes rows of pixels from the top down, and keeps them as tiles until the level below has been written."""

    def __init__(self, size_below_px: tuple[int, int]) -> None:
        self.size_px = shrunk(size_below_px, STEP)
        self.tiles: list[bytes] = []
        self.above = _UpperLevel(self.size_px) if max(self.size_px) > _LARGEST_TOP_PX else None
        self._waiting: list[Pixels] = []
        self._rows_to_come = self.size_px[1]

    def add(self, rows: Pixels) -> None:
        width, height = _UPPER.tile_px
        self._waiting.append(rows)
        self._rows_to_come -= len(rows)
        while (waiting := sum(map(len, self._waiting))) >= height or (waiting and not self._rows_to_come):
            band, rest = np.split(np.concatenate(self._waiting), [height])
            self._waiting = [rest]
            self.tiles += (_UPPER.encode(band[:, x : x + width]) for x in range(0, band.shape[1], width))
            if self.above:
                self.above.add(next_level(band))


def write_pyramid(
    path: Path, retiler: Retiler, mpp: tuple[float, float], profile: bytes | None, threads: int | None = None
) -> TileCounts:
    """Write the tiles as a pyramidal TIFF. `mpp` is the scale of the image written, across and down."""
    size_px, counts = (retiler.box.width, retiler.box.height), TileCounts()
    upper: _UpperLevel | None = _UpperLevel(size_px)

    def write(tiles: Iterator[bytes], size_px: tuple[int, int], coding: JpegCoding, downsample: int) -> None:
        tiff.write(
            tiles,
            shape=(*size_px[::-1], 3),
            dtype=np.uint8,
            tile=coding.tile_px[::-1],
            compression="jpeg",
            photometric="rgb" if coding.is_rgb else "ycbcr",
            compressionargs={"outcolorspace": "rgb" if coding.is_rgb else "ycbcr"},
            subsampling=coding.subsampling,
            resolution=(pixels_a_cm(mpp[0] * downsample), pixels_a_cm(mpp[1] * downsample)),
            resolutionunit="CENTIMETER",
            subfiletype=int(downsample > 1),
            iccprofile=profile if downsample == 1 else None,
            software=False,
            metadata=None,
        )

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        assert upper
        write(_full_tiles(retiler, upper, counts, threads), size_px, retiler.coding, downsample := 1)
        while upper:
            write(iter(upper.tiles), upper.size_px, _UPPER, downsample := downsample * STEP)
            upper = upper.above
    return counts


def _full_tiles(retiler: Retiler, upper: _UpperLevel, counts: TileCounts, threads: int | None) -> Iterator[bytes]:
    rows = retiler.rows()
    results = map_ahead(retiler.tiles, (box for row in rows for box in row), threads)
    for row in track(rows, "Writing the slide", len(rows)):
        runs = list(islice(results, len(row)))
        upper.add(np.concatenate([run.reduced for run in runs], axis=1))
        for run in runs:
            counts.tiles += len(run.tiles)
            counts.copied += run.copied
            counts.unreadable_px += run.unreadable_px
        yield from (tile for run in runs for tile in run.tiles)
