"""A report's fields as plain data, with what the vocabulary knows about them: the JSON of `lint` and `export`."""

from typing import Any

from slidescribe.reports.report import OTHER, Finding, Report
from slidescribe.reports.rules import severity_of
from slidescribe.reports.vocabulary import Vocabulary

Json = dict[str, Any]


def fields_as_json(report: Report, vocabulary: Vocabulary) -> Json:
    return {
        "organ": report.organ,
        "procedure": report.procedure,
        "findings": [_finding_as_json(finding, report.organ, vocabulary) for finding in report.findings],
        "notes": dict(report.notes),
        "unrecognised": list(report.unrecognised),
        "details": [{"kind": kind, "text": text} for kind, text in report.details if kind != OTHER],
        "doubt": report.doubt,
        "severity": severity_of(report, vocabulary).label,
        "topography": topography(report, vocabulary),
    }


def topography(report: Report, vocabulary: Vocabulary) -> str | None:
    organ = vocabulary.organs.get(report.organ or "")
    return organ.code if organ else None


def _finding_as_json(finding: Finding, organ: str | None, vocabulary: Vocabulary) -> Json:
    term = vocabulary.term(finding.term, organ)
    return {
        "term": finding.term,
        "stance": term.stance.value,
        "favored": finding.favored,
        "attributes": dict(finding.attributes),
        "accompanied_by": list(finding.accompanied_by),
        "severity": term.severity.label,
        "morphology": term.code,
    }
