"""What a reviewer must confirm before a report is saved."""

import re
from collections.abc import Iterator
from functools import lru_cache

from rapidfuzz import fuzz, process

from slidescribe.reports.labels import Cause, label_of_case
from slidescribe.reports.parsing import Parsed
from slidescribe.reports.report import Problem, ProblemKind
from slidescribe.reports.vocabulary import Vocabulary

_LEAST_LIKENESS_PERCENT = 85
_BETWEEN_CLAUSES = re.compile(r"[,;.:()]|\bwith\b")


def objections(parsed: Parsed, vocabulary: Vocabulary) -> list[str]:
    """The gravest first. Harmless unknown words are too usual to ask about."""
    found = [*contradictions_in(parsed), *(problem.message for problem in misspelt_diagnoses(parsed, vocabulary))]
    if parsed.report.unrecognised and not parsed.report.findings:
        found.append("No diagnosis was understood.")
    return [*found, *filter(None, [why_no_label(parsed, vocabulary)])]


def why_no_label(parsed: Parsed, vocabulary: Vocabulary) -> str | None:
    """Say why `train` would hold the report back. A form that is still empty is no report yet."""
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
    """The parser mends a slip only if it has one reading. A person can be asked about the nearest."""
    names = _diagnoses(vocabulary)
    for wording in (wording for specimen in parsed.specimens for wording in specimen.report.unrecognised):
        for typed in map(str.strip, _BETWEEN_CLAUSES.split(wording)):
            nearest = process.extractOne(
                typed, names, scorer=fuzz.ratio, processor=str.lower, score_cutoff=_LEAST_LIKENESS_PERCENT
            )
            if nearest and nearest[0].lower() not in typed.lower():
                yield Problem(ProblemKind.TYPO, f'Is "{typed}" meant to be "{nearest[0]}"?')
