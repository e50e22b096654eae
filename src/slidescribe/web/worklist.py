"""The worklist: a run's cases, sorted by priority."""

from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache

from slidescribe.reports.fields import Json
from slidescribe.reports.parsing import parse
from slidescribe.reports.report import Report
from slidescribe.reports.rules import severity_of
from slidescribe.reports.vocabulary import FAVOR, Severity, Stance, Vocabulary
from slidescribe.reports.wording import word_term
from slidescribe.reports.words import capitalised
from slidescribe.runs.draft import PLAUSIBLE_CANCER, Draft, Status
from slidescribe.runs.reviews import Decision
from slidescribe.runs.run import Run

_CACHED_REPORTS = 2**14


class Priority(StrEnum):
    """The worklist's groups, most urgent first."""

    POSSIBLE_CANCER = "possible-cancer"
    CANCER = "cancer"
    UNCERTAIN = "uncertain"
    NO_DRAFT = "no-draft"
    ROUTINE = "routine"


_RANKS = {priority: rank for rank, priority in enumerate(Priority)}


class Worklist:
    def __init__(self, run: Run) -> None:
        self._vocabulary = run.vocabulary
        priorities = {draft.id: priority_of(draft, run.vocabulary) for draft in run.drafts}

        def urgency(draft: Draft) -> tuple[int, float, float]:
            # To a tenth, so that among near-certain cancers the least sure draft comes first.
            return _RANKS[priorities[draft.id]], -round(draft.cancer_probability or 0, 1), draft.confidence or 0

        self._rows = [(draft, _row(draft, priorities[draft.id], run)) for draft in sorted(run.drafts, key=urgency)]

    def rows(self, latest: Mapping[str, Decision]) -> list[Json]:
        return [
            row | row_state(draft, latest[draft.id], self._vocabulary) if draft.id in latest else row
            for draft, row in self._rows
        ]


def priority_of(draft: Draft, vocabulary: Vocabulary) -> Priority:
    if draft.is_withheld or draft.fields is None:
        return Priority.NO_DRAFT
    cancer = _severity(draft.fields, vocabulary) >= Severity.IN_SITU
    if draft.status is Status.CONFIDENT and cancer:
        return Priority.CANCER
    if cancer or (draft.cancer_probability or 0) >= PLAUSIBLE_CANCER:
        return Priority.POSSIBLE_CANCER
    return Priority.ROUTINE if draft.status is Status.CONFIDENT else Priority.UNCERTAIN


def row_state(draft: Draft, latest: Decision | None, vocabulary: Vocabulary) -> Json:
    """Return the fields of a worklist row that depend on the latest decision."""
    stands = latest if latest and latest.stands_for(draft) else None
    state = {
        "number": latest.number if latest else 0,
        "reviewer": latest and latest.reviewer,
        "verdict": stands and stands.verdict,
    }
    if stands is None or stands.report is None:
        return state | _as_drafted(draft, vocabulary)
    report = draft.fields if stands.report == draft.best_guess else None
    return state | _summary(report or parse(stands.report, vocabulary).report, stands.report, False, vocabulary)


def _row(draft: Draft, priority: Priority, run: Run) -> Json:
    case = run.cases[draft.id]
    names = {case.patient, *(source.id for source in case.sources)} - {case.id}
    return {
        "id": draft.id,
        "priority": priority,
        "status": draft.status,
        "confidence": None if draft.is_withheld else draft.confidence,
        "also": " ".join(sorted(names)),
        **row_state(draft, None, run.vocabulary),
    }


def _as_drafted(draft: Draft, vocabulary: Vocabulary) -> Json:
    if draft.is_withheld or draft.fields is None:
        return {"organ": None, "headline": draft.reason or "", "text": draft.report}
    return _summary(draft.fields, draft.best_guess or draft.report, draft.status is Status.UNCERTAIN, vocabulary)


def _summary(report: Report, text: str, hedge: bool, vocabulary: Vocabulary) -> Json:
    """`text` is only searched. It leaves out an uncertain draft's note, which names the opposite diagnosis too."""
    return {"organ": report.organ, "headline": _headline(report, hedge, vocabulary), "text": text}


@lru_cache(_CACHED_REPORTS)
def _headline(report: Report, hedge: bool, vocabulary: Vocabulary) -> str:
    terms = [finding.term for finding in report.findings]
    if hedge and terms and vocabulary.term(terms[0]).stance is not Stance.HEDGED:
        terms[0] = vocabulary.qualified(FAVOR, terms[0])
    worded = [word_term(term, report.organ, vocabulary, {}) for term in terms]
    return capitalised("; ".join([*worded, *report.unclear]))


_severity = lru_cache(_CACHED_REPORTS)(severity_of)
