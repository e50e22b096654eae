"""What `embed` notes in a feature file beside the arrays."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from slidescribe.errors import CaseError
from slidescribe.features.bag import Provenance

FORMAT_VERSION = 1

_END_BYTES = 1 << 20
_SAMPLES, _SAMPLE_BYTES = 64, 1 << 14


@dataclass(frozen=True)
class Fingerprint:
    """Tells one slide from another of the same name, and still knows it after a copy."""

    stamp: str
    """Of the file's size and time, so that an untouched slide need not be opened."""
    content: str

    @classmethod
    def of(cls, slide: Path) -> Self:
        return cls(_stamp(slide), _content(slide))

    def matches(self, slide: Path) -> bool:
        return self.is_untouched(slide) or self.content == _content(slide)

    def is_untouched(self, slide: Path) -> bool:
        return self.stamp == _stamp(slide)


def _stamp(slide: Path) -> str:
    status = slide.stat()
    return hashlib.sha256(f"{status.st_size} {status.st_mtime_ns}".encode()).hexdigest()


def _content(slide: Path) -> str:
    """Hash both ends, where formats keep their tags and tile tables, and samples from between."""
    size = slide.stat().st_size
    parts = [(0, _END_BYTES), (max(0, size - _END_BYTES), _END_BYTES)]
    parts += [(size * sample // _SAMPLES, _SAMPLE_BYTES) for sample in range(_SAMPLES)]
    digest = hashlib.sha256(str(size).encode())
    with slide.open("rb") as file:
        for start, length in parts:
            file.seek(start)
            digest.update(file.read(length))
    return digest.hexdigest()


@dataclass(frozen=True)
class Record:
    """It holds no path."""

    id: str
    provenance: Provenance
    precision: str
    fingerprint: Fingerprint
    slide_size_px: tuple[int, int]
    slide_mpp: float
    mpp_source: str
    tissue_mm2: float
    side_px: int
    """A tile's side in level-0 pixels."""
    reason: str | None = None
    """Why the slide is inadequate."""
    warnings: tuple[str, ...] = ()
    damaged: bool = False
    """Whether any of the slide was unreadable."""

    def to_json(self) -> str:
        return json.dumps({"version": FORMAT_VERSION, "status": "inadequate" if self.reason else "ok", **asdict(self)})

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
        stored["fingerprint"] = Fingerprint(**stored["fingerprint"])
        stored["slide_size_px"], stored["warnings"] = tuple(stored["slide_size_px"]), tuple(stored["warnings"])
        return cls(**stored)
