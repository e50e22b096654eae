"""Bare arrays in .pt, .npz and .npy files, with slide2vec's sidecars where they exist. No pickle is run."""

import json
import pickle
import threading
import zipfile
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import CaseError, raise_if_out_of_memory
from slidescribe.features.bag import Provenance
from slidescribe.features.file import Arrays, FeatureFile, tiles_and_width

ARRAY_SUFFIXES = (".pt", ".npz", ".npy")
SIDECAR = ".meta.json"

# PyTorch keeps what a load may rebuild in one global set, which another thread's load would clear.
_LOADING = threading.Lock()


def is_lone_sidecar(file: Path) -> bool:
    """Whether this is slide2vec's note of a slide with no array. A slide without tiles leaves nothing else."""
    name = file.name.removesuffix(SIDECAR)
    if name == file.name or any(file.with_name(name + suffix).exists() for suffix in ARRAY_SUFFIXES):
        return False
    with suppress(OSError, ValueError, TypeError):
        return "num_tiles" in json.loads(file.read_bytes())
    return False


def open_array(path: Path, case_id: str) -> FeatureFile:
    features = _stored(path)["features"]
    tiles, width = tiles_and_width(path, features.shape, features.dtype)
    sidecar = path.with_suffix(SIDECAR)
    meta = json.loads(sidecar.read_bytes()) if sidecar.is_file() else {}
    provenance = Provenance(
        encoder=meta.get("encoder_name"),
        mpp=meta.get("requested_spacing_um"),
        tile_px=meta.get("requested_tile_size_px"),
    )
    return FeatureFile(case_id, path, tiles, width, _ArrayLoader(path, meta.get("tile_size_lv0")), provenance)


@dataclass(frozen=True)
class _ArrayLoader:
    path: Path
    side_px: float | None

    def arrays(self) -> Arrays:
        stored = _stored(self.path)
        arrays = Arrays(np.array(stored["features"]), stored.get("coords"), self.side_px)
        tiling = _slide2vec_tiling(self.path)
        if tiling is None:
            return arrays
        with np.load(tiling) as tiles:
            rows = stored.get("tile_index", slice(None))
            shares = tiles["tissue_fractions"][rows] if "tissue_fractions" in tiles else None
            return replace(arrays, coords=np.column_stack([tiles["x"], tiles["y"]])[rows], tissue_share=shares)

    def rows(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        features = _stored(self.path)["features"]
        return features.reshape(-1, features.shape[-1])[rows]


def _slide2vec_tiling(path: Path) -> Path | None:
    """slide2vec's coordinates file, found by the folder layout: the sidecar's path breaks when a job is moved."""
    path = path.absolute()
    # Sampling by class adds a level.
    for embeddings in path.parents[:2]:
        tiling = embeddings.parent / "tiles" / path.relative_to(embeddings).with_suffix(".coordinates.npz")
        if embeddings.name == "tile_embeddings" and tiling.is_file():
            return tiling
    return None


def _stored(path: Path) -> dict[str, NDArray[Any]]:
    match path.suffix.lower():
        case ".npy":
            return {"features": np.load(path, mmap_mode="r")}
        case ".json":
            if tiles := json.loads(path.read_bytes())["num_tiles"]:
                raise CaseError(f"{path.name} tells of {tiles} tiles, but their features are missing. Copy them too.")
            return {"features": np.empty((0, 0), np.float32)}
        case ".npz":
            with np.load(path) as archive:
                stored = {name: archive[name] for name in ("features", "coords", "tile_index") if name in archive}
        case _:
            stored = _stored_by_torch(path)
    if "features" not in stored:
        raise CaseError(f"{path.name} holds no array named features. Give a tool's feature files.")
    return stored


def _stored_by_torch(path: Path) -> dict[str, NDArray[Any]]:
    import torch

    # TRIDENT saves a NumPy array. These rebuild one of plain numbers, and no array of objects.
    rebuild = np.empty(0).__reduce__()[0]
    allowed: list[Any] = [np.ndarray, np.dtype, *(type(np.dtype(kind)) for kind in ("f2", "f4", "f8", "i4", "i8"))]
    allowed += [(rebuild, f"numpy.{core}.multiarray._reconstruct") for core in ("core", "_core")]
    try:
        with _LOADING, torch.serialization.safe_globals(allowed):
            loaded = torch.load(path, map_location="cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
    except pickle.UnpicklingError as error:
        raise_if_out_of_memory(error)
        raise CaseError(
            f"{path.name} is damaged, or holds Python objects that could run code when loaded. "
            "Save the features as a plain tensor, or as HDF5."
        ) from None
    stored = {}
    for name, value in (loaded if isinstance(loaded, dict) else {"features": loaded}).items():
        if isinstance(value, torch.Tensor):
            stored[name] = (value.float() if value.dtype == torch.bfloat16 else value).detach().numpy()
        elif isinstance(value, np.ndarray):
            stored[name] = value
    return stored
