"""From outlines' probabilities to those of their fields, and to the best guess."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

from slidescribe.models.outline import CACHED_REPORTS, outline_severity, without_marks
from slidescribe.reports.report import Report, Value
from slidescribe.reports.vocabulary import Kind, Severity, Vocabulary

ORGAN, DIAGNOSIS, GRADE = "organ", "diagnosis", "grade"


class Field(NamedTuple):
    """One statement of a report. A grade or a type is a statement about a finding."""

    name: str
    value: Value
    finding: str | None = None

    @property
    def kind(self) -> str:
        return GRADE if self.finding else self.name


class Statements(NamedTuple):
    is_cancer: bool
    organ: str | None
    organ_group: str | None
    """The colon and the rectum are one."""
    terms: tuple[str, ...]
    fields: tuple[Field, ...]


@lru_cache(CACHED_REPORTS)
def statements_of(outline: Report, vocabulary: Vocabulary) -> Statements:
    terms = tuple(sorted(finding.term for finding in outline.findings))
    grades = (
        Field(name, value, finding.term)
        for finding in without_marks(outline).findings
        for name, row in vocabulary.attributes.items()
        if row.kind is not Kind.QUANTITY and (value := finding.get(name)) is not None
    )
    organ = vocabulary.organs.get(outline.organ or "")
    return Statements(
        is_cancer=outline_severity(outline, vocabulary) >= Severity.IN_SITU,
        organ=outline.organ,
        organ_group=(organ and organ.part_of) or outline.organ,
        terms=terms,
        fields=(*([Field(ORGAN, outline.organ)] if outline.organ else []), Field(DIAGNOSIS, terms), *grades),
    )


class BestGuess(NamedTuple):
    best: Report
    outlines: dict[Report, float]
    """Scaled so that the cancers among them agree with the probability of cancer."""
    fields: dict[Field, float]
    """Of the best guess. Each adds up the outlines that state it."""


def cancer_share(outlines: Mapping[Report, float], unlisted_share: float, vocabulary: Vocabulary) -> float:
    """The uncalibrated probability of cancer. `unlisted_share` of the probability that no outline has counts too."""
    listed = sum(chance for outline, chance in outlines.items() if statements_of(outline, vocabulary).is_cancer)
    return min(1.0, listed + unlisted_share * max(0.0, 1 - sum(outlines.values())))


def decide(outlines: Mapping[Report, float], share: float, cancer: float, vocabulary: Vocabulary) -> BestGuess:
    """First cancer or not. Then the outline that has most right, on average, of the organ, the diagnosis and the whole.

    `share` is the outlines' own probability of cancer, and `cancer` the calibrated one.
    """
    scale = {True: cancer / max(share, 1e-12), False: (1 - cancer) / max(1 - share, 1e-12)}
    stated = [statements_of(outline, vocabulary) for outline in outlines]
    # No outline is likelier than its side, even where rounding has left that side no share to scale by.
    chances = [
        min(cancer if one.is_cancer else 1 - cancer, chance * scale[one.is_cancer])
        for chance, one in zip(outlines.values(), stated, strict=True)
    ]
    totals: dict[object, float] = defaultdict(float)
    for chance, one in zip(chances, stated, strict=True):
        totals[one.organ_group] += chance
        totals[one.organ, one.terms] += chance

    def merit(number: int) -> tuple[bool, float]:
        one = stated[number]
        is_likely = (cancer if one.is_cancer else 1 - cancer) >= 0.5 - 1e-9
        return is_likely, totals[one.organ_group] + totals[one.organ, one.terms] + chances[number]

    best = max(range(len(stated)), key=merit)
    fields = {
        field: sum(chance for chance, one in zip(chances, stated, strict=True) if field in one.fields)
        for field in stated[best].fields
    }
    return BestGuess(list(outlines)[best], dict(zip(outlines, chances, strict=True)), fields)
