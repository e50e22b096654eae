"""The job of exporting a slide, and the record of its result, which saves a later run from repeating it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from slidescribe.cases.case import Source
from slidescribe.cases.identity import Fingerprint
from slidescribe.curation.slides.outlines import Outline

EXPORT_VERSION = 2
"""In version 1, edge tiles were copied with their padding, and the size was not noted."""
_SETTINGS_VERSION = 1


@dataclass(frozen=True)
class ExportJob(Source):
    outline: Outline = ()
    fallback_mpp: float | None = None
    fingerprint: Fingerprint | None = None
    """Of the file that is meant, since another may have taken its path."""
    outdated_copy: Path | None = None
    """An export of an earlier version, which is upgraded without the source."""

    @property
    def settings(self) -> str:
        return hashlib.sha256(repr((_SETTINGS_VERSION, self.mpp, self.outline)).encode()).hexdigest()


class Export(BaseModel, frozen=True, ser_json_bytes="base64", val_json_bytes="base64"):
    version: int = 1
    settings: str
    fallback_mpp: float | None
    source: Fingerprint
    mpp: float
    mpp_source: str
    copied_share: float
    """Of the full-size tiles, those that were not recompressed."""
    tissue_mm2: float
    fault: str | None
    """Why it is inadequate."""
    warnings: tuple[str, ...]
    hashes: dict[int, bytes] = Field(alias="sketches")
    size_px: tuple[int, int] | None = None
    size_bytes: int
    sha256: str

    def suits(self, job: ExportJob) -> bool:
        """Whether the job would give this export again."""
        is_same_file = job.fingerprint is None or job.fingerprint.content == self.source.content
        is_rescaled = self.mpp_source in ("option", "reg") and self.fallback_mpp != job.fallback_mpp
        return is_same_file and self.settings == job.settings and not is_rescaled


def read_export(path: Path) -> Export | None:
    try:
        return Export.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
