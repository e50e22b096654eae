"""The paper's error analysis of one phase: by organ, institution and rare diagnosis, confusions and worst cases."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass
from statistics import fmean

from slidescribe.scoring.comparison import ComparedReport
from slidescribe.scoring.scores import CaseScore, Scores

RARE_BELOW_CASES = 10
WORST_CASES = 5
NOT_STATED = "Not stated"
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
    whole: Group
    by_organ: Sequence[Group]
    by_organ_without_rare: Sequence[Group]
    by_rare_diagnosis: Sequence[Group]
    by_institution: Sequence[Group]
    by_familiarity: Sequence[Group]
    """The institutions in the training reports, against the new ones."""
    confusions: Sequence[Confusion]
    worst_cases: Mapping[str, Sequence[CaseScore]]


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
        return f"{_organ(case)}: {case.comparison.reference.diagnosis}" if dataset.is_rare(case) else None

    ranked = dict(sorted(results.items(), key=lambda item: -item[1].means[metric].value))
    return PhaseAnalysis(
        results=ranked,
        whole=_group(ranked, "All cases", range(len(_any_cases(ranked)))),
        by_organ=_groups(ranked, _organ),
        by_organ_without_rare=_groups(ranked, lambda case: None if dataset.is_rare(case) else _organ(case)),
        by_rare_diagnosis=_groups(ranked, rare_diagnosis),
        by_institution=_groups(ranked, lambda case: case.pair.site or NOT_STATED),
        by_familiarity=_groups(ranked, dataset.familiarity),
        confusions=_confusions(ranked),
        worst_cases={name: _worst_cases(scores, metric) for name, scores in ranked.items()},
    )


def _organ(case: CaseScore) -> str:
    return case.comparison.reference.organ_group or NOT_STATED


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

    def rank(case: CaseScore) -> tuple[float, bool, str]:
        return case.metrics[metric], not case.comparison.missed_cancer, case.pair.id

    return sorted(wrong.values(), key=rank)[:WORST_CASES]
