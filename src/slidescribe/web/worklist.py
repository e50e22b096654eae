"""A run's worklist: its cases, sorted by priority."""

from collections.abc import Mapping
from enum import StrEnum
from functools import lru_cache

from slidescribe.reports.fields import Json
from slidescribe.reports.parsing import parse
from slidescribe.reports.rules import severity_of
from slidescribe.reports.vocabulary import Severity, Vocabulary
from slidescribe.runs.accessions import part_order
from slidescribe.runs.draft import PLAUSIBLE_CANCER, Draft, Status
from slidescribe.runs.reviews import Decision
from slidescribe.runs.run import Run
from slidescribe.runs.styling import shown_best_guess
from slidescribe.web.decisions import CACHED_REPORTS, UNDECIDED, row_state, row_summary


class Priority(StrEnum):
    """The worklist's groups, most urgent first."""

    POSSIBLE_CANCER = "Possible cancer"
    CANCER = "Cancer"
    UNCERTAIN = "Uncertain"
    NO_DRAFT = "No draft"
    ROUTINE = "Routine"


_RANKS = {priority: rank for rank, priority in enumerate(Priority)}


class Worklist:
    def __init__(self, run: Run, styled: Vocabulary) -> None:
        """`styled` is the run's vocabulary with the style that the page shows."""
        self._vocabulary = run.vocabulary
        priorities = {draft.id: priority_of(draft, run.vocabulary) for draft in run.drafts}

        def urgency(draft: Draft) -> tuple[int, float, float]:
            # To a tenth, so that among near-certain cancers the least sure draft comes first.
            return _RANKS[priorities[draft.id]], -round(draft.cancer_probability or 0, 1), confidence_of(draft) or 0

        # An accession's parts stay together and in order, at the place of the most urgent.
        accessions: dict[tuple[str | None, str | None], list[Draft]] = {}
        for draft in sorted(run.drafts, key=urgency):
            accessions.setdefault((draft.accession, None if draft.accession else draft.id), []).append(draft)
        self._rows = {
            draft.id: (draft, _row(draft, priorities[draft.id], run, styled) | {"group": priorities[parts[0].id]})
            for parts in accessions.values()
            for draft in sorted(parts, key=lambda one: part_order(one.part))
        }

    def rows(self, latest: Mapping[str, Decision]) -> list[Json]:
        return [self.row(id, latest.get(id)) for id in self._rows]

    def row(self, case_id: str, latest: Decision | None) -> Json:
        draft, row = self._rows[case_id]
        return row | row_state(draft, latest, self._vocabulary) if latest else row


def priority_of(draft: Draft, vocabulary: Vocabulary) -> Priority:
    if draft.is_withheld or draft.fields is None:
        return Priority.NO_DRAFT
    cancer = _severity(draft.fields, vocabulary) >= Severity.IN_SITU
    if draft.status is Status.CONFIDENT and cancer:
        return Priority.CANCER
    if cancer or (draft.cancer_probability or 0) >= PLAUSIBLE_CANCER:
        return Priority.POSSIBLE_CANCER
    return Priority.ROUTINE if draft.status is Status.CONFIDENT else Priority.UNCERTAIN


def confidence_of(draft: Draft) -> float | None:
    """The chance that the best guess is right. Only a run of format 1 asks that of its measured quantities too."""
    if draft.is_withheld:
        return None
    return draft.confidence if draft.fields_confidence is None else draft.fields_confidence


def _row(draft: Draft, priority: Priority, run: Run, styled: Vocabulary) -> Json:
    case = run.cases[draft.id]
    names = {case.patient, draft.accession or case.id, *(source.id for source in case.sources)} - {case.id}
    return {
        "id": draft.id,
        "accession": draft.accession,
        "part": draft.part,
        "priority": priority,
        "status": draft.status,
        "confidence": confidence_of(draft),
        "also": " ".join(sorted(names)),
        **UNDECIDED,
        **_as_drafted(draft, run.vocabulary, styled),
    }


def _as_drafted(draft: Draft, vocabulary: Vocabulary, styled: Vocabulary) -> Json:
    if draft.is_withheld or draft.fields is None:
        return {"organ": None, "grade": None, "headline": draft.reason or "", "text": draft.report}
    # The best guess is searched, since an uncertain draft's note names the opposite diagnosis too.
    wordings = dict.fromkeys(filter(None, [draft.best_guess or draft.report, shown_best_guess(draft, styled)]))
    return row_summary(draft.fields, " | ".join(wordings), _is_only_favored(draft, vocabulary), vocabulary)


def _is_only_favored(draft: Draft, vocabulary: Vocabulary) -> bool:
    """An uncertain draft's text may state its diagnosis plainly, and doubt only a grade or a quantity."""
    if draft.status is not Status.UNCERTAIN or not draft.field_probabilities or not draft.fields:
        return draft.status is Status.UNCERTAIN
    stated = parse(draft.report, vocabulary).findings
    return {one.term for one in stated} != {one.term for one in draft.fields.findings}


_severity = lru_cache(CACHED_REPORTS)(severity_of)
