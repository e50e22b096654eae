"""Finding feature files, in a plain folder or in the job folder of another tool, and opening them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from slidescribe.cases.case import Source
from slidescribe.cases.ids import SLIDE_SUFFIXES, match_key
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.features.file import FeatureFile, reading
from slidescribe.features.formats.arrays import open_array
from slidescribe.features.formats.hdf5 import open_hdf5
from slidescribe.files import PathLike, Paths, as_paths
from slidescribe.runs.folder import DRAFTS, MANIFEST
from slidescribe.slides.discovery import walk_folder

_HDF5_SUFFIXES = (".h5", ".hdf5")
FEATURE_SUFFIXES = (*_HDF5_SUFFIXES, ".pt", ".npz", ".npy")
_COORDINATES_ONLY = ".coordinates.npz"
_ENCODER_MARK = "::"
_REMEMBERED_HEADERS = 200_000

_SUPERSEDED = (
    # A folder of the first name is passed over where one of the second stands beside it.
    ("patches", "h5_files|pt_files|features_.+"),  # CLAM and TRIDENT
    ("pt_files", "h5_files"),  # CLAM
    ("slide_features_.+", "features_.+"),  # TRIDENT
    ("(slide|patient|hierarchical)_embeddings", "tile_embeddings"),  # slide2vec
    ("slide_latents|patient_embeddings", "slide_embeddings"),  # slide2vec
    ("patient_features", "patches"),  # AtlasPatch
)


def is_feature_input(path: PathLike) -> bool:
    """In a folder that holds both, whichever lies nearer the top decides, and slides win a tie."""
    root, _ = _split_encoder(Path(path))
    if not root.is_dir():
        return root.suffix.lower() in FEATURE_SUFFIXES
    depths = [
        (len(folder.parts), suffix in FEATURE_SUFFIXES)
        for folder, _, names in _walk(root)
        for suffix in {Path(name).suffix.lower() for name in names}
        if suffix in FEATURE_SUFFIXES or suffix in SLIDE_SUFFIXES
    ]
    return bool(depths) and min(depths)[1]


def is_missing_folder(path: Path) -> bool:
    """A missing slide or feature file is none: it fails alone. A folder's name may have a dot, as in 0.5mpp."""
    root, _ = _split_encoder(path)
    return root.suffix.lower() not in {*SLIDE_SUFFIXES, *FEATURE_SUFFIXES} and not root.exists()


def find_feature_files(paths: Paths) -> list[Source]:
    """Search folders recursively. A file that is missing or damaged stays in the list, to fail alone."""
    found: dict[str, Source] = {}
    for given in as_paths(paths):
        root, encoder = _split_encoder(given)
        files = list(feature_files_under(root)) if root.is_dir() else [root]
        if not files:
            raise SlidescribeError(
                f"{root} holds no feature files ({', '.join(FEATURE_SUFFIXES)}). "
                "Give the folder that `embed`, or another tool's feature extraction, wrote."
            )
        for file in files:
            path = file.with_name(f"{file.name}{_ENCODER_MARK}{encoder}") if encoder else file
            source = Source(_id_of(path), path)
            other = found.setdefault(match_key(source.id), source)
            if other is not source and other.path.resolve() != path.resolve():
                raise SlidescribeError(
                    f"Two feature files stand for {source.id}: {other.path} and {path}. "
                    + ("Remove one." if other.path.parent == path.parent else "Give only the folder of one of them.")
                )
    return list(found.values())


def feature_files_under(top: Path) -> list[Path]:
    files: dict[Path, list[Path]] = {}
    # Subfolders first, since an empty one supersedes no other.
    for folder, subfolders, names in reversed(list(_walk(top))):
        found = [name for name in names if name.lower().endswith(FEATURE_SUFFIXES)]
        files[folder] = [folder / name for name in found if not name.lower().endswith(_COORDINATES_ONLY)]
        filled = [name for name in subfolders if files.get(folder / name)]
        for name in filled:
            betters = [better for worse, better in _SUPERSEDED if re.fullmatch(worse, name)]
            if not any(re.fullmatch(better, other) for better in betters for other in filled):
                files[folder] += files[folder / name]
    return files.get(top, [])


def open_features(source: Source) -> FeatureFile:
    """Read a file's header. Raises CaseError."""
    file = _header(source.path)
    return file if file.id == source.id else replace(file, id=source.id)


def _split_encoder(path: Path) -> tuple[Path, str | None]:
    """PATH::ENCODER chooses among the encoders inside AtlasPatch's files."""
    name, mark, encoder = path.name.rpartition(_ENCODER_MARK)
    return (path.parent / name, encoder) if mark and not path.exists() else (path, None)


def _walk(top: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    for folder, subfolders, names in walk_folder(top, {*FEATURE_SUFFIXES, *SLIDE_SUFFIXES}):
        if MANIFEST in names and DRAFTS in names:  # A run's evidence is arrays too.
            subfolders.clear()
        else:
            yield folder, subfolders, names


def _id_from_name(path: Path) -> str:
    stem = path.stem
    return f"{stem}.tiff" if stem.startswith("PIT_") and not stem.lower().endswith(tuple(SLIDE_SUFFIXES)) else stem


def _id_of(path: Path) -> str:
    """Only our own files, which are HDF5, hold an id."""
    file, _ = _split_encoder(path)
    try:
        return _header(path).id if file.suffix.lower() in _HDF5_SUFFIXES else _id_from_name(file)
    except CaseError:
        return _id_from_name(file)


def _header(path: Path) -> FeatureFile:
    file, encoder = _split_encoder(path)
    with reading(file):
        status = file.stat()
        return _header_of_version(file, encoder, (status.st_ino, status.st_size, status.st_mtime_ns))


@lru_cache(maxsize=_REMEMBERED_HEADERS)
def _header_of_version(path: Path, encoder: str | None, version: tuple[int, ...]) -> FeatureFile:
    """Finding reads each header for its id, so opening need not read it again."""
    if path.suffix.lower() in _HDF5_SUFFIXES:
        return open_hdf5(path, _id_from_name(path), encoder)
    return open_array(path, _id_from_name(path))
