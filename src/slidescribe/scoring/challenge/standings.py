"""Ranking teams by a weighted sum of their phases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from slidescribe.scoring.intervals import Difference, Estimate, Sample, estimate_weighted_sum, holm, paired_p_value
from slidescribe.scoring.scores import Scores

_TIED_TO_DIGITS = 12


@dataclass(frozen=True)
class Entrant:
    """A team or a method."""

    name: str
    results: Mapping[str, Scores] = field(repr=False)
    """By phase, on its cases in their order. A skipped phase is absent."""
    columns: Mapping[str, float | str] = field(default_factory=dict)
    """Further columns for the ranking, by heading, such as "Training (s)"."""


@dataclass(frozen=True)
class Standing:
    rank: int
    entrant: Entrant
    phase_scores: Mapping[str, float | None]
    final: Estimate
    lead: Difference | None
    """Over the next entrant down."""

    @property
    def name(self) -> str:
        return self.entrant.name


@dataclass(frozen=True)
class PairedTest:
    name: str
    other: str
    lead: Difference
    corrected_p_value: float
    """For the number of pairs."""


def final_score(phase_scores: Mapping[str, float | None], weights: Mapping[str, float]) -> float:
    """A skipped phase counts as 0."""
    return sum(weight * (phase_scores.get(phase) or 0.0) for phase, weight in weights.items())


def phase_scores(entrant: Entrant, weights: Mapping[str, float], metric: str) -> dict[str, float | None]:
    return {phase: scores.means[metric].value if (scores := entrant.results.get(phase)) else None for phase in weights}


def shared_ranks(scores: Mapping[str, float]) -> dict[str, int]:
    """Equal scores share a rank."""
    rounded = {name: round(score, _TIED_TO_DIGITS) for name, score in scores.items()}
    return {name: 1 + sum(other > score for other in rounded.values()) for name, score in rounded.items()}


def rank_entrants(entrants: Sequence[Entrant], weights: Mapping[str, float], metric: str) -> list[Standing]:
    """Best first."""
    by_phase = {entrant.name: phase_scores(entrant, weights, metric) for entrant in entrants}
    ranks = shared_ranks({name: final_score(scores, weights) for name, scores in by_phase.items()})
    ordered = sorted(entrants, key=lambda entrant: (ranks[entrant.name], entrant.name))
    return [
        Standing(
            rank=ranks[entrant.name],
            entrant=entrant,
            phase_scores=by_phase[entrant.name],
            final=estimate_weighted_sum(_differences(entrant, None, weights, metric)),
            lead=_lead(_differences(entrant, below, weights, metric)) if below else None,
        )
        for entrant, below in zip(ordered, [*ordered[1:], None], strict=True)
    ]


def paired_tests(standings: Sequence[Standing], weights: Mapping[str, float], metric: str) -> list[PairedTest]:
    """Of each entrant's final score against that of each below it."""
    pairs = list(combinations(standings, 2))
    leads = [_lead(_differences(one.entrant, other.entrant, weights, metric)) for one, other in pairs]
    corrected = holm([lead.p_value for lead in leads])
    return [PairedTest(a.name, b.name, lead, p) for (a, b), lead, p in zip(pairs, leads, corrected, strict=True)]


def _lead(differences: Sequence[Sample]) -> Difference:
    return Difference(estimate_weighted_sum(differences), paired_p_value(differences))


def _differences(entrant: Entrant, other: Entrant | None, weights: Mapping[str, float], metric: str) -> list[Sample]:
    """By phase, each case's score less the other's. Whoever is absent scores 0."""
    samples = []
    for phase, weight in weights.items():
        sides = [(1, entrant.results.get(phase)), (-1, other.results.get(phase) if other else None)]
        if present := [(sign, scores.per_case) for sign, scores in sides if scores]:
            signed = ([sign * case.metrics[metric] for case in cases] for sign, cases in present)
            patients = [case.pair.patient for case in present[0][1]]
            samples.append(Sample([sum(values) for values in zip(*signed, strict=True)], patients, weight))
    return samples
