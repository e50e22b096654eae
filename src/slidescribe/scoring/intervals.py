"""Cluster bootstrap intervals and permutation tests. They resample patients, whose slides' errors are correlated."""

from collections.abc import Container, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

RESAMPLES = 1000
SWAPS = 9999
SEED = 0
_TAIL = 0.025
_RESAMPLES_AT_ONCE = 50
_SIGNS_OF_A_BYTE = np.array(list(product((1.0, -1.0), repeat=8)))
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


def estimate_means(values: ArrayLike, patients: Sequence[str], shares: Container[int] = ()) -> list[Estimate]:
    """The mean of each column of (cases, columns) over the cases that are not NaN in it, of which it needs one.

    `shares` are the binary columns.
    """
    table = np.asarray(values, dtype=float)
    stated = ~np.isnan(table)
    totals, counts = np.hsplit(_by_patient(np.hstack([np.where(stated, table, 0), stated]), patients), 2)
    draws = _resampled_means(totals, counts, np.random.default_rng(SEED))
    estimates = []
    for column in range(table.shape[1]):
        cases, patient_count = int(counts[:, column].sum()), int(np.count_nonzero(counts[:, column]))
        mean = float(totals[:, column].sum() / cases)
        if patient_count == 1:
            estimates.append(Estimate(mean, None, None, cases))
        elif column in shares and mean in (0, 1):
            estimates.append(_clopper_pearson(mean, patient_count, cases))
        else:
            estimates.append(_with_interval(mean, draws[:, column], cases))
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


def paired_p_value(differences: Sequence[Sample]) -> float:
    """A permutation test: if two systems are as good, swapping their answers for any patient changes nothing."""
    shares = np.array([value * s.weight / len(s.values) for s in differences for value in s.values])
    totals = _by_patient(shares[:, None], [patient for sample in differences for patient in sample.patients])[:, 0]
    # One random byte swaps eight patients at once.
    in_eights = np.pad(totals, (0, -len(totals) % 8)).reshape(-1, 8)
    generator, sums = np.random.default_rng(SEED), np.zeros(SWAPS)
    for eight in in_eights:
        sums += (_SIGNS_OF_A_BYTE @ eight).take(np.frombuffer(generator.bytes(SWAPS), np.uint8))
    as_extreme = int(np.count_nonzero(np.abs(sums) >= abs(totals.sum()) - _ROUNDING_NOISE))
    return (as_extreme + 1) / (SWAPS + 1)


def _by_patient(values: ArrayLike, patients: Sequence[str]) -> Floats:
    """Sum the rows of each patient. Patients are sorted, so that the order of a file's rows changes no interval."""
    numbers = {patient: number for number, patient in enumerate(sorted(set(patients)))}
    rows = np.array([numbers[patient] for patient in patients], dtype=np.intp)
    return np.column_stack([np.bincount(rows, column) for column in np.asarray(values).T])


def _resampled_means(totals: Floats, counts: Floats, generator: np.random.Generator) -> Floats:
    """(RESAMPLES, columns), NaN where a resample has no case for a column."""
    patients, both, sums = len(totals), np.hstack([totals, counts]), []
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        drawn = generator.integers(patients, size=(_RESAMPLES_AT_ONCE, patients))
        sums.append(np.array([np.bincount(row, minlength=patients) for row in drawn], dtype=float) @ both)
    drawn_totals, drawn_counts = np.hsplit(np.concatenate(sums), 2)
    with np.errstate(invalid="ignore"):
        return np.asarray(drawn_totals / drawn_counts)


def _with_interval(mean: float, draws: Floats, cases: int) -> Estimate:
    low, high = np.quantile(draws[~np.isnan(draws)], [_TAIL, 1 - _TAIL])
    return Estimate(mean, float(low), float(high), cases)


def _clopper_pearson(share: float, patients: int, cases: int) -> Estimate:
    """Resampling five hits out of five would claim certainty. This is the exact binomial interval instead."""
    bound = _TAIL ** (1 / patients)
    return Estimate(share, bound, 1.0, cases) if share else Estimate(share, 0.0, 1 - bound, cases)
