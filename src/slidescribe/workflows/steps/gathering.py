"""From slides or feature files to each case's bags: the common start of training and drafting."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from slidescribe.cases.case import Case, Source
from slidescribe.cases.identity import content_of
from slidescribe.cases.ids import match_key, name_some
from slidescribe.cases.patients import with_copies_linked
from slidescribe.errors import CaseError
from slidescribe.features.bag import Provenance
from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.features.discovery import (
    Inputs,
    open_features,
)
from slidescribe.features.file import FeatureFile
from slidescribe.features.store import FeatureStore
from slidescribe.files import PathLike
from slidescribe.parallel.map_slides import Failure
from slidescribe.runs.draft import Draft, Status
from slidescribe.workflows.steps.arguments import EmbedOptions
from slidescribe.workflows.steps.embedding import embed_sources

log = logging.getLogger(__name__)

Opened = FeatureFile | Failure


@dataclass(frozen=True)
class Gathered:
    usable: list[CaseBags]
    withheld: list[Draft]
    """The failed and the inadequate cases."""
    opened: dict[Source, Opened]
    """Each slide's main features, or why it has none."""

    def identity(self, source: Source) -> str:
        """Return a slide's identity. One that failed is known by its file's content, as a reviewer may see it."""
        with suppress(CaseError):
            if isinstance(file := self.opened[source], FeatureFile):
                return file.identity
        try:
            return content_of(source.path)
        except OSError:
            return source.id

    def slide_identities(self) -> dict[str, str]:
        """By id, where the slide itself was seen: by this command, or by the `embed` that made its features."""
        return {
            source.id: self.identity(source)
            for source, file in self.opened.items()
            if isinstance(file, FeatureFile) and file.record
        }

    def tissue_keys(self) -> dict[Source, set[str]]:
        """Return each slide's content hashes. Two slides that share one are copies. Blank slides have none."""
        keys = {}
        for source, file in self.opened.items():
            with suppress(CaseError):
                if isinstance(file, FeatureFile) and file.tiles:
                    keys[source] = {file.identity, file.digest}
        return keys

    def with_patients_linked(self, cases: Sequence[Case]) -> list[CaseBags]:
        """The usable cases, with one patient for those that hold copies of a slide."""
        [linked] = with_copies_linked([cases], self.tissue_keys())
        by_id = {case.id: case for case in linked}
        return [replace(bags, case=by_id[bags.case.id]) for bags in self.usable]


def features_beside(output: PathLike) -> Path:
    folder = Path(output).resolve()
    return folder.with_name(f"{folder.name}-features")


def gather(
    cases: Sequence[Case], inputs: Inputs, folder: PathLike, options: EmbedOptions, pinned: Provenance | None = None
) -> Gathered:
    """Embed the cases' slides into `folder`, unless that is done, and open all their feature files."""
    slide_paths = {slide.path for slide in inputs.slides}
    slides = [source for case in cases for source in case.sources if source.path in slide_paths]
    if options.get("encoder") and not slides:
        log.warning("The inputs are features already, so --encoder is not used. Give the slides to embed them anew.")
    embedded = dict(zip(slides, embed_sources(slides, folder, options, pinned), strict=True)) if slides else {}

    gathered = Gathered([], [], {})
    for case in cases:
        opened = {MAIN: [embedded.get(source) or _open(source) for source in case.sources]}
        gathered.opened.update(zip(case.sources, opened[MAIN], strict=True))
        for name, files in inputs.further.items():
            opened[name] = [_open_further(source.id, name, files) for source in case.sources]
        if draft := _withheld(case, opened):
            gathered.withheld.append(draft)
        else:
            gathered.usable.append(CaseBags(case, {name: _files(results) for name, results in opened.items()}))
    _warn_of_unchecked(_files(file for source, file in gathered.opened.items() if source not in embedded))
    return gathered


def _warn_of_unchecked(files: Iterable[FeatureFile]) -> None:
    store_at = cache(FeatureStore)
    if unchecked := [file.id for file in files if store_at(file.path.parent).is_unchecked(file)]:
        log.warning(
            "An earlier release, which missed fat and all scenes but one, made the features of %s. "
            "Run `embed` on those slides with the same folder: it checks each, and makes again only those that differ.",
            name_some(unchecked),
        )


def remark_on(case: Case, slide_id: str, remark: str) -> str:
    """A remark about one slide, which names it where the case has several."""
    return f"{slide_id}: {remark}" if len(case.sources) > 1 else remark


def _open(source: Source) -> Opened:
    try:
        return open_features(source)
    except CaseError as error:
        return Failure(source.id, str(error))


def _open_further(id: str, name: str, files: Mapping[str, Source]) -> Opened:
    source = files.get(match_key(id))
    return _open(source) if source else Failure(id, f"It has no file among the {name} features. Add one there.")


def _files(results: Iterable[Opened]) -> tuple[FeatureFile, ...]:
    return tuple(result for result in results if isinstance(result, FeatureFile))


def _withheld(case: Case, opened: Mapping[str, Sequence[Opened]]) -> Draft | None:
    """Return the draft of a case that cannot be read, else None. One failed slide fails it: it may hold the cancer."""
    faults: Sequence[Opened]
    if all(isinstance(result, FeatureFile) and result.reason for result in opened[MAIN]):
        status, faults = Status.INADEQUATE, opened[MAIN]
    elif faults := [result for results in opened.values() for result in results if isinstance(result, Failure)]:
        status = Status.FAILED
    else:
        return None
    reason = " ".join(remark_on(case, fault.id, fault.reason or "") for fault in faults)
    return Draft.unread(case.id, status, reason)
