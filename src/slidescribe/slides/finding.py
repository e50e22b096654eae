"""From the files and folders that a user names to a list of slides."""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from slidescribe.cases.case import Source
from slidescribe.cases.ids import SLIDE_SUFFIXES, match_key
from slidescribe.errors import SlidescribeError
from slidescribe.files import Paths, as_paths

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
    def refuse(error: OSError) -> None:
        raise SlidescribeError(f"The folder {error.filename} cannot be searched: {error.strerror}.")

    visited = set()
    for folder, folders, names in os.walk(top, onerror=refuse, followlinks=True):
        visited.add(os.path.realpath(folder))
        unvisited = (name for name in folders if os.path.realpath(Path(folder, name)) not in visited)
        folders[:] = sorted(name for name in unvisited if not name.startswith("."))
        yield from filter(_is_slide, (Path(folder, name) for name in sorted(names)))


def _is_slide(file: Path) -> bool:
    # Hidden files include the "._" twins that macOS leaves on shared drives.
    return file.suffix.lower() in SLIDE_SUFFIXES and not file.name.startswith(".")


def _is_dicom(file: Path) -> bool:
    return file.suffix.lower() == _DICOM_SUFFIX and file.is_file()


def _dicom_series(folder: Path) -> dict[Path, Source]:
    """The slide that each DICOM file in `folder` is a part of: its series, for which the largest file stands."""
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
