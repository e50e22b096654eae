"""The answer that is proposed beside each question. Where nothing was understood, it is to exclude the case."""

from dataclasses import replace
from functools import lru_cache

from rapidfuzz import fuzz, process, utils

from slidescribe.curation.reports.questions import DROP, EXCLUDE
from slidescribe.reports.labels import read_label
from slidescribe.reports.parsing import Parsed
from slidescribe.reports.render import render
from slidescribe.reports.report import Report
from slidescribe.reports.rules import derive, severity_of
from slidescribe.reports.vocabulary import Severity, Vocabulary

_LEAST_LIKENESS = 85


def for_a_phrase(phrase: str, report: Report, vocabulary: Vocabulary) -> str:
    """A term that is spelled nearly so, or else to drop words that name nothing graver than the diagnosis."""
    if near := process.extractOne(
        phrase, _wordings(vocabulary), scorer=fuzz.ratio, processor=utils.default_process, score_cutoff=_LEAST_LIKENESS
    ):
        return str(near[0])
    understood = severity_of(replace(report, unrecognised=()), vocabulary)
    is_minor = severity_of(report, vocabulary) <= max(understood, Severity.UNKNOWN)
    return DROP if report.findings and is_minor else EXCLUDE


def for_a_report(parsed: Parsed, vocabulary: Vocabulary) -> str:
    """The gravest part, or else what was understood, with each derived grade as its components give it."""
    if parsed.gravest.part and len(parsed.specimens) > 1:
        return f"Part {parsed.gravest.part}"
    report = parsed.report
    text = render(derive(Report(report.organ, report.procedure, report.findings, report.notes), vocabulary), vocabulary)
    return text if report.organ and not report.unclear and read_label(text, vocabulary).report else EXCLUDE


@lru_cache(maxsize=4)
def _wordings(vocabulary: Vocabulary) -> list[str]:
    return [wording for term in vocabulary.terms.values() for wording in (term.name, *term.synonyms)]
