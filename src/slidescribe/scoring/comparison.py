"""The inputs and the result of comparing a predicted report with its reference."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from slidescribe.reports.report import Report, Value
from slidescribe.reports.vocabulary import Severity


@dataclass(frozen=True, eq=False, slots=True)
class StatedFinding:
    """One finding, or one stretch of unclear text, which only the same words can match."""

    term: str
    severity: Severity
    ancestors: tuple[str, ...]
    """Nearest first."""
    leans_to: str | None
    """The term that is favored, or suspected, without being asserted."""
    details: Mapping[str, Value]
    weight: float
    denies: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, slots=True)
class ComparedReport:
    """The reference or the prediction."""

    report: Report
    """Its label, or its gravest specimen where it gives none."""
    organ_group: str | None
    """The organ, or what it is a part of: the colorectum for the rectum."""
    claims: tuple[StatedFinding, ...]
    """By falling weight."""
    severity: Severity
    """Unknown where there is no claim."""
    contradicts_itself: bool
    is_gravest_of_several: bool
    """The text has further specimens that differ, and are not compared."""

    @property
    def diagnosis(self) -> str | None:
        return self.claims[0].term if self.claims else None

    @property
    def further_findings(self) -> tuple[str, ...] | None:
        return tuple(sorted([claim.term for claim in self.claims[1:]])) or None

    def reaches(self, severity: Severity) -> bool | None:
        """None where the report does not say."""
        return None if self.severity is Severity.UNKNOWN else self.severity >= severity


class FieldPair(NamedTuple):
    """One field's value in the reference and in the prediction. It is None where it is not stated."""

    name: str
    reference: Value | None
    prediction: Value | None
    ranks: tuple[int, int] | None = None
    """For a grade that both state: their places on its scale."""
    error: float | None = None
    """For a quantity that both state: prediction minus reference."""

    @property
    def right(self) -> bool:
        return self.reference == self.prediction


@dataclass(frozen=True, eq=False, slots=True)
class ReportComparison:
    reference: ComparedReport
    prediction: ComparedReport
    clinical: float
    exact: bool
    partners: Mapping[int, tuple[StatedFinding, Sequence[FieldPair]]]
    """By the position of a reference's claim: the predicted one that is paired with it, and their details."""
    notes: Sequence[FieldPair]
    missed_cancer: bool
    """The reference has an in situ or invasive cancer, and the prediction has neither."""
    overcalled: bool
    """The prediction is premalignant or worse, and graver than the reference."""
    over_specified: bool
    """The prediction asserts a narrower term than the reference."""

    @property
    def fields(self) -> tuple[FieldPair, ...]:
        """All that either side states."""
        return tuple(field for field in self._fields() if field.reference is not None or field.prediction is not None)

    def _fields(self) -> Iterator[FieldPair]:
        reference, prediction = self.reference, self.prediction
        yield FieldPair("organ", reference.report.organ, prediction.report.organ)
        yield FieldPair("procedure", reference.report.procedure, prediction.report.procedure)
        yield FieldPair("diagnosis", reference.diagnosis, prediction.diagnosis)
        yield FieldPair("further_findings", reference.further_findings, prediction.further_findings)
        for position, claim in enumerate(reference.claims):
            if position in self.partners:
                partner, details = self.partners[position]
                yield FieldPair("favored", claim.leans_to, partner.leans_to)
                yield from details
            else:
                yield FieldPair("favored", claim.leans_to, None)
                yield from (FieldPair(name, value, None) for name, value in claim.details.items())
        yield from self.notes
