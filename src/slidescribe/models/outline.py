"""A report's outline: its fields, with a mark in place of each quantity that is to be measured."""

from collections.abc import Callable, Container
from dataclasses import replace
from functools import lru_cache

from slidescribe.reports.report import Finding, Report, Value
from slidescribe.reports.rules import severity_of
from slidescribe.reports.vocabulary import Severity, Vocabulary

MEASURED = "measured"
CACHED_REPORTS = 2**14


def outline_of(report: Report, quantities: Container[str]) -> Report:
    return _rewritten(report, lambda _, name, value: MEASURED if name in quantities else value)


def filled(outline: Report, measure: Callable[[Finding, str], Value | None]) -> Report:
    """Put in what `measure` gives for a finding, without its marks, and an attribute. None leaves the quantity out."""
    return _rewritten(
        outline, lambda finding, name, value: measure(_unmarked(finding), name) if value == MEASURED else value
    )


@lru_cache(CACHED_REPORTS)
def without_marks(outline: Report) -> Report:
    return replace(outline, findings=tuple(map(_unmarked, outline.findings)))


def marked(outline: Report) -> list[str]:
    """The attributes that are still to be measured."""
    return [name for finding in outline.findings for name, value in finding.attributes if value == MEASURED]


@lru_cache(CACHED_REPORTS)
def outline_severity(outline: Report, vocabulary: Vocabulary) -> Severity:
    return severity_of(without_marks(outline), vocabulary)


def _unmarked(finding: Finding) -> Finding:
    return replace(finding, attributes=tuple(pair for pair in finding.attributes if pair[1] != MEASURED))


def _rewritten(report: Report, new_value: Callable[[Finding, str, Value], Value | None]) -> Report:
    def rewrite(finding: Finding) -> Finding:
        values = ((name, new_value(finding, name, value)) for name, value in finding.attributes)
        return replace(finding, attributes=tuple((name, value) for name, value in values if value is not None))

    return replace(report, findings=tuple(map(rewrite, report.findings)))
