"""Giving like cases like labels. No tissue shows whether a pathologist added "negative for dysplasia"."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

from slidescribe.reports.report import Finding, Report
from slidescribe.reports.rules import contradictions
from slidescribe.reports.vocabulary import Kind, Severity, Stance, Vocabulary

Variant = TypeVar("Variant")


def harmonised(counts: Mapping[Report, int], vocabulary: Vocabulary) -> dict[Report, Report]:
    """Map each label to one with its cohort's usual name for the procedure, and its diagnosis's usual negatives."""

    def procedure_key(report: Report) -> Hashable:
        return report.organ, _one_name(report.procedure, vocabulary)

    parts = {report: _split(report, vocabulary) for report in counts}
    keys = {report: (report.organ, *_graded(stated, vocabulary)) for report, (stated, _) in parts.items()}
    procedures = _commonest((procedure_key(report), report.procedure, n) for report, n in counts.items())
    negatives = _commonest((keys[report], parts[report][1], n) for report, n in counts.items())
    alike = {}
    for report, (stated, own) in parts.items():
        alike[report] = named = replace(report, procedure=procedures[procedure_key(report)])
        if (usual := negatives[keys[report]]) != own:
            changed = replace(named, findings=stated + usual)
            alike[report] = named if contradictions(changed, vocabulary) else changed
    return alike


def essence(report: Report, vocabulary: Vocabulary) -> Report:
    """The label with one name for its procedure, and without the negatives that go without saying beside a diagnosis.

    "No tumor present" is a diagnosis. Where there is none, the negatives are all that is said, in whatever order.
    """
    denied = {one: _severity_denied(one, report.organ, vocabulary) for one in report.findings}
    findings = [one for one in report.findings if denied[one] < Severity.PREMALIGNANT]
    terms = (vocabulary.term(one.term, report.organ) for one in findings)
    if all(term.stance is Stance.ABSENT and not term.negates for term in terms):
        findings = sorted(report.findings, key=lambda one: (-denied[one], one.term))
    return replace(report, procedure=_one_name(report.procedure, vocabulary), findings=tuple(findings))


def _one_name(procedure: str | None, vocabulary: Vocabulary) -> str | None:
    row = vocabulary.procedures.get(procedure or "")
    return (row and row.same_as) or procedure


def _split(report: Report, vocabulary: Vocabulary) -> tuple[tuple[Finding, ...], tuple[Finding, ...]]:
    """Part the findings from the negatives that go without saying: a growth that is not named is not there."""
    first, others = report.findings[:1], report.findings[1:]
    implied = tuple(one for one in others if _severity_denied(one, report.organ, vocabulary) >= Severity.PREMALIGNANT)
    return first + tuple(one for one in others if one not in implied), implied


def _severity_denied(finding: Finding, organ: str | None, vocabulary: Vocabulary) -> Severity:
    """Unknown for a finding that denies nothing."""
    term = vocabulary.term(finding.term, organ)
    is_a_denial = term.stance is Stance.ABSENT
    return vocabulary.term(term.about, organ).severity if term.about and is_a_denial else Severity.UNKNOWN


def _graded(findings: Iterable[Finding], vocabulary: Vocabulary) -> Iterator[Finding]:
    for finding in findings:
        grades = (pair for pair in finding.attributes if vocabulary.attribute(pair[0]).kind is not Kind.QUANTITY)
        yield replace(finding, attributes=tuple(grades))


def _commonest(votes: Iterable[tuple[Hashable, Variant, int]]) -> dict[Hashable, Variant]:
    tallies: dict[Hashable, Counter[Variant]] = defaultdict(Counter)
    for key, variant, count in votes:
        tallies[key][variant] += count
    return {key: max(tally, key=lambda variant: (tally[variant], repr(variant))) for key, tally in tallies.items()}
