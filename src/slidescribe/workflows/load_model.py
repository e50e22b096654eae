"""A trained model in memory, which drafts from arrays of features."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slidescribe.cases.case import Case, Source
from slidescribe.errors import SlidescribeError
from slidescribe.features.bag import Provenance, as_array
from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.features.encoders.devices import find_devices
from slidescribe.features.file import Arrays, FeatureFile, tiles_and_width
from slidescribe.files import PathLike
from slidescribe.models import storage
from slidescribe.models.card import Card
from slidescribe.models.drafting import draft_cases
from slidescribe.runs.draft import Draft, Status
from slidescribe.runs.styling import in_style
from slidescribe.workflows.report import check_request
from slidescribe.workflows.steps.arguments import checking_arguments


@dataclass(frozen=True)
class LoadedModel:
    """It can stand for its folder wherever a command takes a model."""

    path: Path
    _model: storage.Model = field(repr=False)

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def card(self) -> Card:
        return self._model.card

    @property
    def width(self) -> int:
        """How many features a tile has."""
        return self._model.kinds[MAIN].width

    def draft(
        self,
        features: ArrayLike,
        *,
        coords: ArrayLike | None = None,
        organ: str | None = None,
        procedure: str | None = None,
        also: Mapping[str, ArrayLike] | None = None,
        id: str = "features",
    ) -> Draft:
        """Draft one slide from its features, of shape (tiles, width). `coords` are the tiles' corners, x first."""
        check_request(self._model, organ, procedure, also or {})
        files = {name: (_in_memory(name, array, None),) for name, array in (also or {}).items()}
        files[MAIN] = (file := _in_memory("features", features, coords),)
        if file.reason:
            return Draft.unread(id, Status.INADEQUATE, file.reason)
        case = Case(id, (Source(id, file.path),), patient=id, organ=organ, procedure=procedure)
        [(draft, _)] = draft_cases(self._model, [CaseBags(case, files)], with_evidence=False)
        if draft.status is Status.FAILED:
            raise SlidescribeError(draft.reason)
        return in_style(draft, self._model.vocabulary)

    def _repr_markdown_(self) -> str:
        return self.card.markdown()


@checking_arguments
def load_model(model: PathLike, *, device: str | None = None) -> LoadedModel:
    """Load the folder that `train` wrote. No code in it is ever run."""
    return LoadedModel(Path(model), storage.load_model(model, find_devices(device)[0]))


@dataclass(frozen=True)
class _MemoryLoader:
    held: Arrays

    def arrays(self) -> Arrays:
        return self.held

    def rows(self, rows: NDArray[np.intp]) -> NDArray[Any]:
        return self.held.features.reshape(-1, self.held.features.shape[-1])[rows]


def _in_memory(name: str, features: ArrayLike, coords: ArrayLike | None) -> FeatureFile:
    path, array = Path(f"<{name}>"), as_array(features)
    loader = _MemoryLoader(Arrays(array, None if coords is None else as_array(coords)))
    return FeatureFile(name, path, *tiles_and_width(path, array.shape, array.dtype), loader, Provenance())
