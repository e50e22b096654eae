"""What a reviewer must confirm before a report is saved."""

import re
from collections.abc import Iterator

from rapidfuzz import fuzz, process

from slidescribe.reports.parsing import Parsed
from slidescribe.reports.problems import Problem, ProblemKind
from slidescribe.reports.vocabulary import Vocabulary

_LEAST_LIKENESS_PERCENT = 85
_BETWEEN_CLAUSES = re.compile(r"[,;.:()]|\bwith\b")


def objections(parsed: Parsed, vocabulary: Vocabulary) -> list[Problem]:
    """The gravest first. Other unknown text, such as a side, is too usual to ask about."""
    found = [problem for problem in parsed.problems if problem.kind is ProblemKind.CONTRADICTION]
    found += misspelt_diagnoses(parsed, vocabulary)
    if parsed.report.unrecognised and not parsed.report.findings:
        found.append(Problem(ProblemKind.MISSING, "No diagnosis was understood."))
    return found


def misspelt_diagnoses(parsed: Parsed, vocabulary: Vocabulary) -> Iterator[Problem]:
    """The parser mends a slip only if it has one reading. A person can be asked about the nearest."""
    for wording in parsed.report.unrecognised:
        names = [term.name for term in vocabulary.terms.values() if term.role == "diagnosis"]
        for typed in map(str.strip, _BETWEEN_CLAUSES.split(wording)):
            nearest = process.extractOne(
                typed, names, scorer=fuzz.ratio, processor=str.lower, score_cutoff=_LEAST_LIKENESS_PERCENT
            )
            if nearest and nearest[0].lower() not in typed.lower():
                yield Problem(ProblemKind.TYPO, f'Is "{typed}" meant to be "{nearest[0]}"?')
