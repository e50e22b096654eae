"""Cluster bootstrap intervals and permutation tests. They resample patients, whose slides' errors are correlated."""

from collections.abc import Container, Iterator, Sequence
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
_PATIENTS_AT_ONCE = 256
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


@dataclass(frozen=True)
class Total:
    """A sum over some cases: for each patient, and in each resample."""

    by_patient: Floats
    draws: Floats

    def __add__(self, other: "Total") -> "Total":
        return Total(self.by_patient + other.by_patient, self.draws + other.draws)

    def __sub__(self, other: "Total") -> "Total":
        return Total(self.by_patient - other.by_patient, self.draws - other.draws)

    @property
    def value(self) -> float:
        return float(self.by_patient.sum())

    @property
    def patients(self) -> int:
        return int(np.count_nonzero(self.by_patient))


@dataclass(frozen=True)
class ResampledMean:
    value: float
    draws: Floats
    patients: int
    cases: int

    def estimate(self, is_share: bool) -> Estimate:
        return estimate(self.value, self.draws, self.patients, self.cases, is_share)


class Bootstrap:
    """The resamples of `estimate_means`, kept so that a sum over a few of the cases costs only as much as those few."""

    def __init__(self, patients: Sequence[str]) -> None:
        self._patients = _numbered(patients)
        blocks = _times_drawn(int(self._patients.max()) + 1, np.random.default_rng(SEED))
        self._times = np.concatenate([block.T.astype(np.uint8) for block in blocks], axis=1)

    def total(self, rows: Sequence[int], values: ArrayLike | None = None) -> Total:
        """The number of the cases at these positions, or the sum of their `values`."""
        by_patient = np.bincount(self._patients[list(rows)], values, len(self._times)).astype(float)
        present, draws = np.flatnonzero(by_patient), np.zeros(RESAMPLES)
        for start in range(0, len(present), _PATIENTS_AT_ONCE):
            some = present[start : start + _PATIENTS_AT_ONCE]
            draws += by_patient[some] @ self._times[some]
        return Total(by_patient, draws)

    def weights(self, rows: Sequence[int]) -> Iterator[Floats]:
        """How often each of these cases is in each resample, in blocks of (cases, some resamples)."""
        patients = self._patients[list(rows)]
        for start in range(0, RESAMPLES, _RESAMPLES_AT_ONCE):
            yield self._times[patients, start : start + _RESAMPLES_AT_ONCE].astype(float)


def estimate_ratio(total: Total, count: Total, is_share: bool = True) -> Estimate | None:
    """The mean that a total makes over a count of cases. None where there is no such case."""
    if not count.patients:
        return None
    with np.errstate(invalid="ignore"):
        return estimate(
            total.value / count.value, total.draws / count.draws, count.patients, int(count.value), is_share
        )


def estimate(value: float, draws: Floats, patients: int, cases: int, is_share: bool) -> Estimate:
    """A figure with the interval of its resampled `draws`, which are NaN where a resample does not have it."""
    if patients == 1:
        return Estimate(value, None, None, cases)
    if is_share and value in (0, 1):
        return _clopper_pearson(value, patients, cases)
    return _with_interval(value, draws, cases)


def estimate_means(values: ArrayLike, patients: Sequence[str], shares: Container[int] = ()) -> list[Estimate]:
    """`shares` are the binary columns."""
    return [mean.estimate(column in shares) for column, mean in enumerate(resample_means(values, patients))]


def resample_means(values: ArrayLike, patients: Sequence[str]) -> list[ResampledMean]:
    """The mean of each column of (cases, columns) over the cases that are not NaN in it, of which it needs one."""
    table = np.asarray(values, dtype=float)
    stated = ~np.isnan(table)
    totals, counts = np.hsplit(_by_patient(np.hstack([np.where(stated, table, 0), stated]), patients), 2)
    draws = _resampled_means(totals, counts, np.random.default_rng(SEED))
    return [
        ResampledMean(float(total.sum() / count.sum()), own, int(np.count_nonzero(count)), int(count.sum()))
        for total, count, own in zip(totals.T, counts.T, draws.T, strict=True)
    ]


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


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's correction for testing them all."""
    order, corrected = np.argsort(p_values), np.zeros(len(p_values))
    corrected[order] = np.maximum.accumulate(np.sort(p_values) * np.arange(len(p_values), 0, -1)).clip(max=1)
    return [float(p) for p in corrected]


def _numbered(patients: Sequence[str]) -> NDArray[np.intp]:
    """Patients are sorted, so that the order of a file's rows changes no interval."""
    numbers = {patient: number for number, patient in enumerate(sorted(set(patients)))}
    return np.array([numbers[patient] for patient in patients], dtype=np.intp)


def _by_patient(values: ArrayLike, patients: Sequence[str]) -> Floats:
    """Sum the rows of each patient."""
    rows = _numbered(patients)
    return np.column_stack([np.bincount(rows, column) for column in np.asarray(values).T])


def _times_drawn(patients: int, generator: np.random.Generator) -> Iterator[Floats]:
    """How often each patient is in each resample, in blocks of (some resamples, patients)."""
    for _ in range(RESAMPLES // _RESAMPLES_AT_ONCE):
        drawn = generator.integers(patients, size=(_RESAMPLES_AT_ONCE, patients))
        yield np.array([np.bincount(row, minlength=patients) for row in drawn], dtype=float)


def _resampled_means(totals: Floats, counts: Floats, generator: np.random.Generator) -> Floats:
    """(RESAMPLES, columns), NaN where a resample has no case for a column."""
    both = np.hstack([totals, counts])
    sums = [times @ both for times in _times_drawn(len(totals), generator)]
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
