"""The files that `embed` writes: TRIDENT's layout, and one attribute of our own."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from slidescribe.features.record import Record
from slidescribe.files import writing_file

RECORD = "slidescribe"
TISSUE_SHARE = "tissue_share"
MPP_AT_1X = 10.0
"""Magnification is nominal: 0.5 micrometres a pixel is called 20x."""


def write_features(
    path: Path,
    record: Record,
    features: NDArray[np.float32],
    coords: NDArray[np.int64],
    quality: Mapping[str, NDArray[Any]],
) -> None:
    """`coords` are level-0 pixels, x first. `quality` has one value a tile under each name."""
    provenance = record.provenance
    assert provenance.mpp is not None
    name = path.stem.encode(errors="replace").decode()
    with writing_file(path) as partial, h5py.File(partial, "w") as file:
        file.attrs[RECORD] = record.to_json()
        file.create_dataset("features", data=features).attrs.update(name=name, encoder=provenance.encoder)
        file.create_dataset("coords", data=coords).attrs.update(
            name=name,
            patch_size=provenance.tile_px,
            patch_size_level0=record.side_px,
            level0_magnification=MPP_AT_1X / record.slide_mpp,
            target_magnification=MPP_AT_1X / provenance.mpp,
            overlap=0,
            level0_width=record.slide_size_px[0],
            level0_height=record.slide_size_px[1],
        )
        for measure, values in quality.items():
            file[measure] = values
