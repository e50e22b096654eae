"""The folder that `embed` fills: which of its files are finished work, and which must not be overwritten."""

import hashlib
import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path

from filelock import FileLock

from slidescribe.cases.case import Source
from slidescribe.cases.identity import content_of, stamp_of
from slidescribe.errors import CaseError
from slidescribe.features.bag import Provenance
from slidescribe.features.compatibility import difference
from slidescribe.features.discovery import open_features
from slidescribe.features.file import FeatureFile
from slidescribe.features.metadata import TILING_VERSION, EmbeddingMetadata
from slidescribe.files import rename
from slidescribe.outputs import read_digest_pairs

_SAME_MPP_WITHIN = 1e-4
_HASHED = ".slide-hashes"
_CHECKED, _TILING_DIGEST = ".tiling-checked", hashlib.sha256(str(TILING_VERSION).encode()).hexdigest()
OUTDATED = ".outdated"


@dataclass(frozen=True)
class Conflict:
    """A file that is in the way, and is not this run's to replace."""

    path: Path
    cause: str


@dataclass(frozen=True)
class FeatureSettings:
    """The settings that a feature file must have been made with, to count as finished."""

    provenance: Provenance
    precision: str | None
    """None takes any."""
    fallback_mpp: float | None

    def mismatch(self, record: EmbeddingMetadata, source: Source) -> str | None:
        if differs := difference(self.provenance, record.provenance):
            return f"was made with {differs}"
        if self.precision not in (None, record.precision):
            return f"was made in {record.precision}, not {self.precision}"
        if record.mpp_source == "table" and source.mpp is None:
            return f"was made with the slide at {record.slide_mpp:.4g} µm/px, which no table gives now"
        # A slide that states no scale keeps the one that it was given until another is.
        given_mpp = source.mpp or (self.fallback_mpp if record.mpp_source in ("option", "reg") else None)
        if given_mpp and not math.isclose(given_mpp, record.slide_mpp, rel_tol=_SAME_MPP_WITHIN):
            return f"was made with the slide at {record.slide_mpp:.4g} µm/px, not {given_mpp:.4g}"
        return None


@dataclass(frozen=True)
class FeatureStore:
    folder: Path

    def path_of(self, source: Source) -> Path:
        return self.folder / f"{Path(source.id).stem}.h5"

    def lock(self) -> FileLock:
        """Held while a file is checked and then written, so that no other run comes between."""
        return FileLock(self.folder / ".lock")

    def sample_metadata(self) -> EmbeddingMetadata | None:
        """Return the first file's metadata, which is taken as the folder's."""
        files = (path for path in sorted(self.folder.glob("*.h5")) if not path.name.startswith("."))
        first = next(filter(None, map(_existing, files)), None)
        return first.record if isinstance(first, FeatureFile) else None

    def look_up(self, source: Source, wanted: FeatureSettings) -> FeatureFile | Conflict | None:
        """Return the slide's finished features, a conflicting file, or None if they are still to be written."""
        path = self.path_of(source)
        held = _existing(path)
        if not isinstance(held, FeatureFile):
            return held
        if held.record is None:
            return Conflict(path, "was made by another tool")
        try:
            stamp, made_from = stamp_of(source.path), held.record.fingerprint
            same_slide = stamp == made_from.stamp or self._content_of(source.path, stamp) == made_from.content
        except OSError:
            return None  # The slide will fail, with its own cause, and nothing is written.
        mismatch = wanted.mismatch(held.record, source) if same_slide else "was made from another slide of that name"
        if mismatch is None and held.record.damaged and stamp != made_from.stamp:
            return None  # A sound copy may differ from the damaged one only where the fingerprint does not look.
        if mismatch is None:
            return replace(held, id=source.id, slide_path=source.path)
        # With no tiles there is nothing to lose, and an inadequate slide is often scanned again.
        return Conflict(path, mismatch) if held.tiles else None

    def is_unchecked(self, file: FeatureFile) -> bool:
        """Whether an earlier release chose its tiles, and they have not been compared with the slide since."""
        is_earlier = file.tiling_version is not None and file.tiling_version < TILING_VERSION
        return is_earlier and self._checked.get(file.identity) != _TILING_DIGEST

    def note_checked(self, file: FeatureFile) -> None:
        self._note(_CHECKED, file.identity, _TILING_DIGEST)

    def set_aside(self, file: FeatureFile) -> None:
        """Give the file a name that no search finds and no other file has. Hold the lock."""
        names = (Path(f"{file.path}{f'.{number}' if number > 1 else ''}{OUTDATED}") for number in count(1))
        rename(file.path, next(name for name in names if not name.exists()))

    def _content_of(self, slide: Path, stamp: str) -> str:
        """A slide that was copied or moved is hashed once, and not by every later run."""
        if stamp not in self._hashed:
            self._hashed[stamp] = content_of(slide)
            self._note(_HASHED, stamp, self._hashed[stamp])
        return self._hashed[stamp]

    def _note(self, name: str, key: str, value: str) -> None:
        with suppress(OSError), (self.folder / name).open("a") as file:  # The folder may be read-only.
            file.write(f"{key} {value}\n")

    @cached_property
    def _checked(self) -> dict[str, str]:
        return read_digest_pairs(self.folder / _CHECKED)

    @cached_property
    def _hashed(self) -> dict[str, str]:
        return read_digest_pairs(self.folder / _HASHED)


def scale_option(file: FeatureFile | None, fallback_mpp: float | None) -> float | None:
    """The --mpp to read a slide with again. One that states no scale keeps that which its features were given."""
    record = file.record if file else None
    return record.slide_mpp if record and record.mpp_source == "option" else fallback_mpp


def _existing(path: Path) -> FeatureFile | Conflict | None:
    try:
        return open_features(Source(path.stem, path))
    except CaseError as error:
        # HDF5 gives no errno where the bytes are no HDF5 file, or only the start of one.
        broken = isinstance(error.__cause__, OSError) and error.__cause__.errno is None
        return None if broken or not path.exists() else Conflict(path, "is not a feature file that this version reads")
