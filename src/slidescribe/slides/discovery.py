"""Finding the slides in the files and folders that a user names."""

import logging
import os
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path

from slidescribe.cases.case import Source
from slidescribe.cases.ids import SLIDE_SUFFIXES, match_key
from slidescribe.errors import SlidescribeError
from slidescribe.files import Paths, as_paths

log = logging.getLogger(__name__)

_DICOM_SUFFIX = ".dcm"


def find_slides(paths: Paths) -> list[Source]:
    """List each slide once, searching folders recursively. A missing file stays in the list, to fail alone."""
    files: list[Path] = []
    for path in as_paths(paths):
        if not path.suffix and not path.exists():
            raise SlidescribeError(f"The folder {path} does not exist. Check the path.")
        found = list(slides_under(path)) if path.is_dir() else [path]
        if not found:
            raise SlidescribeError(f"There are no slides in {path}. Slides end in {', '.join(sorted(SLIDE_SUFFIXES))}.")
        files += found

    series: dict[Path, Source] = {}
    for folder in {file.parent for file in files if _is_dicom(file)}:
        series |= _dicom_series(folder)

    slides: dict[str, Source] = {}
    for file in files:
        slide = series.get(file) or Source(file.name, file)
        first = slides.setdefault(match_key(slide.id), slide)
        if first is not slide and os.path.realpath(first.path) != os.path.realpath(slide.path):
            raise SlidescribeError(f"Two slides have one name: {first.path} and {slide.path}. Rename one of them.")
    return list(slides.values())


def slides_under(top: Path) -> Iterator[Path]:
    for folder, _, names in walk_folder(top, SLIDE_SUFFIXES):
        yield from filter(_is_slide, (folder / name for name in names))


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
        subfolders, files = [], []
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


def _is_slide(file: Path) -> bool:
    # Hidden files include the "._" twins that macOS leaves on shared drives.
    return file.suffix.lower() in SLIDE_SUFFIXES and not file.name.startswith(".")


def _is_dicom(file: Path) -> bool:
    return file.suffix.lower() == _DICOM_SUFFIX and file.is_file()


def _dicom_series(folder: Path) -> dict[Path, Source]:
    """Map each DICOM file in `folder` to its series' slide, whose path is the series' largest file."""
    slide_files = sorted(filter(_is_slide, folder.iterdir()))
    by_series = defaultdict(list)
    for file in filter(_is_dicom, slide_files):
        by_series[_series_uid(file) or file.name].append(file)

    slides: dict[Path, Source] = {}
    for parts in by_series.values():
        largest = max(parts, key=lambda part: part.stat().st_size)
        # Scanners give each series a folder, and the files in every folder the same few names.
        has_own_folder = len(parts) == len(slide_files) > 1
        name = folder.resolve().name + _DICOM_SUFFIX if has_own_folder else largest.name
        slides |= dict.fromkeys(parts, Source(name, largest))
    return slides


def _series_uid(file: Path) -> str | None:
    import pydicom

    try:
        return str(
            pydicom.dcmread(file, stop_before_pixels=True, specific_tags=["SeriesInstanceUID"]).SeriesInstanceUID
        )
    except Exception:  # Whatever is wrong with the file is said when it is opened as a slide.
        return None
