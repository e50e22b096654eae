"""From what the page sends to a ruling that can be kept."""

from typing import Annotated

from pydantic import BaseModel, StringConstraints

from slidescribe.errors import SlidescribeError
from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import Draft
from slidescribe.runs.reviews import ConflictError, Ruling, Verdict
from slidescribe.web.desk import edition_of
from slidescribe.web.objections import contradictions_in, objections


class DecisionRequest(BaseModel):
    case: str
    edition: str
    """That of the draft on the reviewer's screen."""
    after: int | None
    """The number of the last decision on the reviewer's screen."""
    verdict: Verdict
    reviewer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    report: str = ""
    comment: Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000)] = ""
    despite_objections: bool = False


def ruling_on(draft: Draft, request: DecisionRequest, vocabulary: Vocabulary) -> Ruling:
    if request.edition != edition_of(draft):
        raise ConflictError(
            "This case was drafted again since you opened it, so nothing was saved. Read the new draft."
        )
    verdict, text = request.verdict, None
    if verdict is Verdict.ACCEPTED:
        if draft.is_withheld or not draft.best_guess:
            raise SlidescribeError("This case has no draft to accept. Write a report, or reject the case.")
        text = draft.best_guess
    elif verdict is Verdict.CORRECTED:
        text = request.report.strip()
        if not draft.is_withheld and text == draft.best_guess:
            verdict = Verdict.ACCEPTED
    if text is not None:
        _check_report(text, verdict, request.despite_objections, vocabulary)
    return Ruling(verdict, text, request.reviewer, request.comment)


def _check_report(text: str, verdict: Verdict, despite_objections: bool, vocabulary: Vocabulary) -> None:
    parsed = parse(text, vocabulary)
    if parsed.report.doubt:
        raise SlidescribeError(f'A reviewed report is no draft. Take out "{parsed.report.doubt[:40]}…" and save again.')
    if not parsed.report.findings and not parsed.report.unrecognised:
        raise SlidescribeError("The report has no diagnosis. Give one, or reject the case.")
    # Accept has no "despite" button, and the sheet has already shown all else that stands against a draft.
    found = contradictions_in(parsed) if verdict is Verdict.ACCEPTED else objections(parsed, vocabulary)
    if found and not despite_objections:
        raise SlidescribeError(f"{found[0]} Correct that, or save the report despite it.")
