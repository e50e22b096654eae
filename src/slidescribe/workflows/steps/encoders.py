"""The encoders of a comparison, each of which gives the same cases features of its own."""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from slidescribe.cases.case import Case, Source
from slidescribe.cases.ids import fold, match_key, name_some
from slidescribe.errors import SlidescribeError
from slidescribe.features.discovery import Inputs, find_feature_files
from slidescribe.runs.draft import Draft
from slidescribe.workflows.steps.arguments import EmbedOptions
from slidescribe.workflows.steps.gathering import Gathered, gather
from slidescribe.workflows.steps.recipe_run import Split

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ComparedEncoder:
    name: str = ""
    """Empty where encoders are not compared."""
    model: str | None = None
    """What embeds the input's slides."""
    files: Mapping[str, Source] | None = None
    """By match key, where its features were made beforehand. With neither, it is the input as it is."""

    @classmethod
    def parse(cls, typed: str) -> Self:
        """From NAME=DIR, or what --encoder takes."""
        name, has_folder, folder = (part.strip() for part in typed.partition("="))
        if not has_folder:
            return cls(_as_name(Path(name).name), model=name)
        if not name or not folder:
            raise SlidescribeError(f"--encoders {typed} is not NAME=DIR, such as uni=features-uni/.")
        return cls(_as_name(name), files={match_key(s.id): s for s in find_feature_files(Path(folder).expanduser())})

    def has(self, case: Case) -> bool:
        return self.files is None or all(match_key(source.id) in self.files for source in case.sources)

    def own(self, case: Case) -> Case:
        """The case, with this encoder's files as its sources."""
        if self.files is None:
            return case
        return replace(case, sources=tuple(replace(s, path=self.files[match_key(s.id)].path) for s in case.sources))


def _as_name(text: str) -> str:
    """It becomes part of a folder's name."""
    return re.sub(r"[^\w.-]+", "-", text).rstrip(".") or "input"


def choose_encoders(
    typed: Sequence[str], paths: Sequence[Path], inputs: Inputs, single: str | None
) -> list[ComparedEncoder]:
    """An input that is features already takes part too, under its folder's name."""
    if not typed:
        return [ComparedEncoder()]
    if single:
        raise SlidescribeError(f"--encoders takes the place of --encoder. Add {single} to its list.")
    encoders = [ComparedEncoder.parse(one) for one in typed]
    if inputs.feature_files:
        if model := next((encoder.model for encoder in encoders if encoder.model), None):
            raise SlidescribeError(f"The inputs are features, which {model} cannot embed. Give slides, or {model}=DIR.")
        named = {source.path.resolve() for encoder in encoders for source in (encoder.files or {}).values()}
        if inputs.feature_files[0].path.resolve() not in named:
            encoders.insert(0, ComparedEncoder(_as_name(paths[0].resolve().name)))
    names = [fold(encoder.name) for encoder in encoders]
    if twice := [name for name in names if names.count(name) > 1]:
        raise SlidescribeError(f"Two encoders are named {twice[0]}. Give the features of each as NAME=DIR.")
    return encoders


def cases_of_all(cases: Sequence[Case], encoders: Sequence[ComparedEncoder]) -> list[Case]:
    """Those that every encoder has features for, so that none is given easier patients."""
    for encoder in encoders:
        lacking = [case.id for case in cases if not encoder.has(case)]
        if len(lacking) == len(cases):
            raise SlidescribeError(
                f"The features {encoder.name} have no file for {name_some(lacking)}. Check the folder."
            )
        if lacking:
            log.warning("No encoder is given the cases that %s lacks: %s.", encoder.name, name_some(lacking))
        cases = [case for case in cases if encoder.has(case)]
    return list(cases)


@dataclass(frozen=True)
class Features:
    """The features of the same cases from each encoder. A case that one cannot use is used by none."""

    by_encoder: Sequence[tuple[ComparedEncoder, Gathered]]
    sources: Sequence[Source]
    withheld: Mapping[tuple[Source, ...], Draft]
    """By the case's sources in the input."""

    def tissue_keys(self) -> dict[Source, set[str]]:
        """By each slide's source in the input, under the first encoder."""
        keys = {source.id: own for source, own in self.by_encoder[0][1].tissue_keys().items()}
        return {source: keys[source.id] for source in self.sources if source.id in keys}

    def unusable(self, cases: Iterable[Case]) -> dict[str, Draft]:
        return {
            c.id: self.withheld[c.sources].model_copy(update={"id": c.id}) for c in cases if c.sources in self.withheld
        }

    def split(self, number: int, name: str, cases: Sequence[Case]) -> Split:
        """The usable ones of these cases, with the features of the encoder of that number."""
        encoder, gathered = self.by_encoder[number]
        usable = {bags.case.sources: bags for bags in gathered.usable}
        if kept := [encoder.own(case) for case in cases if case.sources not in self.withheld]:
            return Split(name, [replace(usable[case.sources], case=case) for case in kept])
        reason = self.withheld[cases[0].sources].reason
        raise SlidescribeError(f"No case of {name} can be used. {cases[0].id}, for one: {reason}")


def gather_each(
    encoders: Sequence[ComparedEncoder], cases: Sequence[Case], inputs: Inputs, folder: Path, options: EmbedOptions
) -> Features:
    """Each encoder that embeds slides keeps its features in a folder of its name, inside `folder`."""
    by_encoder, withheld = [], dict[tuple[Source, ...], Draft]()
    for encoder in encoders:
        own: EmbedOptions = options | {"encoder": encoder.model} if encoder.model else options
        gathered = gather([encoder.own(case) for case in cases], inputs, folder / encoder.name, own)
        drafts = {draft.id: draft for draft in gathered.withheld}
        usable = {bags.case.sources for bags in gathered.usable}
        withheld |= {case.sources: drafts[case.id] for case in cases if encoder.own(case).sources not in usable}
        by_encoder.append((encoder, gathered))
    return Features(by_encoder, [source for case in cases for source in case.sources], withheld)
