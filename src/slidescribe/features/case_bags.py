"""A case's features, by source, read when they are asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slidescribe.cases.case import Case
from slidescribe.errors import CaseError
from slidescribe.features.bag import Bag
from slidescribe.features.compatibility import require_compatible
from slidescribe.features.file import NO_TILES, FeatureFile

MAIN = "main"
"""The name of the features that a command's input gives. `--also` names the others."""


@dataclass(frozen=True)
class CaseBags:
    case: Case
    files: Mapping[str, tuple[FeatureFile, ...]]
    """By source name, a file a slide. Inadequate slides may be among them: they add no tiles."""

    def bag(self, name: str = MAIN) -> Bag:
        """Read the case's slides, one after another; `slide_index` counts along `files[name]`. Raises CaseError."""
        adequate = dict(self._adequate(name))
        positions, files = tuple(adequate), [*adequate.values()]
        for file in files[1:]:
            require_compatible(files[0].provenance, files[0].width, file)
        bags = [file.read() for file in files]
        if positions == (0,):
            return bags[0]
        return Bag(
            features=np.concatenate([bag.features for bag in bags]),
            slide_index=np.repeat(np.array(positions, np.int32), [file.tiles for file in files]),
            coords=_joined([bag.coords for bag in bags]),
            tile_side=_joined([bag.tile_side for bag in bags]),
            in_level0_px=all(bag.in_level0_px for bag in bags),
            tissue_share=_joined([bag.tissue_share for bag in bags]),
            provenance=bags[0].provenance,
        )

    def read_rows(self, rows: NDArray[np.intp], name: str = MAIN) -> NDArray[np.float32]:
        """Read `bag(name).features[rows]` for ascending `rows`, and no more of the files than that."""
        files = [file for _, file in self._adequate(name)]
        starts = np.cumsum([0, *(file.tiles for file in files[:-1])])
        by_file = np.split(rows, np.searchsorted(rows, starts[1:]))
        parts = zip(files, starts, by_file, strict=True)
        return np.concatenate([file.read_rows(part - start) for file, start, part in parts if len(part)])

    def _adequate(self, name: str) -> list[tuple[int, FeatureFile]]:
        files = self.files.get(name)
        if not files:
            raise CaseError(f"{self.case.id} has no features in the source {name}. Add its file to that folder.")
        adequate = [(position, file) for position, file in enumerate(files) if file.status == "ok"]
        if not adequate:
            raise CaseError(files[0].reason or NO_TILES)
        return adequate


def _joined(parts: Sequence[NDArray[Any] | None]) -> NDArray[Any] | None:
    known = [part for part in parts if part is not None]
    return np.concatenate(known) if len(known) == len(parts) else None
