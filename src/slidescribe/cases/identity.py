"""A slide is known by its content, never by its name or its file's time."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

_END_BYTES = 1 << 20
_SAMPLES, _SAMPLE_BYTES = 64, 1 << 14
_STAMP_SAMPLES, _STAMP_SAMPLE_BYTES = 4, 1 << 12


@dataclass(frozen=True)
class Fingerprint:
    stamp: str
    """Quick to take, and changed by any write to the file. While it holds, `content` need not be hashed again."""
    content: str
    """The slide's identity: the same for a copy under any name."""

    @classmethod
    def of(cls, slide: Path) -> Self:
        return cls(stamp_of(slide), content_of(slide))


def stamp_of(slide: Path) -> str:
    """Hash a file's size, times and a few samples. A copy can keep the size and time, but not the change time."""
    status = slide.stat()
    starts = (status.st_size * sample // _STAMP_SAMPLES for sample in range(_STAMP_SAMPLES))
    label = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return _digest(slide, label, [(start, _STAMP_SAMPLE_BYTES) for start in starts])


def content_of(slide: Path) -> str:
    """Hash both ends, where formats keep their tags and tile tables, and samples from between."""
    size = slide.stat().st_size
    parts = [(0, _END_BYTES), (max(0, size - _END_BYTES), _END_BYTES)]
    parts += [(size * sample // _SAMPLES, _SAMPLE_BYTES) for sample in range(_SAMPLES)]
    return _digest(slide, str(size), parts)


def tissue_of(slide_identities: Iterable[str]) -> str:
    """The identity of a case's slides together, in any order."""
    return hashlib.sha256(" ".join(sorted(set(slide_identities))).encode()).hexdigest()


def _digest(path: Path, label: str, parts: Iterable[tuple[int, int]]) -> str:
    digest = hashlib.sha256(label.encode())
    with path.open("rb") as file:
        for start, length in parts:
            file.seek(start)
            digest.update(file.read(length))
    return digest.hexdigest()
