"""Validation of a reviewer's decision: errors refuse it, and warnings must be confirmed."""

import hashlib
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Annotated

from pydantic import BaseModel, StringConstraints
from rapidfuzz import fuzz, process

from slidescribe.errors import SlidescribeError
from slidescribe.reports.labels import Cause, label_of_case
from slidescribe.reports.parsing import Parsed, parse
from slidescribe.reports.report import Problem, ProblemKind
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import Draft
from slidescribe.runs.reviews import ConflictError, Ruling, Verdict
from slidescribe.runs.styling import shown_best_guess

_MIN_SIMILARITY_PERCENT = 85
_MIN_WORD_SIMILARITY_PERCENT = 75
_WORD = re.compile(r"\w+")
_BETWEEN_CLAUSES = re.compile(r"[,;.:()]|\bwith\b")


class DecisionRequest(BaseModel):
    case: str
    draft_hash: str
    """The hash of the draft on the reviewer's screen."""
    after: int | None
    """The number of the last decision on the reviewer's screen."""
    verdict: Verdict
    reviewer: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)]
    report: str = ""
    comment: Annotated[str, StringConstraints(strip_whitespace=True, max_length=4000)] = ""
    ignore_warnings: bool = False


def draft_hash(draft: Draft) -> str:
    """Hash a draft, so that a decision on an outdated one can be refused."""
    return hashlib.sha256(draft.model_dump_json().encode()).hexdigest()[:16]


def validate_decision(draft: Draft, request: DecisionRequest, vocabulary: Vocabulary) -> Ruling:
    if request.draft_hash != draft_hash(draft):
        raise ConflictError(
            "This case was drafted again since you opened it, so nothing was saved. Read the new draft."
        )
    verdict, text, best_guess = request.verdict, None, shown_best_guess(draft, vocabulary)
    if verdict is Verdict.ACCEPTED:
        if not best_guess:
            raise SlidescribeError("This case has no draft to accept. Write a report, or reject the case.")
        text = best_guess
    elif verdict is Verdict.CORRECTED:
        text = request.report.strip()
        if text == best_guess:
            verdict = Verdict.ACCEPTED
    if text is not None:
        _check_report(text, verdict, request.ignore_warnings, vocabulary)
    return Ruling(verdict, text, request.reviewer, request.comment)


def _check_report(text: str, verdict: Verdict, ignore_warnings: bool, vocabulary: Vocabulary) -> None:
    parsed = parse(text, vocabulary)
    if parsed.report.doubt:
        raise SlidescribeError(f'A reviewed report is no draft. Take out "{parsed.report.doubt[:40]}…" and save again.')
    if not parsed.report.findings and not parsed.report.unrecognised:
        raise SlidescribeError("The report has no diagnosis. Give one, or reject the case.")
    # Accept has no "despite" button, and the page has already shown a draft's other warnings.
    found = contradictions_in(parsed) if verdict is Verdict.ACCEPTED else save_warnings(parsed, vocabulary)
    if found and not ignore_warnings:
        raise SlidescribeError(f"{found[0]} Correct that, or save the report despite it.")


def save_warnings(parsed: Parsed, vocabulary: Vocabulary) -> list[str]:
    """List what the reviewer must confirm before saving, most serious first."""
    found = [*contradictions_in(parsed), *(problem.message for problem in misspelt_diagnoses(parsed, vocabulary))]
    if parsed.report.unrecognised and not parsed.report.findings:
        found.append("No diagnosis was understood.")
    return [*found, *filter(None, [label_warning(parsed, vocabulary)])]


def label_warning(parsed: Parsed, vocabulary: Vocabulary) -> str | None:
    """Say why `train` would hold the report back. An empty form gets no warning."""
    label = label_of_case(parsed, vocabulary)
    if not label.cause or not (parsed.report.findings or parsed.report.unrecognised):
        return None
    why = "It contradicts itself." if label.cause is Cause.CONTRADICTION else label.reason
    return f"A model cannot be trained on this report. {why}"


def contradictions_in(parsed: Parsed) -> list[str]:
    return [problem.message for problem in parsed.problems if problem.kind is ProblemKind.CONTRADICTION]


@lru_cache(maxsize=2)
def _diagnoses(vocabulary: Vocabulary) -> list[str]:
    return [term.name for term in vocabulary.terms.values() if term.role == "diagnosis"]


def misspelt_diagnoses(parsed: Parsed, vocabulary: Vocabulary) -> Iterator[Problem]:
    """Suggest the nearest diagnosis for each misspelling that the parser would not correct by itself."""
    names = _diagnoses(vocabulary)
    for wording in (wording for specimen in parsed.specimens for wording in specimen.report.unrecognised):
        for typed in map(str.strip, _BETWEEN_CLAUSES.split(wording)):
            near = process.extract(
                typed, names, scorer=fuzz.ratio, processor=str.lower, score_cutoff=_MIN_SIMILARITY_PERCENT
            )
            if meant := next((name for name, _, _ in near if _is_a_misspelling(typed, name, vocabulary)), None):
                yield Problem(ProblemKind.TYPO, f'Is "{typed}" meant to be "{meant}"?')


def _is_a_misspelling(typed: str, name: str, vocabulary: Vocabulary) -> bool:
    """Check word by word. A real word, or one that differs by a prefix such as "non", has a meaning of its own."""
    words, meant = (_WORD.findall(text.lower()) for text in (typed, name))
    if len(words) != len(meant) or words == meant:
        return False
    real, prefixes = {*vocabulary.lexicon.words, *vocabulary.rows.words["real"]}, vocabulary.rows.words["prefix"]
    return all(
        word not in real
        and fuzz.ratio(word, other) >= _MIN_WORD_SIMILARITY_PERCENT
        and not any(prefix + word == other or prefix + other == word for prefix in prefixes)
        for word, other in zip(words, meant, strict=True)
        if word != other
    )
