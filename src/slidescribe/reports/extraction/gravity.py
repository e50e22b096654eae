"""Which of a report's specimens is the gravest."""

from collections.abc import Sequence

from slidescribe.reports.extraction.linking import Entry
from slidescribe.reports.extraction.organs import MOST_PLACES_TO_GO_WITHOUT_SAYING
from slidescribe.reports.extraction.reading import Reading
from slidescribe.reports.rows import Kind, Severity, Stance
from slidescribe.reports.vocabulary import Vocabulary

_OFTEN_INCIDENTAL = "Prostate"
"""Its cancers are often found by chance, in a specimen that was taken for another."""


def gravest_of(readings: Sequence[Reading], vocabulary: Vocabulary) -> Reading:
    return readings[0] if len(readings) == 1 else max(readings, key=lambda reading: _gravity(reading, vocabulary))


def named_severity(reading: Reading, vocabulary: Vocabulary) -> Severity:
    """That of the gravest term, leaving out a bare "tumor" and all that was not understood."""
    report = reading.report
    terms = (vocabulary.term(name, report.organ) for finding in report.findings for name in finding.terms)
    return max([term.severity for term in terms if term.name != "tumor"], default=Severity.NON_NEOPLASTIC)


def _gravity(reading: Reading, vocabulary: Vocabulary) -> tuple[object, ...]:
    """Among cancers, the main tumor is a primary one, in the resection, about which most is said."""
    report, severity = reading.report, named_severity(reading, vocabulary)
    at_least = Severity.UNKNOWN if report.unclear else Severity.NON_NEOPLASTIC
    if not report.findings:
        return at_least, False
    first = max(reading.entries, key=lambda entry: vocabulary.term(entry.term, report.organ).severity)
    term = vocabulary.term(first.term, report.organ)
    if severity < Severity.IN_SITU:
        return max(severity, at_least), True, term.stance is not Stance.ABSENT, _grade(first, vocabulary)
    organs = vocabulary.organs_of(term.name)
    commonest = organs[:1] if len(organs) <= MOST_PLACES_TO_GO_WITHOUT_SAYING else organs
    return (
        severity,
        term.role == "diagnosis" and term.severity is severity and term.stance is Stance.PRESENT,
        not first.mention.is_metastatic and not reading.is_beside_the_point,
        not organs or report.organ in organs,
        bool(report.organ),
        not term.generic,
        report.organ != _OFTEN_INCIDENTAL,
        report.organ in commonest,
        bool(reading.part.name or reading.header),
        reading.is_a_resection,
        report.procedure is not None and vocabulary.procedures[report.procedure].organ == report.organ,
        bool(first.values),
        bool(reading.part.name),
        _grade(first, vocabulary),
    )


def _grade(entry: Entry, vocabulary: Vocabulary) -> tuple[float, ...]:
    """Say how far up its scale each grade is, so that Gleason 4+3 outranks 3+4, and 3+5 both."""
    overall, highest = 0.0, 0.0
    for row in vocabulary.attributes.values() if entry.values else ():
        value = entry.values.get(row.name) or (row.derived(entry.values) if row.derived_from else None)
        if value and row.kind is Kind.ORDINAL and not row.extent and value in row.values:
            share = (row.values.index(value) + 1) / len(row.values)
            overall, highest = overall + share * bool(row.derived_from), max(highest, share)
    return overall, highest
