"""Intervals and tests that resample patients, not cases: one patient's slides tend to be right or wrong together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

RESAMPLES = 1000
SIGN_FLIPS = 9999
SEED = 0
_TAIL = 0.025
_DRAWS_AT_ONCE = 2**20
_ROUNDING_NOISE = 1e-12


@dataclass(frozen=True)
class Estimate:
    """A mean with its 95% interval, which is None where one patient alone is behind it."""

    value: float
    low: float | None
    high: float | None
    cases: int


@dataclass(frozen=True)
class Difference:
    """One system's mean minus another's on the same cases, and the two-sided p-value for their being as good."""

    estimate: Estimate
    p_value: float


@dataclass(frozen=True)
class Sample:
    """The values of some cases, with each case's patient, and the weight of their mean in a sum of means."""

    values: Sequence[float]
    patients: Sequence[str]
    weight: float = 1.0


def estimate_means(columns: Sequence[Sequence[float | bool | None]], patients: Sequence[str]) -> list[Estimate]:
    """Each column's mean over the cases where it is not None. Every column needs at least one such case."""
    values = np.array(columns, dtype=float).T
    totals, counts = _by_patient(np.nan_to_num(values), patients), _by_patient(~np.isnan(values), patients)
    draws = _resampled_means(totals, counts, np.random.default_rng(SEED))
    estimates = []
    for index, column in enumerate(columns):
        cases, patient_count = int(counts[:, index].sum()), int(np.count_nonzero(counts[:, index]))
        mean = float(totals[:, index].sum() / cases)
        if patient_count == 1:
            estimates.append(Estimate(mean, None, None, cases))
        elif mean in (0, 1) and all(isinstance(value, bool | None) for value in column):
            estimates.append(_unanimous(mean, patient_count, cases))
        else:
            estimates.append(_with_interval(mean, draws[:, index], cases))
    return estimates


def estimate_weighted_sum(samples: Sequence[Sample]) -> Estimate:
    """A weighted sum of means, such as a final score over phases. Each sample is resampled on its own."""
    generator, draws = np.random.default_rng(SEED), np.zeros(RESAMPLES)
    for sample in samples:
        values = np.array(sample.values, dtype=float)[:, None]
        totals, counts = _by_patient(values, sample.patients), _by_patient(np.ones_like(values), sample.patients)
        draws += sample.weight * _resampled_means(totals, counts, generator)[:, 0]
    mean = sum(sample.weight * float(np.mean(sample.values)) for sample in samples)
    cases = sum(len(sample.values) for sample in samples)
    if any(len(set(sample.patients)) == 1 for sample in samples):
        return Estimate(float(mean), None, None, cases)
    return _with_interval(float(mean), draws, cases)


def paired_test(differences: Sequence[Sample]) -> Difference:
    """A permutation test: if two systems are as good, swapping their answers for any patient changes nothing."""
    shares = np.array([value * s.weight / len(s.values) for s in differences for value in s.values])
    totals = _by_patient(shares[:, None], [patient for sample in differences for patient in sample.patients])[:, 0]
    totals = totals[totals != 0]
    generator, observed, as_extreme = np.random.default_rng(SEED), abs(totals.sum()), 0
    for rows in _chunks(SIGN_FLIPS, len(totals)):
        swapped = np.unpackbits(generator.integers(256, size=(rows, len(totals) // 8 + 1), dtype=np.uint8), axis=1)
        sums = totals.sum() - 2 * (swapped[:, : len(totals)] @ totals)
        as_extreme += int(np.count_nonzero(np.abs(sums) >= observed - _ROUNDING_NOISE))
    return Difference(estimate_weighted_sum(differences), p_value=(as_extreme + 1) / (SIGN_FLIPS + 1))


def _by_patient(values: ArrayLike, patients: Sequence[str]) -> Floats:
    """Sum the rows of each patient. Patients are sorted, so that the order of a file's rows changes no interval."""
    numbers = {patient: number for number, patient in enumerate(sorted(set(patients)))}
    rows = np.array([numbers[patient] for patient in patients], dtype=np.intp)
    return np.column_stack([np.bincount(rows, column) for column in np.asarray(values).T])


def _resampled_means(totals: Floats, counts: Floats, generator: np.random.Generator) -> Floats:
    """(RESAMPLES, columns), NaN where a resample has no case for a column."""
    patients, means = len(totals), []
    for rows in _chunks(RESAMPLES, patients):
        drawn = generator.integers(patients, size=(rows, patients))
        times_drawn = np.array([np.bincount(row, minlength=patients) for row in drawn], dtype=float)
        with np.errstate(invalid="ignore"):
            means.append((times_drawn @ totals) / (times_drawn @ counts))
    return np.concatenate(means)


def _chunks(rows: int, width: int) -> Iterator[int]:
    size = max(1, _DRAWS_AT_ONCE // max(width, 1))
    return (min(size, rows - start) for start in range(0, rows, size))


def _with_interval(mean: float, draws: Floats, cases: int) -> Estimate:
    low, high = np.quantile(draws[~np.isnan(draws)], [_TAIL, 1 - _TAIL])
    return Estimate(mean, float(low), float(high), cases)


def _unanimous(share: float, patients: int, cases: int) -> Estimate:
    """Resampling five hits out of five would claim certainty. This is the exact binomial interval instead."""
    bound = _TAIL ** (1 / patients)
    return Estimate(share, bound, 1.0, cases) if share else Estimate(share, 0.0, 1 - bound, cases)
