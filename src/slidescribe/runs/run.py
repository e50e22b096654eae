"""The run folder: drafts, their evidence, and what made them."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self
from zipfile import BadZipFile

import numpy as np
from filelock import FileLock
from pydantic import BaseModel, JsonValue, ValidationError

from slidescribe.cases.case import Case, Source
from slidescribe.cases.identity import content_of
from slidescribe.cases.ids import match_key, name_some
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, remove_partial_files, write_text, writing_file
from slidescribe.outputs import check_loss
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import Draft, Evidence
from slidescribe.runs.folder import BEST_GUESS_GAP, DRAFTS, MANIFEST, REPORTS, is_run
from slidescribe.runs.reviews import Reviews
from slidescribe.runs.upgrading import EarlierDecisions, EarlierDraft

FORMAT_VERSION = 2


class Versioned(BaseModel):
    """The part of a stored manifest that every release can read."""

    format_version: int


class ModelRef(BaseModel, frozen=True):
    name: str
    recipe: str
    fingerprint: str


class _RunManifest(Versioned):
    finished: bool
    model: ModelRef
    cases: tuple[Case, ...]
    slides: dict[str, Path]
    slide_identities: dict[str, str] = {}
    fallback_mpp: float | None = None
    vocabulary: JsonValue


@dataclass(frozen=True)
class RunSetup:
    """What is known of a run before its first draft."""

    model: ModelRef
    vocabulary: Vocabulary
    cases: Mapping[str, Case]
    slides: Mapping[str, Path]
    """Where each slide is, by id. A run made from features alone has none."""
    fallback_mpp: float | None = field(default=None, kw_only=True)
    """The scale that was given for slides that state none."""
    slide_identities: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    """The content of each slide, by id. Other tools' features and runs of format 1 do not record it."""


@dataclass(frozen=True)
class Run(RunSetup):
    folder: Path
    drafts: tuple[Draft, ...]

    def evidence(self, case_id: str) -> Evidence | None:
        path = _evidence_path(self.folder, case_id)
        try:
            return _read_evidence(path) if path.exists() else None
        except (BadZipFile, EOFError, ValueError, KeyError):
            raise SlidescribeError(f"The evidence for {case_id} is damaged. Run `slidescribe report` again.") from None

    def was_drafted_from(self, slide_id: str, path: Path) -> bool:
        """Whether the file is the slide that was drafted. True also where the run or the disk cannot tell."""
        identity = self.slide_identities.get(slide_id)
        return identity is None or not path.is_file() or identity == content_of(path)

    def slide_paths(self, elsewhere: Iterable[Source] = ()) -> dict[str, Path]:
        """Where the run's own slides are, by id. A namesake among `elsewhere` comes before the recorded place."""
        found = {match_key(slide.id): slide.path for slide in elsewhere}
        ids = (source.id for case in self.cases.values() for source in case.sources) if found else ()
        return {**self.slides, **{id: found[match_key(id)] for id in ids if match_key(id) in found}}


def read_run(folder: PathLike) -> Run:
    folder = Path(folder)
    manifest = _read_manifest(folder)
    if not manifest.finished:
        raise SlidescribeError(
            f"The run {folder} is being written, or was stopped part way. Wait, or run `slidescribe report` again."
        )
    cases = {case.id: case for case in manifest.cases}
    drafts = _read_drafts(folder / DRAFTS, cases)
    vocabulary = Vocabulary.from_json(json.dumps(manifest.vocabulary))
    setup = RunSetup(
        manifest.model,
        vocabulary,
        cases,
        manifest.slides,
        fallback_mpp=manifest.fallback_mpp,
        slide_identities=manifest.slide_identities,
    )
    return Run(**vars(setup), folder=folder, drafts=drafts)


@dataclass(frozen=True)
class RunOutput:
    """The folder that `report` writes a run to."""

    folder: Path
    given_up: bytes | None = None
    """The manifest that --overwrite allows to be replaced. It does not cover a run that is written meanwhile."""

    @classmethod
    def checked(cls, folder: Path, model: ModelRef, case_ids: Iterable[str], overwrite: bool) -> Self:
        if not overwrite:
            check_loss(folder, _loss(folder, model, case_ids), overwrite)
        return cls(folder, _manifest_bytes(folder) if overwrite else None)

    def write(
        self,
        setup: RunSetup,
        drafted: Iterable[tuple[Draft, Evidence | None]],
        revise: Callable[[list[Draft]], Iterable[Draft]] = iter,
    ) -> Run:
        """Write the drafts, in the order of the cases. Whatever else the folder holds, reviews above all, stays.

        `revise` sees all the drafts together, before they are written.
        """
        folder = self.folder
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / ".lock"):
            if _manifest_bytes(folder) != self.given_up and (loss := _loss(folder, setup.model, setup.cases)):
                check_loss(folder, f"was written by another command meanwhile, and now {loss}", overwrite=False)
            remove_partial_files(folder)
            earlier_ids, earlier = _earlier_run(folder)
            decisions = EarlierDecisions(Reviews(folder), setup.model.fingerprint, _drafted_as(earlier, setup))
            _write_manifest(folder, setup, finished=False)
            for id in earlier_ids - setup.cases.keys():
                _evidence_path(folder, id).unlink(missing_ok=True)
            by_id = {}
            for draft, evidence in drafted:
                by_id[draft.id] = draft
                decisions.carry_over(draft, evidence)
                _write_evidence(_evidence_path(folder, draft.id), evidence)
            drafts = tuple(revise([by_id[id] for id in setup.cases]))
            _write_drafts(folder, drafts)
            _write_manifest(folder, setup, finished=True)
        return Run(
            **{name: getattr(setup, name) for name in RunSetup.__dataclass_fields__}, folder=folder, drafts=drafts
        )


def _loss(folder: Path, model: ModelRef, case_ids: Iterable[str]) -> str | None:
    """Say what writing a run here would destroy. The same model may draft the same cases again, and more."""
    if not is_run(folder):
        in_the_way = [name for name in (REPORTS, DRAFTS) if (folder / name).exists()]
        return f"is not a run, and already has a {in_the_way[0]}" if in_the_way else None
    earlier = _read_manifest(folder)
    if earlier.model.fingerprint != model.fingerprint:
        return f"holds the drafts of another model ({earlier.model.name})"
    dropped = sorted({case.id for case in earlier.cases} - set(case_ids))
    if dropped:
        return f"holds drafts that these inputs lack: {name_some(dropped)}"
    return f"has a {REPORTS} that was edited" if _has_edited_reports(folder, earlier) else None


def _has_edited_reports(folder: Path, manifest: _RunManifest) -> bool:
    """Whether the texts differ from the drafts'. False where the run is unfinished or its drafts are damaged."""
    try:
        drafts = map(json.loads, (folder / DRAFTS).read_bytes().splitlines())
        written = [{"id": draft["id"], "report": draft["report"]} for draft in drafts]
        text = (folder / REPORTS).read_bytes()
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False
    try:
        return bool(manifest.finished and len(written) == len(manifest.cases) and json.loads(text) != written)
    except ValueError:
        return True


def _manifest_bytes(folder: Path) -> bytes:
    return (folder / MANIFEST).read_bytes() if is_run(folder) else b""


def _earlier_run(folder: Path) -> tuple[set[str], Run | None]:
    """The ids of the cases that the folder holds, and the run itself if it is of format 1."""
    ids: set[str] = set()
    with suppress(SlidescribeError):
        manifest = _read_manifest(folder)
        ids = {case.id for case in manifest.cases}
        if manifest.format_version == 1:
            return ids, read_run(folder)
    return ids, None


def _drafted_as(earlier: Run | None, setup: RunSetup) -> EarlierDraft:
    drafts = {draft.id: draft for draft in earlier.drafts} if earlier else {}

    def look_up(id: str) -> tuple[Draft, Evidence | None] | None:
        if earlier and id in drafts and len(earlier.cases[id].sources) == len(setup.cases[id].sources):
            with suppress(SlidescribeError):
                return drafts[id], earlier.evidence(id)
        return None

    return look_up


def _write_drafts(folder: Path, drafts: Sequence[Draft]) -> None:
    write_text(folder / DRAFTS, "".join(f"{draft.model_dump_json()}\n" for draft in drafts))
    shown = [{"id": draft.id, "report": draft.report} for draft in drafts]
    write_text(folder / REPORTS, json.dumps(shown, indent=1, separators=(",", f":{BEST_GUESS_GAP}")))


def _read_drafts(path: Path, case_ids: Iterable[str]) -> tuple[Draft, ...]:
    with suppress(ValidationError, FileNotFoundError):
        drafts = tuple(map(Draft.model_validate_json, path.read_bytes().splitlines()))
        # A copy that was cut short between two lines would lose cases without a word.
        if [draft.id for draft in drafts] == list(case_ids):
            return drafts
    raise SlidescribeError(f"{path} is damaged. Run `slidescribe report` on it again.")


def _write_manifest(folder: Path, setup: RunSetup, finished: bool) -> None:
    manifest = _RunManifest(
        format_version=FORMAT_VERSION,
        finished=finished,
        model=setup.model,
        cases=tuple(setup.cases.values()),
        slides={id: path.absolute() for id, path in setup.slides.items()},
        slide_identities=dict(setup.slide_identities),
        fallback_mpp=setup.fallback_mpp,
        vocabulary=json.loads(setup.vocabulary.to_json()),
    )
    # Pydantic's own JSON cannot hold a path that is not UTF-8.
    write_text(folder / MANIFEST, json.dumps(manifest.model_dump(exclude_none=True), default=os.fspath))


def _read_manifest(folder: Path) -> _RunManifest:
    if not is_run(folder):
        raise SlidescribeError(f"{folder} is not a run: it has no {MANIFEST}. Make one with `slidescribe report -o`.")
    try:
        stored = json.loads(_manifest_bytes(folder))
        if Versioned.model_validate(stored).format_version > FORMAT_VERSION:
            raise SlidescribeError(f"The run {folder} is from a newer Slidescribe. Upgrade to open it.")
        return _RunManifest.model_validate(stored)
    except ValueError:
        raise SlidescribeError(f"{folder / MANIFEST} is damaged. Run `slidescribe report --overwrite`.") from None


def _evidence_path(folder: Path, case_id: str) -> Path:
    # An id is any text, which a file name is not.
    return folder / "evidence" / f"{hashlib.sha256(case_id.encode()).hexdigest()[:24]}.npz"


def _write_evidence(path: Path, evidence: Evidence | None) -> None:
    if evidence is None:
        path.unlink(missing_ok=True)
        return
    arrays: dict[str, np.ndarray] = {f"support:{term}": s.astype(np.float16) for term, s in evidence.support.items()}
    arrays |= {f"counted:{attribute}": tiles for attribute, tiles in evidence.counted.items()}
    arrays |= {"slide_index": evidence.slide_index, "is_relative": np.array(evidence.is_relative)}
    if evidence.boxes_px is not None:
        arrays |= {"boxes_px": evidence.boxes_px}
    with writing_file(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays)


def _read_evidence(path: Path) -> Evidence:
    with path.open("rb") as file, np.load(file) as arrays:

        def named(prefix: str) -> dict[str, np.ndarray]:
            return {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}

        support = {finding: scores.astype(np.float32) for finding, scores in named("support:").items()}
        is_relative = bool(arrays.get("is_relative", True))
        return Evidence(arrays["slide_index"], arrays.get("boxes_px"), support, named("counted:"), is_relative)
