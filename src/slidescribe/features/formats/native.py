"""The files that `embed` writes: TRIDENT's layout, and two attributes of our own."""

import io
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from slidescribe.features.metadata import TILING_VERSION, EmbeddingMetadata
from slidescribe.files import writing_file
from slidescribe.slides.scale import MPP_AT_1X

RECORD = "slidescribe"
TILING = "slidescribe_tiling"
"""Beside the record and not in it, where an earlier release would take it for damage."""
TISSUE_SHARE = "tissue_share"


def write_features(
    path: Path,
    record: EmbeddingMetadata,
    features: NDArray[np.float32],
    coords: NDArray[np.int64],
    tissue_share: NDArray[np.float32],
) -> None:
    """`coords` are level-0 pixels, x first."""
    provenance = record.provenance
    assert provenance.mpp is not None
    name = path.stem.encode(errors="replace").decode()
    # Made in memory, because HDF5 meets a full disk with errors of its own, or with a crash when the file closes.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs[RECORD] = record.to_json()
        file.attrs[TILING] = TILING_VERSION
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
        file[TISSUE_SHARE] = tissue_share
    with writing_file(path) as partial:
        partial.write_bytes(image.getbuffer())
