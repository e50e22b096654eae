"""What was said against what is true: each case's diagnosis and grades as classes, and their confusion matrices."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from slidescribe.reports.vocabulary import Attribute, Kind
from slidescribe.reports.words import capitalised
from slidescribe.scoring.case_score import NOT_STATED, CaseScore
from slidescribe.scoring.comparison import ComparedReport

WITHHELD, NO_DIAGNOSIS, NOT_UNDERSTOOD = "Withheld", "No diagnosis", "Not understood"
ANOTHER_ORGAN, OTHERS, OTHERS_WRONGLY = "Another organ", "Others", "Others, wrongly"
_LAST = (OTHERS, OTHERS_WRONGLY, ANOTHER_ORGAN, NOT_UNDERSTOOD, NOT_STATED, NO_DIAGNOSIS, WITHHELD)
MOST_CLASSES = 20
"""Of a matrix that can be read in print."""


class Diagnosis(NamedTuple):
    """The gravest finding in its organ: an adenocarcinoma of the lung is not one of the colon."""

    organ: str | None
    term: str

    def __str__(self) -> str:
        return f"{self.organ}: {self.term}" if self.organ else capitalised(self.term)


def diagnoses_of(case: CaseScore) -> tuple[Diagnosis | str, Diagnosis | str]:
    """The reference's and the prediction's, or why there is none. Unless both name an organ, they agree on it."""
    reference, prediction = case.comparison.reference, case.comparison.prediction
    organ = reference.organ_group
    given = WITHHELD if case.pair.is_withheld else _diagnosis(prediction, organ and (prediction.organ_group or organ))
    return _diagnosis(reference, organ), given


def _diagnosis(side: ComparedReport, organ: str | None) -> Diagnosis | str:
    if side.diagnosis is None:
        return NO_DIAGNOSIS
    # Unknown words may be anybody's name, and these classes go into print.
    is_known = any(finding.term == side.diagnosis for finding in side.report.findings)
    return Diagnosis(organ, side.diagnosis) if is_known else NOT_UNDERSTOOD


@dataclass(frozen=True)
class ConfusionMatrix:
    subject: str
    """Such as "Diagnosis" or "Grade group"."""
    rows: Sequence[str]
    columns: Sequence[str]
    """The references' classes and the predictions'. Both begin with the same real classes."""
    counts: Mapping[tuple[str, str], int]

    @classmethod
    def of(cls, subject: str, pairs: Iterable[tuple[str, str]], scale: Sequence[str] = ()) -> Self:
        """In the order of the `scale`, or of the alphabet. Beyond `MOST_CLASSES` the rarest are one class."""
        counts = Counter(pairs)
        true_cases, said_cases = (Counter(pair[side] for pair in counts.elements()) for side in (0, 1))
        names = sorted({*true_cases, *said_cases} - {*_LAST}, key=lambda n: (-true_cases[n], -said_cases[n], n))
        kept = names[:MOST_CLASSES]
        classes = [name for name in scale if name in kept] + sorted(set(kept) - set(scale))
        merged = Counter[tuple[str, str]]()
        for pair, count in counts.items():
            true, said = (name if name in kept or name in _LAST else OTHERS for name in pair)
            # Two rare classes that were confused must not meet on the diagonal.
            merged[true, OTHERS_WRONGLY if said == OTHERS and pair[0] != pair[1] else said] += count
        rows, columns = ([name for name in _LAST if any(pair[side] == name for pair in merged)] for side in (0, 1))
        return cls(subject, classes + rows, classes + columns, merged)


def diagnosis_matrices(cases: Sequence[CaseScore]) -> Iterator[ConfusionMatrix]:
    """One for all diagnoses. Where they are too many, one of the organs, and one for each organ's diagnoses."""
    pairs = [diagnoses_of(case) for case in cases]
    classes = {side for pair in pairs for side in pair if isinstance(side, Diagnosis)}
    is_one_organ = len({diagnosis.organ for diagnosis in classes}) == 1
    if is_one_organ or len(classes) <= MOST_CLASSES:
        name = _term if is_one_organ else str
        yield ConfusionMatrix.of("Diagnosis", ((name(true), name(said)) for true, said in pairs))
        return
    organs, by_organ = [], defaultdict(list)
    for case, (true, said) in zip(cases, pairs, strict=True):
        given = case.comparison.prediction.organ_group or NOT_STATED
        organs.append((case.organ, WITHHELD if case.pair.is_withheld else given))
        is_elsewhere = isinstance(said, Diagnosis) and said.organ != case.comparison.reference.organ_group
        by_organ[case.organ].append((_term(true), ANOTHER_ORGAN if is_elsewhere else _term(said)))
    yield ConfusionMatrix.of("Organ", organs)
    yield from (ConfusionMatrix.of(f"Diagnosis, {organ}", own) for organ, own in sorted(by_organ.items()))


def _term(diagnosis: Diagnosis | str) -> str:
    return capitalised(diagnosis.term) if isinstance(diagnosis, Diagnosis) else diagnosis


def grade_matrices(cases: Sequence[CaseScore], attributes: Mapping[str, Attribute]) -> Iterator[ConfusionMatrix]:
    """One for each grade among `attributes` that a reference states."""
    by_grade = defaultdict(list)
    for case in cases:
        for name, true, said, *_ in case.comparison.fields:
            if true is not None and name in attributes and attributes[name].kind is Kind.ORDINAL:
                given = WITHHELD if case.pair.is_withheld else NOT_STATED if said is None else capitalised(str(said))
                by_grade[name].append((capitalised(str(true)), given))
    for name, pairs in sorted(by_grade.items()):
        scale = [capitalised(str(value)) for value in attributes[name].values]
        yield ConfusionMatrix.of(capitalised(attributes[name].label), pairs, scale)
