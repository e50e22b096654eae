"""What `embed` notes in a feature file beside the arrays."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from slidescribe.cases.identity import Fingerprint
from slidescribe.errors import CaseError
from slidescribe.features.bag import Provenance

FORMAT_VERSION = 1
TILING_VERSION = 2
"""Raised when slides are read, or their tissue found, so differently that stored features must be checked again.

Version 1 lost most fat and all scenes but one, and misread some formats.
"""


@dataclass(frozen=True)
class EmbeddingMetadata:
    """It holds no path, since feature files are shared."""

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
