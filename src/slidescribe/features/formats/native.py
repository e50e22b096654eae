"""The files that `embed` writes: TRIDENT's layout, and one attribute of our own."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import h5py
import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import CaseError
from slidescribe.features.bag import Provenance
from slidescribe.files import writing_file

FORMAT_VERSION = 1
RECORD = "slidescribe"
TISSUE_SHARE = "tissue_share"
MPP_AT_1X = 10.0
"""Magnification is nominal: 0.5 micrometres a pixel is called 20x."""


@dataclass(frozen=True)
class Record:
    """All that is known of a slide but its arrays. It holds no path."""

    id: str
    provenance: Provenance
    fingerprint: str
    """Of the slide that the features were made from."""
    precision: str
    slide_size_px: tuple[int, int]
    slide_mpp: float
    mpp_source: str
    tissue_mm2: float
    side_px: float
    """A tile's side in level-0 pixels."""
    unfit: str | None = None
    warnings: tuple[str, ...] = ()

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, "status": "inadequate" if self.unfit else "ok", **asdict(self)})

    @classmethod
    def from_json(cls, text: str, path: Path) -> Self:
        stored = json.loads(text)
        if (version := stored.pop("version")) > FORMAT_VERSION:
            raise CaseError(
                f"{path.name} has feature format {version}, and this Slidescribe reads up to {FORMAT_VERSION}. "
                "Upgrade Slidescribe."
            )
        del stored["status"]
        stored["provenance"] = Provenance(**stored["provenance"])
        return cls(**{name: tuple(value) if isinstance(value, list) else value for name, value in stored.items()})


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
            patch_size_level0=round(record.side_px),
            level0_magnification=MPP_AT_1X / record.slide_mpp,
            target_magnification=MPP_AT_1X / provenance.mpp,
            overlap=0,
            level0_width=record.slide_size_px[0],
            level0_height=record.slide_size_px[1],
        )
        for measure, values in quality.items():
            file[measure] = values
