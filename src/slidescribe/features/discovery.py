"""Finding the inputs: slides, and feature files in a plain folder or in another tool's job folder."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from slidescribe.cases.case import Source
from slidescribe.cases.ids import PICTURE_SUFFIXES, SLIDE_SUFFIXES, match_key, name_some, slide_suffixes
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.features.case_bags import MAIN
from slidescribe.features.file import FeatureFile, reading
from slidescribe.features.formats.arrays import ARRAY_SUFFIXES, SIDECAR, is_lone_sidecar, open_array
from slidescribe.features.formats.hdf5 import open_hdf5
from slidescribe.files import PathLike, Paths, as_paths
from slidescribe.outputs import holds_model
from slidescribe.progress import stage
from slidescribe.runs.folder import DRAFTS, MANIFEST, is_run
from slidescribe.slides.discovery import find_slides, images_and_files, is_searched, is_slide, walk_folder

log = logging.getLogger(__name__)

_HDF5_SUFFIXES = (".h5", ".hdf5")
FEATURE_SUFFIXES = (*_HDF5_SUFFIXES, *ARRAY_SUFFIXES)
# Where the tiles lie, as slide2vec and Slideflow note it.
_COORDINATES_ENDINGS = (".coordinates.npz", ".index.npz", ".index.npy")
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


@dataclass(frozen=True)
class Inputs:
    slides: Sequence[Source]
    feature_files: Sequence[Source]
    further: Mapping[str, Mapping[str, Source]]
    """The files of each further feature source, by match key."""

    @property
    def sources(self) -> list[Source]:
        return [*self.slides, *self.feature_files]


def find_inputs(paths: Paths, also: Mapping[str, PathLike] | None = None) -> Inputs:
    """Find the slides and feature files. A folder with both gives the kind nearer its top, and slides in a tie."""
    also = {name: Path(folder).expanduser() for name, folder in (also or {}).items()}
    if MAIN in also:
        raise SlidescribeError(f"--also cannot use the name {MAIN}, which is the input's. Choose another.")
    slides: list[Path] = []
    features: list[Path] = []
    unused: list[Path] = []
    with stage("Finding the inputs"):
        for path in as_paths(paths):
            files = _input_files(path)
            nearest = min(files, key=lambda file: (len(file.parts), _is_features(file)))
            (features if _is_features(nearest) else slides).append(path)
            unused += [file for file in files if _is_features(file) != _is_features(nearest)]
        further = {name: {match_key(s.id): s for s in find_feature_files(path)} for name, path in also.items()}
        found = Inputs(find_slides(slides), find_feature_files(features), further)
    taken = {match_key(source.id) for source in found.sources} if unused else set()
    if lost := [str(file) for file in unused if match_key(_stem(file)) not in taken and not _is_coordinates(file)]:
        log.warning("A folder mixes slides and features, and these are not used: %s. Give them too.", name_some(lost))
    return found


def _input_files(path: Path) -> list[Path]:
    root, _ = _split_encoder(path)
    if not is_searched(root):
        return [_existing_or_file(root)]
    found = [file for listing in _walk(root) for file in images_and_files(*listing)]
    for suffixes in (slide_suffixes(), PICTURE_SUFFIXES):
        if files := [file for file in found if _is_features(file) or is_slide(file, suffixes)]:
            return files
    kind = "a model" if holds_model(root) else "a run" if is_run(root) else "no slides or feature files"
    raise SlidescribeError(f"{path} holds {kind}. Give a folder of slides, or of features, as the input.")


def _existing_or_file(path: Path) -> Path:
    """A missing file fails alone, but a missing folder is an error. Its name may have a dot, as in 0.5mpp."""
    if path.suffix.lower() not in {*slide_suffixes(), *PICTURE_SUFFIXES, *FEATURE_SUFFIXES} and not path.exists():
        raise SlidescribeError(f"The folder {path} does not exist. Check the path.")
    return path


def _is_features(file: Path) -> bool:
    return file.suffix.lower() in FEATURE_SUFFIXES or is_lone_sidecar(file)


def _is_coordinates(file: Path) -> bool:
    return file.name.lower().endswith(_COORDINATES_ENDINGS)


def find_feature_files(paths: Paths) -> list[Source]:
    """Search folders recursively. A file that is missing or damaged stays in the list, to fail alone."""
    found: dict[str, Source] = {}
    every = as_paths(paths)
    # A shell's pattern names a tool's coordinates along with its features.
    for given in [path for path in every if not _is_coordinates(path)] or every:
        root, encoder = _split_encoder(given)
        files = _feature_files_under(root) if root.is_dir() else [_existing_or_file(root)]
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


def _feature_files_under(top: Path) -> list[Path]:
    files: dict[Path, list[Path]] = {}
    is_slide_level = top.name == "slide_embeddings"
    # slide2vec notes a slide without tiles only beside the tile features, whichever features were asked for.
    sidecars = [*filter(is_lone_sidecar, top.parent.glob(f"tile_embeddings/*{SIDECAR}"))] if is_slide_level else []
    # Subfolders first, since an empty one supersedes no other.
    for folder, subfolders, names in reversed(list(_walk(top))):
        held = [file for file in map(folder.joinpath, names) if not _is_coordinates(file)]
        files[folder] = [file for file in held if file.suffix.lower() in FEATURE_SUFFIXES]
        sidecars += filter(is_lone_sidecar, held)
        filled = [name for name in subfolders if files.get(folder / name)]
        for name in filled:
            betters = [better for worse, better in _SUPERSEDED if re.fullmatch(worse, name)]
            if not any(re.fullmatch(better, other) for better in betters for other in filled):
                files[folder] += files[folder / name]
    arrays = files.get(top, [])
    stems = set(map(_stem, arrays))
    return arrays + [file for file in sidecars if _stem(file) not in stems]


def open_features(source: Source) -> FeatureFile:
    """Read a file's header. Raises CaseError."""
    file = _header(source.path)
    return file if file.id == source.id else replace(file, id=source.id)


def _split_encoder(path: Path) -> tuple[Path, str | None]:
    """PATH::ENCODER chooses among the encoders inside AtlasPatch's files."""
    name, mark, encoder = path.name.rpartition(_ENCODER_MARK)
    return (path.parent / name, encoder) if mark and not path.exists() else (path, None)


def _walk(top: Path) -> Iterator[tuple[Path, list[str], list[str]]]:
    for folder, subfolders, names in walk_folder(top, slide_suffixes().union(FEATURE_SUFFIXES)):
        if MANIFEST in names and DRAFTS in names:  # A run's evidence is arrays too.
            subfolders.clear()
        else:
            yield folder, subfolders, names


def _stem(path: Path) -> str:
    return path.name.removesuffix(SIDECAR) if path.name.endswith(SIDECAR) else path.stem


def _id_from_name(path: Path) -> str:
    stem = _stem(path)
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
        version = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return _header_of_version(file, encoder, version)


@lru_cache(maxsize=_REMEMBERED_HEADERS)
def _header_of_version(path: Path, encoder: str | None, version: tuple[int, ...]) -> FeatureFile:
    """Finding reads each header for its id, so opening need not read it again."""
    if path.suffix.lower() in _HDF5_SUFFIXES:
        return open_hdf5(path, _id_from_name(path), encoder)
    return open_array(path, _id_from_name(path))
