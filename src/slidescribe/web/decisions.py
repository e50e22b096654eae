"""The JSON that the page shows of the decisions on a case, whether it is a draft or a held-back label."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import lru_cache

from slidescribe.cases.case import Case
from slidescribe.reports.fields import Json
from slidescribe.reports.parsing import parse
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import FAVOR, Stance, Vocabulary
from slidescribe.reports.wording import word_term
from slidescribe.reports.words import capitalised
from slidescribe.runs.draft import Draft
from slidescribe.runs.reviews import Decision, Verdict
from slidescribe.runs.styling import shown_best_guess
from slidescribe.web.editor import form_of_text
from slidescribe.web.validation import draft_hash

UNDECIDED: Json = {"number": 0, "reviewer": None, "verdict": None, "has_lapsed": False}
CACHED_REPORTS = 2**14


def row_state(draft: Draft, latest: Decision | None, vocabulary: Vocabulary) -> Json:
    """Return the fields of a worklist row that the latest decision sets."""
    if latest is None:
        return UNDECIDED
    stands = latest.stands_for(draft)
    state = {"number": latest.number, "reviewer": latest.reviewer, "verdict": latest.verdict if stands else None}
    state |= {"has_lapsed": not stands and latest.verdict is not Verdict.REOPENED}
    if not stands or latest.report is None:
        return state
    report = draft.fields if latest.verdict is Verdict.ACCEPTED and latest.draft_text == draft.report else None
    return state | row_summary(report or parse(latest.report, vocabulary).report, latest.report, False, vocabulary)


def row_summary(report: Report, text: str, hedge: bool, vocabulary: Vocabulary) -> Json:
    """`text` is only searched."""
    patterns = [one.get(name) for one in report.findings[:1] for name in ("gleason_primary", "gleason_secondary")]
    grade = "+".join(map(str, patterns)) if all(patterns) else None
    return {"organ": report.organ, "headline": _headline(report, hedge, vocabulary), "grade": grade, "text": text}


def decisions_view(draft: Draft, case: Case, history: Sequence[Decision], blank: str, vocabulary: Vocabulary) -> Json:
    """Describe a case's decisions, and the forms that a correction starts from, so that it opens with no request.

    `blank` is the text to start from where there is no best guess. A withheld draft's best guess is left out.
    """
    # Nothing that was said of other slides is offered for these.
    seen = [decision if decision.is_about(draft) else None for decision in history[-2:]]
    before, latest = [None, None, *seen][-2:]
    signed = latest.report if latest and latest.stands_for(draft) else None
    undone = before if latest and latest.verdict is Verdict.REOPENED else None
    best_guess = shown_best_guess(draft, vocabulary)
    start = signed or (undone.report if undone and undone.verdict is Verdict.CORRECTED else None) or best_guess
    return {
        "id": draft.id,
        "draft_hash": draft_hash(draft),
        "patient": case.named_patient,
        "best_guess": form_of_text(best_guess, vocabulary) if best_guess else None,
        "start": form_of_text(start or blank, vocabulary),
        "signed": signed,
        "undone": undone and asdict(undone),
        "history": [
            asdict(one)
            | {"is_of_other_tissue": not one.is_about(draft), "is_of_another_draft": one.draft_text != draft.report}
            for one in history
        ],
    }


@lru_cache(CACHED_REPORTS)
def _headline(report: Report, hedge: bool, vocabulary: Vocabulary) -> str:
    terms = [finding.term for finding in report.findings]
    if hedge and terms and vocabulary.term(terms[0]).stance is not Stance.HEDGED:
        terms[0] = vocabulary.qualified(FAVOR, terms[0])
    worded = [word_term(term, report.organ, vocabulary, {}) for term in terms]
    return capitalised("; ".join([*worded, *report.unclear]))
