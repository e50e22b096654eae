"""From slides or feature files to each case's bags: the common start of training and drafting."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from slidescribe.cases.case import Case, Source
from slidescribe.cases.ids import match_key
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.features.file import FeatureFile
from slidescribe.features.finding import find_feature_files, is_feature_input, is_missing_folder, open_features
from slidescribe.files import PathLike, Paths, as_paths
from slidescribe.progress import stage
from slidescribe.runs.draft import Draft, Status
from slidescribe.slides.finding import find_slides
from slidescribe.workflows.parallel.map_slides import Failure, Machine
from slidescribe.workflows.steps.embedding import EmbedSettings, embed_sources

log = logging.getLogger(__name__)

Opened = FeatureFile | Failure


@dataclass(frozen=True)
class Inputs:
    slides: Sequence[Source]
    feature_files: Sequence[Source]
    further: Mapping[str, Mapping[str, Source]]
    """The files of each further feature source, by match key."""

    @property
    def sources(self) -> list[Source]:
        return [*self.slides, *self.feature_files]


@dataclass(frozen=True)
class Gathered:
    usable: list[CaseBags]
    withheld: list[Draft]
    """The failed and the inadequate cases."""


def find_inputs(paths: Paths, also: Mapping[str, PathLike] | None = None) -> Inputs:
    given, also = as_paths(paths), also or {}
    if MAIN in also:
        raise SlidescribeError(f"--also cannot use the name {MAIN}, which is the input's. Choose another.")
    if missing := [path for path in (*given, *map(Path, also.values())) if is_missing_folder(path)]:
        raise SlidescribeError(f"The folder {missing[0]} does not exist. Check the path.")
    with stage("Finding the inputs"):
        features = [path for path in given if is_feature_input(path)]
        return Inputs(
            slides=find_slides([path for path in given if path not in features]),
            feature_files=find_feature_files(features),
            further={name: {match_key(s.id): s for s in find_feature_files(path)} for name, path in also.items()},
        )


def features_beside(output: PathLike) -> Path:
    folder = Path(output).resolve()
    return folder.with_name(f"{folder.name}-features")


def gather(cases: Sequence[Case], inputs: Inputs, folder: PathLike, settings: EmbedSettings, on: Machine) -> Gathered:
    """Embed the cases' slides into `folder`, unless that is done, and open all their feature files."""
    slide_paths = {slide.path for slide in inputs.slides}
    slides = [source for case in cases for source in case.sources if source.path in slide_paths]
    if settings.encoder and not slides:
        log.warning("The inputs are features already, so --encoder is not used. Give the slides to embed them anew.")
    embedded = dict(zip(slides, embed_sources(slides, folder, settings, on), strict=True)) if slides else {}

    gathered = Gathered([], [])
    for case in cases:
        opened = {MAIN: [embedded.get(source) or _open(source) for source in case.sources]}
        for name, files in inputs.further.items():
            opened[name] = [_open_further(source.id, name, files) for source in case.sources]
        if draft := _withheld(case, opened):
            gathered.withheld.append(draft)
        else:
            gathered.usable.append(CaseBags(case, {name: _files(results) for name, results in opened.items()}))
    return gathered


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
    """One failed slide fails its case, for it may be the one with the cancer."""
    faults: Sequence[Opened]
    if all(isinstance(result, FeatureFile) and result.reason for result in opened[MAIN]):
        status, faults = Status.INADEQUATE, opened[MAIN]
    elif faults := [result for results in opened.values() for result in results if isinstance(result, Failure)]:
        status = Status.FAILED
    else:
        return None
    reason = " ".join(remark_on(case, fault.id, fault.reason or "") for fault in faults)
    return Draft.unread(case.id, status, reason)
