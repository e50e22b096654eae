"""From a measured proportion to the value that a report states: isotonic regression, with a conformal margin."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from slidescribe.models.measuring import Measure, Proportion
from slidescribe.reports.vocabulary import Attribute

INTERVAL_COVERAGE = 0.9
_FEWEST_CASES = 10
_PARTS = 5
_USUAL_SHARE = 0.98
_NEGLIGIBLE_DOUBT = 0.002
_MARGIN_PER_DOUBT = 3
_SNAP_WITHIN = 0.075
"""Of the attribute's range. A measurement farther from every usual value is written as it is."""

Floats = NDArray[np.float64]


class IsotonicCalibrator(BaseModel, frozen=True):
    measure: Measure
    measured: list[float]
    stated: list[float]
    """The map's knots."""
    usual_values: list[int | float]
    """Those that training reports use: 10, 20, 30 rather than 27."""
    margin: float
    """Half the interval, by the held-out errors alone."""
    exact_rate: float
    """How often a held-out measurement gave the very value of its report."""
    usual_doubt: float
    """The last two hold where `Proportion.miscounted` is at most this, as in nearly all held-out cases."""

    @classmethod
    def fit(
        cls, row: Attribute, proportions: Sequence[tuple[Proportion, int | float]], patients: Sequence[str] = ()
    ) -> Self:
        """From held-out cases' measurements, each with the value that its report states, and their patients."""
        low, high = row.range
        values = [value for _, value in proportions]
        identity = cls(
            measure=Measure.MEAN_SCORE,
            measured=[0, 1],
            stated=[low, high],
            usual_values=_usual(values),
            margin=high - low,
            exact_rate=0,
            usual_doubt=1,
        )
        if len(proportions) < _FEWEST_CASES:
            return identity
        stated = np.array(values, float)
        measured = {
            measure: np.array([proportion.by_measure[measure] for proportion, _ in proportions]) for measure in Measure
        }
        patient_of = np.unique(patients, return_inverse=True)[1] if patients else np.arange(len(stated))
        parts = (patient_of if patient_of.any() else np.arange(len(stated))) % _PARTS
        estimates = {measure: _cross_fitted(measured[measure], stated, parts, row) for measure in Measure}
        measure = min(Measure, key=lambda measure: np.abs(estimates[measure] - stated).mean())
        errors = np.abs([identity.written(estimate, row.range) for estimate in estimates[measure]] - stated)
        knots = _monotone_knots(measured[measure], stated, row)
        return cls(
            measure=measure,
            measured=knots[0].tolist(),
            stated=knots[1].tolist(),
            usual_values=identity.usual_values,
            margin=_conformal_margin(errors, patient_of),
            exact_rate=((errors == 0).sum() + 0.5) / (len(errors) + 1),
            usual_doubt=np.quantile([proportion.miscounted for proportion, _ in proportions], _USUAL_SHARE)
            + _NEGLIGIBLE_DOUBT,
        )

    def estimate(self, proportion: Proportion) -> float:
        return float(np.interp(proportion.by_measure[self.measure], self.measured, self.stated))

    @property
    def usual_margin(self) -> float:
        """At least half the step between the values that reports use, since they round, and never 0."""
        return max(self.margin, math.ceil(min(np.diff(self.usual_values), default=1) / 2))

    def margin_of(self, proportion: Proportion) -> float:
        excess = max(0.0, proportion.miscounted - self.usual_doubt)
        return self.usual_margin + math.ceil(_MARGIN_PER_DOUBT * excess * self._span)

    def chance_exact(self, proportion: Proportion) -> float:
        usual = self.written(self.estimate(proportion), (self.stated[0], self.stated[-1])) in self.usual_values
        rate = self.exact_rate if usual else min(self.exact_rate, 1 - _USUAL_SHARE)
        return rate * self.usual_doubt / max(proportion.miscounted, self.usual_doubt)

    @property
    def _span(self) -> float:
        return self.stated[-1] - self.stated[0]

    def written(self, estimate: float, allowed: tuple[float, float]) -> int | float:
        """The value that a report would state. A finding that is there has no share of 0."""
        low, high = allowed
        estimate = min(max(estimate, low or min(1, high)), high)
        reach = _SNAP_WITHIN * self._span
        near = [value for value in self.usual_values if low <= value <= high and abs(value - estimate) <= reach]
        return min(near, key=lambda value: abs(value - estimate), default=round(estimate))


def _usual(values: Sequence[int | float]) -> list[int | float]:
    counts, covered = Counter(values), 0
    usual = []
    for value, count in counts.most_common():
        if covered < _USUAL_SHARE * len(values):
            usual.append(value)
        covered += count
    return sorted(usual)


def _conformal_margin(errors: Floats, patient_of: NDArray[np.intp]) -> float:
    """Each patient weighs the same, and so does the next one, whose errors may be the largest (Lee et al., 2023)."""
    sizes, order = np.bincount(patient_of), errors.argsort()
    covered = np.cumsum(1 / sizes[patient_of[order]]) / (len(sizes) + 1)
    return float(errors[order][min(len(errors) - 1, int(np.searchsorted(covered, INTERVAL_COVERAGE - 1e-9)))])


def _cross_fitted(measured: Floats, stated: Floats, parts: NDArray[np.intp], row: Attribute) -> Floats:
    estimates = np.empty_like(stated)
    for part in np.unique(parts):
        out = parts == part
        estimates[out] = np.interp(measured[out], *_monotone_knots(measured[~out], stated[~out], row))
    return estimates


def _monotone_knots(measured: Floats, stated: Floats, row: Attribute) -> tuple[Floats, Floats]:
    """Isotonic regression, drawn through the centres of its steps, and on to the ends of the range."""
    from scipy.optimize import isotonic_regression

    places, place_of, counts = np.unique(measured, return_inverse=True, return_counts=True)
    steps = isotonic_regression(np.bincount(place_of, stated) / counts, weights=counts)
    centres = np.add.reduceat(places * counts, steps.blocks[:-1]) / steps.weights
    beyond = np.finfo(np.float32).eps
    return np.r_[-beyond, centres, 1 + beyond], np.r_[row.range[0], steps.x[steps.blocks[:-1]], row.range[1]]
