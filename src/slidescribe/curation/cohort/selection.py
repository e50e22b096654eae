"""Which specimens are fit for the cohort, and the reason for each that is not."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from slidescribe.cases.stains import is_another_stain
from slidescribe.curation.cohort.ledger import Ledger, ScannedSpecimen
from slidescribe.curation.folders import SPLITS
from slidescribe.curation.reports.questions import Question
from slidescribe.curation.reports.standardising import StandardReport
from slidescribe.curation.slides.perceptual_hash import find_copies
from slidescribe.curation.slides.schema import Export


class ExclusionCause(StrEnum):
    """These words are all that the data card says of an exclusion."""

    WITHDRAWN = "withdrawn"
    UNREPORTED = "no report"
    NO_SLIDE = "no slide"
    FAILED = "failed"
    INADEQUATE = "inadequate"
    OTHER_STAIN = "another stain"
    COPY = "copy"
    WAITING = "waiting for a pathologist"
    REJECTED = "excluded by a pathologist"
    INCOMPLETE_CASE = "incomplete case"
    WOULD_LEAK = "would leak between splits"

    @property
    def can_be_overruled(self) -> bool:
        return self in (self.WITHDRAWN, self.INADEQUATE, self.OTHER_STAIN, self.COPY, self.INCOMPLETE_CASE)


@dataclass(frozen=True)
class Exclusion:
    id: str
    cause: ExclusionCause
    reason: str
    """It may quote names and paths."""


@dataclass(frozen=True)
class Assessment:
    """What was learned of the specimens, by key."""

    exports: Mapping[str, Export]
    failures: Mapping[str, str]
    standards: Mapping[str, StandardReport]


@dataclass
class Selection:
    excluded: dict[str, Exclusion]
    originals: dict[str, str]
    """For each copy, kept or not, the specimen that it repeats."""


def select(ledger: Ledger, assessment: Assessment) -> Selection:
    excluded, originals = dict[str, Exclusion](), _originals(ledger, assessment)
    for key, specimen in ledger.specimens.items():
        if fault := _cause_of_exclusion(specimen, ledger, assessment, originals.get(key)):
            excluded[key] = Exclusion(specimen.id, *fault)
    for copy, original in originals.items():
        # One of the two reports is on the wrong slide, and only a person can tell which.
        is_new = original not in ledger.placements and original not in ledger.overrules
        if is_new and original not in excluded and _disagree(assessment, copy, original):
            fault = _as_copy_of(original, copy, ledger, assessment)
            excluded[original] = Exclusion(ledger.specimens[original].id, *fault)
    # A report may rest on the very slide that is missing.
    unusable = ExclusionCause.FAILED, ExclusionCause.INADEQUATE
    lacking = {ledger.specimens[key].case_key: why.id for key, why in excluded.items() if why.cause in unusable}
    for key, specimen in ledger.specimens.items():
        if specimen.case_key in lacking and key not in excluded and ledger.overrules.get(key) != "keep":
            reason = f"It shares its report with {lacking[specimen.case_key]}, which cannot be used."
            excluded[key] = Exclusion(specimen.id, ExclusionCause.INCOMPLETE_CASE, reason)
    return Selection(excluded, originals)


def open_questions(
    ledger: Ledger, assessment: Assessment, selection: Selection
) -> dict[Question, list[ScannedSpecimen]]:
    """Each open question with the slides that wait for it, most first. Slides excluded otherwise raise none."""
    asked: dict[str, Question] = {}
    waiting = defaultdict(list)
    for key in (key for key, exclusion in selection.excluded.items() if exclusion.cause is ExclusionCause.WAITING):
        for question in assessment.standards[key].questions:
            waiting[asked.setdefault(question.code, question)].append(ledger.specimens[key])
    return dict(sorted(waiting.items(), key=lambda entry: -len(entry[1])))


def _cause_of_exclusion(
    specimen: ScannedSpecimen, ledger: Ledger, assessment: Assessment, original: str | None
) -> tuple[ExclusionCause, str] | None:
    key, overrule = specimen.key, ledger.overrules.get(specimen.key)
    if overrule == "exclude":
        return ExclusionCause.WITHDRAWN, "It was excluded on request."
    if failure := specimen.bad_outline or assessment.failures.get(key):
        return ExclusionCause.FAILED, failure
    if not specimen.report:
        return ExclusionCause.UNREPORTED, f"The table has no report for {specimen.case or specimen.id}."
    standard = assessment.standards[key]
    if (fault := assessment.exports[key].fault) and overrule != "keep":
        return ExclusionCause.OTHER_STAIN if is_another_stain(fault) else ExclusionCause.INADEQUATE, fault
    if original and overrule != "keep":
        return _as_copy_of(key, original, ledger, assessment)
    if standard.questions:
        codes = ", ".join(question.code for question in standard.questions)
        return ExclusionCause.WAITING, f"See {codes} in the questions. {standard.questions[0].why}"
    if not standard.report:
        return ExclusionCause.REJECTED, "The answer to a question about its report is to exclude it."
    return None


def _as_copy_of(key: str, other: str, ledger: Ledger, assessment: Assessment) -> tuple[ExclusionCause, str]:
    advice = " Their diagnoses differ: keep the one whose report is right." if _disagree(assessment, key, other) else ""
    return ExclusionCause.COPY, f"It is the same scan as {ledger.specimens[other].id}.{advice}"


def _disagree(assessment: Assessment, *keys: str) -> bool:
    return len({report.findings for key in keys if (report := assessment.standards[key].report)}) > 1


def _originals(ledger: Ledger, assessment: Assessment) -> dict[str, str]:
    def precedence(key: str) -> tuple[int | str, ...]:
        # A withdrawn slide comes early, so that it cannot come back under another name.
        overrule, export = ledger.overrules.get(key), assessment.exports[key]
        split = SPLITS.index(ledger.placements[key].split) if key in ledger.placements else len(SPLITS)
        standing = split, overrule == "keep", not overrule, not assessment.standards[key].report
        return *standing, len(export.warnings), -export.size_bytes, key

    usable = (key for key, export in assessment.exports.items() if not export.fault or key in ledger.overrules)
    keys = sorted(usable, key=precedence)
    return {keys[copy]: keys[first] for copy, first in find_copies([assessment.exports[key] for key in keys]).items()}
