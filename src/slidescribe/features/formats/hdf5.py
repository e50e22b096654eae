"""HDF5 files of TRIDENT, CLAM, STAMP and AtlasPatch, and any other with a dataset of features."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from h5py import h5a, h5f, h5o, h5s
from numpy.typing import NDArray

from slidescribe.errors import CaseError
from slidescribe.features.bag import Provenance
from slidescribe.features.file import Arrays, FeatureFile, tiles_and_width
from slidescribe.features.formats import native
from slidescribe.features.metadata import EmbeddingMetadata
from slidescribe.slides.scale import MPP_AT_1X

_FEATURE_NAMES = (b"features", b"feats", b"patch_embeddings")
_ATLAS_PATCH_COLUMNS = 5
"""Its coordinates are x, y, the width and height that were read, and the level that they were read at."""
_ATLAS_PATCH_UNFINISHED = b"__tmp_"

# h5py's File and Dataset objects cost three times as much as the reading of a small file, so identifiers are used.
Identifier = Any
Attributes = dict[str, Any]


@dataclass(frozen=True)
class _Hdf5Loader:
    path: Path
    name: bytes
    tile_side: float | None
    in_level0_px: bool = True

    def arrays(self) -> Arrays:
        with _opened(self.path) as file:
            features, coords = _array(file, self.name), _optional_array(file, b"coords")
            tissue_share = _optional_array(file, native.TISSUE_SHARE.encode())
        side = self.tile_side
        if coords is not None and coords.shape[1:] == (_ATLAS_PATCH_COLUMNS,):
            _, _, read_width, _, level = coords.T
            coords, side = coords[:, :2], side or (None if level.any() else read_width)
        return Arrays(features, coords, side, self.in_level0_px, tissue_share)

    def rows(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        with _opened(self.path) as file:
            dataset = h5o.open(file, self.name)
            *outer, width = dataset.shape
            if not outer or math.prod(outer[:-1]) != 1:
                return _array(file, self.name).reshape(-1, width)[rows]
            chosen = dataset.get_space()
            chosen.select_none()
            for run in np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1):
                start = (0,) * (len(outer) - 1) + (run[0], 0)
                chosen.select_hyperslab(start, (*outer[:-1], len(run), width), op=h5s.SELECT_OR)
            features = np.empty((len(rows), width), dataset.dtype)
            dataset.read(h5s.create_simple(features.shape), chosen, features)
            return features


def open_hdf5(path: Path, case_id: str, encoder: str | None) -> FeatureFile:
    """`encoder` chooses among the features of an AtlasPatch file."""
    with _opened(path) as file:
        name = _features_name(file, path, encoder)
        dataset = h5o.open(file, name)
        tiles, width = tiles_and_width(path, dataset.shape, dataset.dtype)
        on_file = _attributes(file)
        if native.RECORD in on_file:
            record = EmbeddingMetadata.from_json(on_file[native.RECORD], path)
            loader = _Hdf5Loader(path, name, record.side_px)
            tiling = int(on_file.get(native.TILING, 1))
            return FeatureFile(record.id, path, tiles, width, loader, record.provenance, record, tiling_version=tiling)
        if b"/" in name:
            provenance, side = _trident_geometry(name.decode().partition("/")[2], on_file)
            return FeatureFile(case_id, path, tiles, width, _Hdf5Loader(path, name, side), provenance)
        if name != b"features":
            provenance, side = _stamp_geometry(on_file)
            return FeatureFile(case_id, path, tiles, width, _Hdf5Loader(path, name, side, False), provenance)
        on_coords = _attributes(h5o.open(file, b"coords")) if file.links.exists(b"coords") else {}
        made_by = _attributes(dataset).get("encoder", on_file.get("encoder_name"))
        provenance, side = _trident_geometry(made_by, on_coords or _clam_patching(path, tiles))
        return FeatureFile(case_id, path, tiles, width, _Hdf5Loader(path, name, side), provenance)


@contextmanager
def _opened(path: Path) -> Iterator[Identifier]:
    file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY)
    try:
        yield file
    finally:
        file.close()


def _attributes(node: Identifier) -> Attributes:
    if not h5a.get_num_attrs(node):
        return {}
    stored = h5py.AttributeManager(h5py.HLObject(node))
    decoded = {name: value.decode() if isinstance(value, bytes) else value for name, value in stored.items()}
    # TRIDENT writes None as text.
    return {name: value for name, value in decoded.items() if not (isinstance(value, str) and value == "None")}


def _array(file: Identifier, name: bytes) -> NDArray[Any]:
    dataset = h5o.open(file, name)
    array = np.empty(dataset.shape, dataset.dtype)
    if array.size:
        dataset.read(h5s.ALL, h5s.ALL, array)
    return array


def _optional_array(file: Identifier, name: bytes) -> NDArray[Any] | None:
    return _array(file, name) if file.links.exists(name) else None


def _features_name(file: Identifier, path: Path, encoder: str | None) -> bytes:
    name = next((name for name in _FEATURE_NAMES if file.links.exists(name)), None)
    if name is None:
        held = "tile coordinates but no features" if file.links.exists(b"coords") else "no dataset features or feats"
        raise CaseError(f"{path.name} holds {held}. Give the folder that the tool's feature extraction wrote.")
    return _atlas_patch_name(file, path, encoder) if isinstance(h5o.open(file, name), h5py.h5g.GroupID) else name


def _atlas_patch_name(file: Identifier, path: Path, encoder: str | None) -> bytes:
    """The name of the encoder's dataset. With no encoder named, the file must hold only one set of tile features."""

    def datasets(group: bytes) -> dict[str, bytes]:
        keys = h5o.open(file, group) if file.links.exists(group) else ()
        return {key.decode(): group + b"/" + key for key in keys if not key.startswith(_ATLAS_PATCH_UNFINISHED)}

    of_tiles = datasets(b"features")
    held = datasets(b"slide_features") | of_tiles
    if encoder in held:
        return held[encoder]
    if encoder is None and len(of_tiles) == 1:
        return of_tiles.popitem()[1]
    if not held:
        raise CaseError(f"AtlasPatch did not finish {path.name}. Extract its features again.")
    raise CaseError(
        f"{path.name} holds features of these encoders: {', '.join(sorted(held))}. "
        "Choose one by adding ::ENCODER to the path that you give."
    )


def _trident_geometry(encoder: str | None, on_coords: Attributes) -> tuple[Provenance, float | None]:
    """The provenance, and the tile's side in level-0 pixels. CLAM and AtlasPatch use TRIDENT's attributes too."""
    tile_px, magnification = on_coords.get("patch_size"), on_coords.get("target_magnification")
    side = on_coords.get("patch_size_level0")
    if side is None and tile_px and "downsample" in on_coords:
        side = tile_px * np.ravel(on_coords["downsample"])[0] * on_coords.get("custom_downsample", 1)
    provenance = Provenance(
        encoder=encoder,
        mpp=MPP_AT_1X / float(magnification) if magnification else None,
        tile_px=int(tile_px) if tile_px else None,
    )
    return provenance, float(side) if side else None


def _clam_patching(path: Path, tiles: int) -> Attributes:
    """The attributes of CLAM's patches file, which has the tile size. Raises CaseError if CLAM did not finish."""
    if path.parent.name != "h5_files":
        return {}
    job = path.parent.parent
    patches = job / "patches" / path.name
    if patches.is_file():
        with _opened(patches) as file:
            coords = h5o.open(file, b"coords")
            attributes, finished = _attributes(coords), tiles >= coords.shape[0]
    else:
        markers = job / "pt_files"
        attributes, finished = {}, (markers / f"{path.stem}.pt").exists() or not any(markers.glob("*.pt"))
    if not finished:
        raise CaseError(f"CLAM did not finish {path.name}, which may lack tiles. Extract its features again.")
    return attributes


def _stamp_geometry(on_file: Attributes) -> tuple[Provenance, float | None]:
    """The provenance, and the tile's side in the unit of the coordinates: micrometres since STAMP 2."""
    side_um, tile_px = on_file.get("tile_size_um", on_file.get("tile_size")), on_file.get("tile_size_px")
    provenance = Provenance(
        encoder=on_file.get("encoder", on_file.get("extractor")),
        mpp=float(side_um) / int(tile_px) if side_um and tile_px else None,
        tile_px=int(tile_px) if tile_px else None,
    )
    return provenance, float(side_um) if side_um else None
