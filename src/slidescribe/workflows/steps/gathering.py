"""From slides or feature files to each case's bags: the common start of training and drafting."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from slidescribe.cases.case import Case, Source
from slidescribe.cases.identity import content_of
from slidescribe.cases.ids import match_key, name_some
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.features.discovery import (
    feature_files_under,
    find_feature_files,
    is_feature_input,
    is_missing_folder,
    open_features,
)
from slidescribe.features.file import FeatureFile
from slidescribe.files import PathLike, Paths, as_paths
from slidescribe.models.folder import is_model
from slidescribe.parallel.map_slides import Failure, Machine
from slidescribe.progress import stage
from slidescribe.runs.draft import Draft, Status
from slidescribe.runs.folder import is_run
from slidescribe.slides.discovery import find_slides, slides_under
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
    opened: dict[Source, Opened]
    """Each slide's main features, or why it has none."""

    def identity(self, source: Source) -> str:
        """An input that failed is known by its file's content, since a reviewer may still see it."""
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
        """Two slides that share a key are copies of one. Blank slides have none."""
        keys = {}
        for source, file in self.opened.items():
            with suppress(CaseError):
                if isinstance(file, FeatureFile) and file.tiles:
                    keys[source] = {file.identity, file.digest}
        return keys


def find_inputs(paths: Paths, also: Mapping[str, PathLike] | None = None) -> Inputs:
    given, also = as_paths(paths), {name: Path(folder).expanduser() for name, folder in (also or {}).items()}
    if MAIN in also:
        raise SlidescribeError(f"--also cannot use the name {MAIN}, which is the input's. Choose another.")
    if missing := [path for path in (*given, *also.values()) if is_missing_folder(path)]:
        raise SlidescribeError(f"The folder {missing[0]} does not exist. Check the path.")
    with stage("Finding the inputs"):
        features = [path for path in given if is_feature_input(path)]
        slides = [path for path in given if path not in features]
        if empty := [path for path in slides if path.is_dir() and not any(slides_under(path))]:
            kind = "a model" if is_model(empty[0]) else "a run" if is_run(empty[0]) else "no slides or feature files"
            raise SlidescribeError(f"{empty[0]} holds {kind}. Give a folder of slides, or of features, as the input.")
        found = Inputs(
            slides=find_slides(slides),
            feature_files=find_feature_files(features),
            further={name: {match_key(s.id): s for s in find_feature_files(path)} for name, path in also.items()},
        )
        _warn_of_passed_over(slides, features, found)
    return found


def _warn_of_passed_over(slides: Sequence[Path], features: Sequence[Path], found: Inputs) -> None:
    """A folder stands for its slides or for its features. The other kind is usually of the same cases."""
    others = [file for folder in filter(Path.is_dir, slides) for file in feature_files_under(folder)]
    others += [file for folder in filter(Path.is_dir, features) for file in slides_under(folder)]
    taken = {match_key(source.id) for source in found.sources}
    if lost := [str(file) for file in others if match_key(file.stem) not in taken]:
        log.warning("A folder mixes slides and features, and these are not used: %s. Give them too.", name_some(lost))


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
