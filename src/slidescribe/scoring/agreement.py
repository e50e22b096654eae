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
from slidescribe.scoring.intervals import Estimate, Floats, ResampledMean, estimate, resample_means

Observations = dict[tuple[str, str], float | bool]
"""What one case adds to `Agreement`, by the group and the name that it goes under."""

_MOMENTS = ("count", "reference", "prediction", "squares", "squared_gap")
"""The sums over pairs of ranks that quadratic kappa needs. They are observed like groups, by grade."""
_ROUNDING_NOISE = 1e-9
_MALIGNANT_FROM = {"": Severity.MALIGNANT, "_with_in_situ": Severity.IN_SITU}


@dataclass(frozen=True)
class Kappa:
    value: float | None
    """None where both sides only ever give one grade."""
    low: float | None
    high: float | None
    """None where resampling cannot change it, as with perfect agreement."""
    cases: int

    @property
    def estimate(self) -> Estimate | None:
        return None if self.value is None else Estimate(self.value, self.low, self.high, self.cases)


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
    for row, case in enumerate(cases):
        for key, value in observe(case.comparison, case.pair.is_withheld).items():
            cells[key][row] = value
    table = np.full((len(cases), len(cells)), np.nan)
    for column, by_row in zip(table.T, cells.values(), strict=True):
        column[list(by_row)] = list(by_row.values())
    means = dict(zip(cells, resample_means(table, [case.pair.patient for case in cases]), strict=True))
    groups: dict[str, dict[str, Estimate]] = defaultdict(dict)
    for (group, name), mean in means.items():
        if group not in _MOMENTS:
            groups[group][name] = mean.estimate(is_share=group not in ("error", "bias"))
    grades = sorted({name for group, name in means if group in _MOMENTS})
    return Agreement(
        accuracy=_commonest_first(groups["accuracy"]),
        malignancy=dict(sorted(groups["malignancy"].items())),
        kappa={name: _kappa([means[moment, name] for moment in _MOMENTS]) for name in grades},
        error=_commonest_first(groups["error"]),
        bias=_commonest_first(groups["bias"]),
        rates=groups["rates"],
    )


def moments_of(reference: int, prediction: int) -> tuple[int, ...]:
    return 1, reference, prediction, reference**2 + prediction**2, (reference - prediction) ** 2


def quadratic_kappa(moments: Floats) -> Floats:
    """Cohen's kappa with squared distances as weights, from sums or means of `moments_of`. NaN for one grade alone."""
    reference, prediction, squares, squared_gap = moments[1:] / moments[0]
    by_chance = squares - 2 * reference * prediction
    return np.asarray(1 - squared_gap / np.where(by_chance > _ROUNDING_NOISE, by_chance, np.nan))


def _kappa(moments: Sequence[ResampledMean]) -> Kappa:
    count = moments[0]
    value, pairs = float(quadratic_kappa(np.array([one.value for one in moments]))), round(count.value * count.cases)
    if np.isnan(value):
        return Kappa(None, None, None, pairs)
    found = estimate(value, quadratic_kappa(np.array([one.draws for one in moments])), count.patients, pairs, False)
    return Kappa(value, None, None, pairs) if found.low == found.high else Kappa(value, found.low, found.high, pairs)


def _observe(comparison: ReportComparison, is_withheld: bool) -> Observations:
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
    errors = defaultdict(list)
    for field in comparison.fields:
        if field.reference is not None:
            observations["accuracy", field.name] = field.right and observations.get(("accuracy", field.name), True)
        if field.error is not None:
            errors[field.name].append(field.error)
        if field.ranks:
            for moment, value in zip(_MOMENTS, moments_of(*field.ranks), strict=True):
                observations[moment, field.name] = observations.get((moment, field.name), 0) + value
    for name, signed in errors.items():
        observations["error", name], observations["bias", name] = fmean(map(abs, signed)), fmean(signed)
    return observations


def _commonest_first(estimates: Mapping[str, Estimate]) -> dict[str, Estimate]:
    return dict(sorted(estimates.items(), key=lambda item: -item[1].cases))
