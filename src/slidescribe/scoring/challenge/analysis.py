"""The paper's error analysis of one phase: by organ, institution and rare diagnosis, confusions and worst cases."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from slidescribe.scoring.comparison import Reading
from slidescribe.scoring.scores import CaseScore, Scores

RARE_BELOW_CASES = 10
WORST_CASES = 5
NOT_STATED = "Not stated"

Diagnosis = tuple[str | None, str | None]
"""Organ and term: lymphoma may be common in the stomach and rare in the lung."""


@dataclass(frozen=True)
class Group:
    """Some of a phase's cases, with each entrant's mean of each metric on them."""

    label: str
    cases: int
    means: Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Confusion:
    organ: str
    reference: str
    prediction: str
    missed_cancer: bool
    cases: Mapping[str, int]
    """By entrant."""

    @property
    def total(self) -> int:
        return sum(self.cases.values())


@dataclass(frozen=True)
class PhaseAnalysis:
    results: Mapping[str, Scores]
    """By entrant, the best in this phase first."""
    by_organ: Sequence[Group]
    by_organ_without_rare: Sequence[Group]
    by_rare_diagnosis: Sequence[Group]
    by_institution: Sequence[Group]
    confusions: Sequence[Confusion]
    worst_cases: Mapping[str, Sequence[CaseScore]]


def count_diagnoses(references: Sequence[Reading]) -> Counter[Diagnosis]:
    """How many cases have each diagnosis, as their main finding or as a further one."""
    return Counter(
        (reading.report.organ, term) for reading in references for term in {claim.term for claim in reading.claims}
    )


def analyse_phase(results: Mapping[str, Scores], metric: str, counts: Counter[Diagnosis]) -> PhaseAnalysis:
    """`counts` are those of the whole data set."""

    def is_rare(case: CaseScore) -> bool:
        reference = case.comparison.reference
        return 0 < counts[reference.report.organ, reference.diagnosis] < RARE_BELOW_CASES

    def rare_diagnosis(case: CaseScore) -> str | None:
        return f"{_organ(case)}: {case.comparison.reference.diagnosis}" if is_rare(case) else None

    ranked = dict(sorted(results.items(), key=lambda item: -item[1].means[metric].value))
    return PhaseAnalysis(
        results=ranked,
        by_organ=_groups(ranked, _organ),
        by_organ_without_rare=_groups(ranked, lambda case: None if is_rare(case) else _organ(case)),
        by_rare_diagnosis=_groups(ranked, rare_diagnosis),
        by_institution=_groups(ranked, lambda case: case.pair.site or NOT_STATED),
        confusions=_confusions(ranked),
        worst_cases={name: _worst_cases(scores, metric) for name, scores in ranked.items()},
    )


def _organ(case: CaseScore) -> str:
    return case.comparison.reference.report.organ or NOT_STATED


def _groups(results: Mapping[str, Scores], label_of: Callable[[CaseScore], str | None]) -> list[Group]:
    """The largest first. Cases labelled None are in no group."""
    rows = defaultdict(list)
    for row, case in enumerate(next((scores.per_case for scores in results.values()), ())):
        if (label := label_of(case)) is not None:
            rows[label].append(row)
    groups = [
        Group(label, len(members), {name: _means(scores, members) for name, scores in results.items()})
        for label, members in rows.items()
    ]
    return sorted(groups, key=lambda group: (-group.cases, group.label))


def _means(scores: Scores, rows: Sequence[int]) -> dict[str, float]:
    return {metric: fmean([scores.per_case[row].metrics[metric] for row in rows]) for metric in scores.means}


def _confusions(results: Mapping[str, Scores]) -> list[Confusion]:
    counts: dict[tuple[str, str, str, bool], Counter[str]] = defaultdict(Counter)
    for name, scores in results.items():
        for case in scores.per_case:
            expected, given = case.comparison.reference.diagnosis, case.comparison.prediction.diagnosis
            if expected != given:
                mistake = (_organ(case), expected or NOT_STATED, given or NOT_STATED, case.comparison.missed_cancer)
                counts[mistake][name] += 1
    confusions = [Confusion(*mistake, cases) for mistake, cases in sorted(counts.items())]
    return sorted(confusions, key=lambda confusion: -confusion.total)


def _worst_cases(scores: Scores, metric: str) -> list[CaseScore]:
    """Each mistake once, however many cases repeat it."""
    wrong = {case.comparison: case for case in reversed(scores.per_case) if not case.comparison.exact}

    def merit(case: CaseScore) -> tuple[float, bool, str]:
        return case.metrics[metric], not case.comparison.missed_cancer, case.pair.id

    return sorted(wrong.values(), key=merit)[:WORST_CASES]
