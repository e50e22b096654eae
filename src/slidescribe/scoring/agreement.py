"""Agreement with the references: accuracy by field, sensitivity and specificity, kappa and errors of quantities."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from statistics import fmean

import numpy as np

from slidescribe.reports.vocabulary import Severity
from slidescribe.scoring.case_score import CaseScore
from slidescribe.scoring.comparison import ReportComparison
from slidescribe.scoring.intervals import Estimate, estimate_means

Observations = dict[tuple[str, str], float | bool]
"""What one case adds to `Agreement`, by the group and the name that it goes under."""

_MALIGNANT_FROM = {"": Severity.MALIGNANT, "_with_in_situ": Severity.IN_SITU}


@dataclass(frozen=True)
class Kappa:
    value: float | None
    """None where both sides only ever give one grade."""
    cases: int


@dataclass(frozen=True)
class Agreement:
    """A measure that no case has data for is left out."""

    accuracy: Mapping[str, Estimate]
    """By field, over the cases whose reference states it."""
    malignancy: Mapping[str, Estimate]
    """Sensitivity and specificity for invasive cancer, and again with in situ cancer counted in."""
    kappa: Mapping[str, Kappa]
    """Quadratic, by grade, over the findings where both sides state it."""
    error: Mapping[str, Estimate]
    """Mean absolute error, by quantity and in its unit, over the cases where both sides state it."""
    bias: Mapping[str, Estimate]
    """Mean of prediction minus reference."""
    rates: Mapping[str, Estimate]
    """Shares of all cases: contradiction, over_specification and overcall."""


def measure_agreement(cases: Sequence[CaseScore]) -> Agreement:
    observe = cache(_observe)
    cells: dict[tuple[str, str], dict[int, float]] = defaultdict(dict)
    ranks = defaultdict(list)
    for row, case in enumerate(cases):
        observations, grades = observe(case.comparison, case.pair.is_withheld)
        for key, value in observations.items():
            cells[key][row] = value
        for name, pair in grades:
            ranks[name].append(pair)
    table = np.full((len(cases), len(cells)), np.nan)
    for column, by_row in zip(table.T, cells.values(), strict=True):
        column[list(by_row)] = list(by_row.values())
    shares = {column for column, (group, _) in enumerate(cells) if group not in ("error", "bias")}
    estimates = estimate_means(table, [case.pair.patient for case in cases], shares)
    groups: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for (group, name), estimate in zip(cells, estimates, strict=True):
        groups[group][name] = estimate
    return Agreement(
        accuracy=_commonest_first(groups["accuracy"]),
        malignancy=dict(sorted(groups["malignancy"].items())),
        kappa={name: Kappa(quadratic_kappa(pairs), len(pairs)) for name, pairs in sorted(ranks.items())},
        error=_commonest_first(groups["error"]),
        bias=_commonest_first(groups["bias"]),
        rates=groups["rates"],
    )


def quadratic_kappa(ranks: Sequence[tuple[int, int]]) -> float | None:
    """Cohen's kappa with squared distances as weights, which the two sides' moments suffice for."""
    reference, prediction = np.array(ranks, dtype=float).T
    by_chance = reference.var() + prediction.var() + (reference.mean() - prediction.mean()) ** 2
    return float(1 - np.mean((reference - prediction) ** 2) / by_chance) if by_chance else None


def _observe(comparison: ReportComparison, is_withheld: bool) -> tuple[Observations, list[tuple[str, tuple[int, int]]]]:
    """Give one case's observations, and both sides' ranks in each grade."""
    observations: Observations = {
        ("rates", "contradiction"): comparison.prediction.contradicts_itself,
        ("rates", "over_specification"): comparison.over_specified,
        ("rates", "overcall"): comparison.overcalled,
    }
    for suffix, severity in _MALIGNANT_FROM.items():
        if (expected := comparison.reference.reaches(severity)) is not None:
            # Giving no diagnosis is right on neither side.
            right = not is_withheld and comparison.prediction.reaches(severity) is expected
            observations["malignancy", ("sensitivity" if expected else "specificity") + suffix] = right
    errors, grades = defaultdict(list), []
    for field in comparison.fields:
        if field.reference is not None:
            observations["accuracy", field.name] = field.right and observations.get(("accuracy", field.name), True)
        if field.error is not None:
            errors[field.name].append(field.error)
        if field.ranks:
            grades.append((field.name, field.ranks))
    for name, signed in errors.items():
        observations["error", name], observations["bias", name] = fmean(map(abs, signed)), fmean(signed)
    return observations, grades


def _commonest_first(estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
    return dict(sorted(estimates.items(), key=lambda item: -item[1].cases))
