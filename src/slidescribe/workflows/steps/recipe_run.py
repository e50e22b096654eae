"""One training in a comparison: its model and its drafts, timed, and kept so that none is made twice."""

import hashlib
import logging
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar

from pydantic import BaseModel, ValidationError

from slidescribe.errors import CaseError
from slidescribe.features.case_bags import CaseBags
from slidescribe.files import write_text
from slidescribe.models.folder import check_model_output
from slidescribe.models.registry import TrainSettings, recipe_named
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import Draft, Status
from slidescribe.workflows.steps.drafting import draft_gathered
from slidescribe.workflows.steps.gathering import Gathered

if TYPE_CHECKING:
    from slidescribe.models.storage import Model

log = logging.getLogger(__name__)

FORMAT_VERSION = 2
_TRAINING = "training.json"


class Duration(BaseModel, frozen=True):
    wall_s: float
    cpu_s: float
    """Of all threads together. It depends less than `wall_s` on what else the machine was doing."""

    @classmethod
    def since(cls, start: Self | None = None) -> Self:
        wall_s, cpu_s = (start.wall_s, start.cpu_s) if start else (0, 0)
        return cls(wall_s=time.perf_counter() - wall_s, cpu_s=time.process_time() - cpu_s)


class _CachedResult(BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    fingerprint: str
    """Of all that the work was made from."""
    took: Duration


class TrainingResult(_CachedResult, frozen=True):
    resumed: bool
    """If so, the time is only that of the last stretch."""


class DraftingResult(_CachedResult, frozen=True):
    model: str
    """Its fingerprint."""
    drafts: list[Draft]


Cached = TypeVar("Cached", bound=_CachedResult)


@dataclass(frozen=True)
class Split:
    """Cases to train on, or to draft."""

    name: str
    cases: Sequence[CaseBags]

    @cached_property
    def fingerprint(self) -> str:
        """It holds when files are moved or copied."""
        digest = hashlib.sha256()
        for bags in sorted(self.cases, key=lambda bags: bags.case.id):
            digest.update(repr(replace(bags.case, sources=())).encode())
            for source, files in sorted(bags.files.items()):
                with suppress(CaseError):
                    digest.update(repr((source, [(file.provenance, file.digest) for file in files])).encode())
        return digest.hexdigest()


@dataclass(frozen=True)
class RecipeRun:
    title: str
    folder: Path
    settings: TrainSettings
    training: Split
    vocabulary: Vocabulary
    own_terms: str
    """The text of the user's vocabulary file, if any."""
    held_back: Sequence[tuple[str, str]]
    """The training cases that have no label, which the model's card counts."""

    @property
    def name(self) -> str:
        return self.settings.recipe

    @property
    def model_folder(self) -> Path:
        return self.folder / "model"

    def check_output(self, overwrite: bool) -> None:
        is_ours = self._unfinished.exists() or self._trained()
        loss = None if is_ours else "was trained on other cases or with other settings"
        check_model_output(self.model_folder, loss, overwrite)

    def clear(self) -> None:
        for record in (self.folder / _TRAINING, *self.folder.glob("drafts-*.json")):
            record.unlink(missing_ok=True)
        if self.model_folder.exists():
            # Should training be stopped, this says that the old model was given up.
            self._unfinished.mkdir(exist_ok=True)

    def train(self) -> TrainingResult:
        if done := self._trained():
            return done
        from slidescribe.models.training import train_model

        log.info("Training %s.", self.title)
        self.clear()
        recipe_named(self.name).load()
        resumed, start = any(self._unfinished.rglob("*.safetensors")), Duration.since()
        settings = replace(self.settings, checkpoints=self._unfinished)
        trained = train_model(self.training.cases, self.vocabulary, settings)
        trained.with_held_back(self.held_back).model.save(self.model_folder)
        done = TrainingResult(fingerprint=self._fingerprint(), took=Duration.since(start), resumed=resumed)
        write_text(self.folder / _TRAINING, done.model_dump_json(indent=1))
        shutil.rmtree(self._unfinished, ignore_errors=True)
        return done

    def draft(self, phases: Iterable[Split]) -> list[DraftingResult]:
        from slidescribe.models.storage import load_model

        draftings, model = [], None
        for phase in phases:
            fingerprint = self._fingerprint(phase.fingerprint)
            path = self.folder / f"drafts-{fingerprint[:12]}.json"
            if not (done := _read(path, DraftingResult, fingerprint)) or any(
                d.status is Status.FAILED for d in done.drafts
            ):
                model = model or load_model(self.model_folder, self.settings.device)
                done = _drafted(model, phase, fingerprint)
                write_text(path, done.model_dump_json())
            draftings.append(done)
        return draftings

    @property
    def _unfinished(self) -> Path:
        return self.folder / "unfinished"

    def _trained(self) -> TrainingResult | None:
        return (
            _read(self.folder / _TRAINING, TrainingResult, self._fingerprint()) if self.model_folder.is_dir() else None
        )

    def _fingerprint(self, *further: str) -> str:
        settings = self.name, self.settings.seed, self.settings.language_model, self.settings.members
        return hashlib.sha256(repr((settings, self.own_terms, self.training.fingerprint, further)).encode()).hexdigest()


def _drafted(model: "Model", phase: Split, fingerprint: str) -> DraftingResult:
    # Best guesses are ranked, so a warning about each model's confidence would be noise.
    model = replace(model, card=model.card.model_copy(update={"caveat": None}))
    start = Duration.since()
    drafts = [draft for draft, _ in draft_gathered(model, Gathered(list(phase.cases), [], {}), with_evidence=False)]
    return DraftingResult(fingerprint=fingerprint, took=Duration.since(start), model=model.fingerprint, drafts=drafts)


def _read(path: Path, kind: type[Cached], fingerprint: str) -> Cached | None:
    """None where the work is missing, or is not the work that is wanted."""
    try:
        record = kind.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None
    return record if (record.format_version, record.fingerprint) == (FORMAT_VERSION, fingerprint) else None
