"""The paper's error analysis of one phase: by organ, institution and rare diagnosis, confusions and worst cases."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from statistics import fmean

from slidescribe.scoring.case_score import NOT_STATED, CaseScore
from slidescribe.scoring.challenge.standings import shared_ranks
from slidescribe.scoring.comparison import ComparedReport
from slidescribe.scoring.scores import Scores

RARE_BELOW_CASES = 10
WORST_CASES, HARDEST_CASES = 5, 10
KNOWN_INSTITUTIONS, NEW_INSTITUTIONS = "Institutions in training", "New institutions"

Diagnosis = tuple[str | None, str | None]
"""Organ and term: lymphoma may be common in the stomach and rare in the lung."""


@dataclass(frozen=True)
class Group:
    """A subgroup of a phase's cases, with each entrant's mean of each metric on them."""

    label: str
    cases: int
    means: Mapping[str, Mapping[str, float]]


@dataclass(frozen=True)
class Confusion:
    organ: str
    reference: str
    prediction: str
    other_organ: str
    """The prediction's, where that is not the reference's. Otherwise empty."""
    missed_cancer: bool
    cases: Mapping[str, int]
    """By entrant."""
    distinct_cases: int
    """Those in which any entrant made it."""


@dataclass(frozen=True)
class WorstCase:
    case: CaseScore
    others: float | None
    """The mean score of the other entrants on it."""


@dataclass(frozen=True)
class HardCase:
    case: CaseScore
    """Any entrant's, for its id and reference."""
    mean: float
    wrong: Sequence[str]
    """The entrants that gave another diagnosis."""


@dataclass(frozen=True)
class PhaseAnalysis:
    results: Mapping[str, Scores]
    """By entrant, the best in this phase first."""
    ranks: Mapping[str, int]
    whole: Group
    by_organ: Sequence[Group]
    by_organ_without_rare: Sequence[Group]
    by_rare_diagnosis: Sequence[Group]
    by_institution: Sequence[Group]
    by_familiarity: Sequence[Group]
    """The institutions in the training reports, against the new ones."""
    confusions: Sequence[Confusion]
    hardest_cases: Sequence[HardCase]
    worst_cases: Mapping[str, Sequence[WorstCase]]


@dataclass(frozen=True)
class DatasetFacts:
    """The counts of diagnoses over all splits, and the sites of the training set."""

    diagnoses: Counter[Diagnosis]
    training_sites: Set[str]

    def is_rare(self, case: CaseScore) -> bool:
        reference = case.comparison.reference
        return 0 < self.diagnoses[reference.organ_group, reference.diagnosis] < RARE_BELOW_CASES

    def familiarity(self, case: CaseScore) -> str | None:
        if not (case.pair.site and self.training_sites):
            return None
        return KNOWN_INSTITUTIONS if case.pair.site in self.training_sites else NEW_INSTITUTIONS


def count_diagnoses(references: Sequence[ComparedReport]) -> Counter[Diagnosis]:
    """How many cases have each diagnosis, as their main finding or as a further one."""
    return Counter(
        (reading.organ_group, term) for reading in references for term in {claim.term for claim in reading.claims}
    )


def analyse_phase(results: Mapping[str, Scores], metric: str, dataset: DatasetFacts) -> PhaseAnalysis:
    def rare_diagnosis(case: CaseScore) -> str | None:
        return f"{case.organ}: {case.comparison.reference.diagnosis}" if dataset.is_rare(case) else None

    ranked = dict(sorted(results.items(), key=lambda item: -item[1].means[metric].value))
    by_case = zip(*(scores.per_case for scores in ranked.values()), strict=True)
    totals = [math.fsum(case.metrics[metric] for case in cases) for cases in by_case]
    return PhaseAnalysis(
        results=ranked,
        ranks=shared_ranks({name: scores.means[metric].value for name, scores in ranked.items()}),
        whole=_group(ranked, "All cases", range(len(_any_cases(ranked)))),
        by_organ=_groups(ranked, lambda case: case.organ),
        by_organ_without_rare=_groups(ranked, lambda case: None if dataset.is_rare(case) else case.organ),
        by_rare_diagnosis=_groups(ranked, rare_diagnosis),
        by_institution=_groups(ranked, lambda case: case.site),
        by_familiarity=_groups(ranked, dataset.familiarity),
        confusions=_confusions(ranked),
        hardest_cases=_hardest_cases(ranked, totals),
        worst_cases={name: _worst_cases(scores, metric, totals, len(ranked) - 1) for name, scores in ranked.items()},
    )


def _groups(results: Mapping[str, Scores], label_of: Callable[[CaseScore], str | None]) -> list[Group]:
    """The largest first. Cases labelled None are in no group."""
    rows = defaultdict(list)
    for row, case in enumerate(_any_cases(results)):
        if (label := label_of(case)) is not None:
            rows[label].append(row)
    groups = [_group(results, label, members) for label, members in rows.items()]
    return sorted(groups, key=lambda group: (-group.cases, group.label))


def _any_cases(results: Mapping[str, Scores]) -> Sequence[CaseScore]:
    """All entrants have the same references, in the same order."""
    return next((scores.per_case for scores in results.values()), ())


def _group(results: Mapping[str, Scores], label: str, rows: Sequence[int]) -> Group:
    return Group(label, len(rows), {name: _means(scores, rows) for name, scores in results.items()})


def _means(scores: Scores, rows: Sequence[int]) -> dict[str, float]:
    return {metric: fmean([scores.per_case[row].metrics[metric] for row in rows]) for metric in scores.means}


def _confusions(results: Mapping[str, Scores]) -> list[Confusion]:
    """The one in most cases first."""
    rows: dict[tuple[str, str, str, str, bool], dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))
    for name, scores in results.items():
        for row, case in enumerate(scores.per_case):
            if _is_confused(case):
                expected, given = case.comparison.reference.diagnosis, case.comparison.prediction.diagnosis
                mistake = (case.organ, expected or NOT_STATED, given or NOT_STATED, _other_organ(case))
                rows[*mistake, case.comparison.missed_cancer][name].append(row)
    confusions = [
        Confusion(*mistake, {name: len(own) for name, own in made.items()}, len(set().union(*made.values())))
        for mistake, made in sorted(rows.items())
    ]
    return sorted(confusions, key=lambda confusion: (-confusion.distinct_cases, -sum(confusion.cases.values())))


def _is_confused(case: CaseScore) -> bool:
    return case.comparison.reference.diagnosis != case.comparison.prediction.diagnosis or bool(_other_organ(case))


def _other_organ(case: CaseScore) -> str:
    """Unless both sides name an organ, they agree on it."""
    expected, given = case.comparison.reference.organ_group, case.comparison.prediction.organ_group
    return given if expected and given and given != expected else ""


def _hardest_cases(results: Mapping[str, Scores], totals: Sequence[float]) -> list[HardCase]:
    """Those with the lowest mean score, of the cases in which most of several entrants gave another diagnosis."""
    cases, hardest = _any_cases(results), []
    for row in sorted(range(len(cases)), key=lambda row: (totals[row], cases[row].pair.id)):
        wrong = [name for name, scores in results.items() if _is_confused(scores.per_case[row])]
        if len(wrong) > max(1, len(results) / 2):
            hardest.append(HardCase(cases[row], totals[row] / len(results), wrong))
    return hardest[:HARDEST_CASES]


def _worst_cases(scores: Scores, metric: str, totals: Sequence[float], rivals: int) -> list[WorstCase]:
    """Where it is furthest below the others, since the lowest scores tie and are often everybody's.

    Each kind of mistake is there once, however many cases repeat it.
    """

    def rank(one: WorstCase) -> tuple[float, float, bool, str]:
        score = one.case.metrics[metric]
        return score - (one.others or 0), score, not one.case.comparison.missed_cancer, one.case.pair.id

    wrong = (
        WorstCase(case, (total - case.metrics[metric]) / rivals if rivals else None)
        for case, total in zip(scores.per_case, totals, strict=True)
        if not case.comparison.exact
    )
    by_kind: dict[object, WorstCase] = {}
    for one in sorted(wrong, key=rank):
        comparison = one.case.comparison
        fields = frozenset(field.name for field in comparison.fields if not field.right)
        by_kind.setdefault((comparison.reference.diagnosis, comparison.prediction.diagnosis, fields), one)
        if len(by_kind) == WORST_CASES:
            break
    return list(by_kind.values())
