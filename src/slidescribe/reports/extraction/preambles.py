"""Dropping what only seems a specimen: a letterhead, a request, or a list whose letters the diagnosis lacks."""

from collections.abc import Callable, Sequence
from functools import partial

from slidescribe.reports.extraction.assembly import ExtractedSpecimen, named_severity
from slidescribe.reports.extraction.concepts import Concept
from slidescribe.reports.extraction.entries import Statement
from slidescribe.reports.extraction.narrative import has_a_clinical_cue
from slidescribe.reports.vocabulary import Severity, Stance, Vocabulary

StatementsOf = Callable[[Sequence[Concept]], Sequence[Statement]]


def without_preambles(
    readings: list[ExtractedSpecimen], statements_of: StatementsOf, vocabulary: Vocabulary
) -> list[ExtractedSpecimen]:
    if len(readings) == 1:
        return readings
    severity = partial(named_severity, vocabulary=vocabulary)
    candidates = [one for one in readings if _has_a_diagnosis(one, vocabulary)]
    diagnosed = [one for one in candidates if one.part.has("diagnosis")]
    has_heading = bool(diagnosed)
    diagnosed = diagnosed or [one for one in candidates if one.part.headers or one.part.name]
    gravest = max(map(severity, diagnosed), default=Severity.NON_NEOPLASTIC)
    styles = {one.part.name[0].isdecimal() for one in diagnosed if one.part.name}

    # A conclusion with no letters may sum up biopsies that the text above it diagnoses one by one.
    described = [one for one in readings if one.part.name and one.report.findings and not one.part.has("diagnosis")]
    described = [one for one in described if one.part.has("microscopy") or one.part.has("untitled")]
    is_a_conclusion = (
        not styles
        and len(described) > 1
        and not any(one.is_a_resection for one in readings)
        and max(map(severity, described)) == gravest
    )

    def counts(reading: ExtractedSpecimen) -> bool:
        part, report = reading.part, reading.report
        if not diagnosed or (part.name and part.name[0].isdecimal() in styles):
            return True
        if is_a_conclusion and reading in described:
            return True
        if has_heading and not (part.has("diagnosis") or part.has("amendment")):
            return not part.has("specimen") and severity(reading) > max(gravest, Severity.PREMALIGNANT)
        if reading is readings[0] and _is_a_request(reading, statements_of, vocabulary):
            return False
        is_a_specimen = bool(part.name or report.procedure) and bool(report.unclear)
        return is_a_specimen or any(not vocabulary.term(one.term).placeholder for one in report.findings)

    return [reading for reading in readings if counts(reading)] or readings


def _is_a_request(reading: ExtractedSpecimen, statements_of: StatementsOf, vocabulary: Vocabulary) -> bool:
    """Whether the text above the first header only asks: "Diarrhea, rule out colitis"."""
    part, terms = reading.part, (vocabulary.term(one.term) for one in reading.report.findings)
    if part.name or part.headers or any(term.stance is Stance.PRESENT and not term.unspecific for term in terms):
        return False
    return any(has_a_clinical_cue(statements_of(one.concepts), vocabulary) for one in part.passages)


def _has_a_diagnosis(reading: ExtractedSpecimen, vocabulary: Vocabulary) -> bool:
    """Whether it has findings, and not only a cancer's feature whose cancer stands elsewhere."""
    terms = (vocabulary.term(finding.term) for finding in reading.report.findings)
    return any(term.role == "diagnosis" or term.severity < Severity.MALIGNANT for term in terms)
