"""Finding the slides in the files and folders that a user names."""

import logging
import os
import stat
from collections import defaultdict
from collections.abc import Container, Iterator
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from slidescribe.cases.case import Source
from slidescribe.cases.ids import (
    OFTEN_CONVERTED_SUFFIXES,
    PICTURE_SUFFIXES,
    UNSUPPORTED_FORMATS,
    match_key,
    name_some,
    slide_suffixes,
)
from slidescribe.errors import SlidescribeError, raise_if_out_of_memory
from slidescribe.files import Paths, as_paths

log = logging.getLogger(__name__)

_DICOM_SUFFIXES = (".dcm", ".dicom")
_DICOM_MARK_AT, _DICOM_MARK = 128, b"DICM"
_SERIES_UID_TAG = 0x0020000E
_WHOLE_SLIDE_CLASS = "1.2.840.10008.5.1.4.1.1.77.1.6"
_ZARR = ".zarr"
_REMEMBERED_FILES = 200_000
_LEAST_SLIDE_BYTES = 10_000_000
# The parts of MIRAX, Olympus and Hamamatsu slides; features and models; tables and annotations.
_NO_SLIDES = frozenset(
    [
        ".dat",
        ".ets",
        ".ngr",
        ".h5",
        ".hdf5",
        ".npy",
        ".npz",
        ".outdated",
        ".pt",
        ".safetensors",
        ".csv",
        ".geojson",
        ".json",
        ".xml",
    ]
)


def find_slides(paths: Paths) -> list[Source]:
    """List each slide once, searching folders recursively. A missing file stays in the list, to fail alone."""
    files: list[Path] = []
    for path in as_paths(paths):
        if not path.suffix and not path.exists():
            raise SlidescribeError(f"The folder {path} does not exist. Check the path.")
        files += _search(path) if is_searched(path) else [path]

    series: dict[Path, Source] = {}
    for folder in {file.parent for file in files if _is_dicom(file)}:
        series |= _dicom_slides(folder)

    slides: dict[str, Source] = {}
    for file in files:
        slide = series.get(file) or Source(file.name, file)
        first = slides.setdefault(match_key(slide.id), slide)
        if first is not slide and os.path.realpath(first.path) != os.path.realpath(slide.path):
            raise SlidescribeError(f"Two slides have one name: {first.path} and {slide.path}. Rename one of them.")
    return list(slides.values())


def is_searched(path: Path) -> bool:
    """Whether it is a folder, and not an OME-Zarr image, which is a folder too."""
    return path.suffix.lower() != _ZARR and path.is_dir()


def images_and_files(folder: Path, subfolders: list[str], names: list[str]) -> list[Path]:
    """For one step of `walk_folder`. The subfolders that are images are taken out of the search."""
    images = [name for name in subfolders if not is_searched(folder / name)]
    subfolders[:] = [name for name in subfolders if name not in images]
    return [folder / name for name in names + images]


def _search(top: Path) -> list[Path]:
    """Pictures count only where there is nothing else: beside slides they are thumbnails, labels and masks."""
    suffixes = slide_suffixes() | PICTURE_SUFFIXES
    files = [file for listing in walk_folder(top, suffixes) for file in images_and_files(*listing)]
    found = [file for file in files if is_slide(file, suffixes)]
    if unknown := sorted(filter(_may_be_a_slide, set(files) - set(found))):
        log.warning(
            "These large files are in no known slide format, and are not read: %s. If they are slides, export them "
            "as tiled RGB TIFF, SVS or DICOM.",
            _named(unknown, top),
        )
    if not found:
        readable = sorted(suffixes - UNSUPPORTED_FORMATS.keys())
        raise SlidescribeError(f"There are no slides in {top}. Slides end in {', '.join(readable)}.")
    slides = [file for file in found if file.suffix.lower() not in PICTURE_SUFFIXES] or found
    usual = {match_key(file.name) for file in slides if file.suffix.lower() not in OFTEN_CONVERTED_SUFFIXES}
    originals = {
        file for file in slides if file.suffix.lower() in OFTEN_CONVERTED_SUFFIXES and match_key(file.name) in usual
    }
    if originals:
        log.warning("A slide of the same name is read in place of each of these: %s.", _named(sorted(originals), top))
    if pictures := sorted(set(found) - set(slides)):
        log.warning("Pictures beside slides are not read: %s. To read one, name it.", _named(pictures, top))
    return [file for file in slides if file not in originals]


def _may_be_a_slide(file: Path) -> bool:
    return file.suffix.lower() not in _NO_SLIDES and file.stat().st_size >= _LEAST_SLIDE_BYTES


def _named(files: list[Path], top: Path) -> str:
    return name_some(str(file.relative_to(top)) for file in files)


def walk_folder(top: Path, suffixes: Container[str]) -> Iterator[tuple[Path, list[str], list[str]]]:
    """As `os.walk`, but sorted, without hidden names, and following links to each folder once.

    Remove names from the list of subfolders to leave them unsearched. A folder that cannot be searched is an error, and
    so is a dead link with no suffix. One that ends in one of `suffixes` is listed as a file, so that it fails alone.
    """
    pending, visited = [top], set()
    while pending:
        folder = pending.pop()
        if (real := os.path.realpath(folder)) in visited:
            continue
        visited.add(real)
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry for entry in listing if entry.name[0] != "."), key=lambda entry: entry.name)
        except OSError as error:
            raise SlidescribeError(f"The folder {folder} cannot be searched: {error.strerror}.") from error
        subfolders: list[str] = []
        files: list[str] = []
        for entry in entries:
            if not entry.is_symlink() or os.path.exists(entry):  # noqa: PTH110 (Path.exists raises on a locked folder)
                (subfolders if entry.is_dir() else files).append(entry.name)
            elif (link := Path(entry)).suffix.lower() in suffixes:
                files.append(entry.name)
            else:
                problem = f"{link} is a link to {link.readlink()}, which cannot be reached"
                if not link.suffix:
                    raise SlidescribeError(f"{problem}. Mount or restore that folder, or remove the link.")
                log.warning("%s. If that is a folder, nothing in it was searched.", problem)
        yield folder, subfolders, files
        pending += [folder / name for name in reversed(subfolders)]


def is_slide(file: Path, suffixes: Container[str]) -> bool:
    return file.suffix.lower() in suffixes or _is_dicom(file)


def _is_dicom(file: Path) -> bool:
    """Archives name DICOM files by their UID, or give them no suffix."""
    if file.suffix.lower() in _DICOM_SUFFIXES:
        return file.is_file()
    return (not file.suffix or file.suffix[1:].isdigit()) and _dicom_identity(file).sop_class == _WHOLE_SLIDE_CLASS


def _dicom_slides(folder: Path) -> dict[Path, Source]:
    """Map each DICOM file in `folder` to its series' slide, whose path is the series' largest file."""
    suffixes = slide_suffixes()
    slide_files = [file for file in _visible_files(folder) if is_slide(file, suffixes)]
    by_series = defaultdict(list)
    for file in filter(_is_dicom, slide_files):
        by_series[_dicom_identity(file).series or file.name].append(file)

    slides: dict[Path, Source] = {}
    for parts in by_series.values():
        largest = max(parts, key=lambda part: part.stat().st_size)
        # Scanners give each series a folder, and the files in every folder the same few names.
        has_own_folder = len(parts) == len(slide_files) > 1
        name = folder.resolve().name + _DICOM_SUFFIXES[0] if has_own_folder else largest.name
        slides |= dict.fromkeys(parts, Source(name, largest))
    return slides


def dicom_series_of(file: Path) -> list[Path]:
    """`file`, and then the other files of its series that lie beside it, whatever their names."""
    series = _dicom_identity(file).series
    others = (other for other in _visible_files(file.parent) if other.name != file.name)
    return [file, *(other for other in others if series and _dicom_identity(other).series == series)]


def _visible_files(folder: Path) -> list[Path]:
    # Hidden files include the "._" twins that macOS leaves on shared drives.
    return sorted(file for file in folder.iterdir() if not file.name.startswith("."))


class _DicomIdentity(NamedTuple):
    sop_class: str = ""
    series: str = ""


def _dicom_identity(file: Path) -> _DicomIdentity:
    """Empty for a file that is not DICOM. Whatever is wrong with one is said when it is opened as a slide."""
    try:
        status = file.stat()
        is_regular = stat.S_ISREG(status.st_mode)
        return _read_dicom_identity(file, (status.st_size, status.st_ctime_ns)) if is_regular else _DicomIdentity()
    except Exception as error:
        raise_if_out_of_memory(error)
        return _DicomIdentity()


@lru_cache(maxsize=_REMEMBERED_FILES)
def _read_dicom_identity(path: Path, version: tuple[int, int]) -> _DicomIdentity:
    with path.open("rb") as file:
        if file.read(_DICOM_MARK_AT + len(_DICOM_MARK))[_DICOM_MARK_AT:] != _DICOM_MARK:
            return _DicomIdentity()
        from pydicom.filereader import read_partial

        file.seek(0)
        header = read_partial(file, stop_when=lambda tag, *_: tag > _SERIES_UID_TAG)
    return _DicomIdentity(str(header.get("SOPClassUID", "")), str(header.get("SeriesInstanceUID", "")))
