"""What is fitted on out-of-fold predictions: the logistic calibrator, the confidence threshold and the OOD limit."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from slidescribe.models.measuring import Proportion
from slidescribe.models.outline import marked, outline_of
from slidescribe.models.uncertainty.ensemble import RawPrediction
from slidescribe.models.uncertainty.intervals import IsotonicCalibrator
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Kind, Vocabulary

FEWEST_CASES = 40
TARGET_PRECISION = 0.9
_LOWEST_THRESHOLD = 0.8
_CAUTION_Z = 1.0
_IN_SCOPE_SHARE = 0.97
_FEWEST_CASES_OF_AN_ORGAN = 10
_PROBABILITY_LIMIT = 1e-4
_ORGAN_SPREAD = 0.5
"""How far, in log odds, an organ is expected to differ from the rest, until its own cases say more."""

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class OutOfFold:
    """The prediction for a case by the member that never saw its patient, with the case's label."""

    raw: RawPrediction
    truth: Report
    at_new_site: bool

    @property
    def fields_right(self) -> bool:
        return outline_of(self.truth, marked(self.raw.best)) == self.raw.best


class LogisticCalibrator(BaseModel, frozen=True):
    """A logistic regression for whether the best outline is right."""

    usual_novelty: float
    organs: list[str | None]
    weights: list[float]
    """Of 1, the outline's own log odds, the excess of novelty, and each of `organs`."""

    @classmethod
    def fit(cls, out_of_fold: Sequence[OutOfFold]) -> Self:
        novelties = [case.raw.novelty for case in out_of_fold]
        organs = list(dict.fromkeys(case.raw.best.organ for case in out_of_fold))
        uncalibrated = [0.0, 1.0, 0.0] + [0.0] * len(organs)
        trust = cls(usual_novelty=median(novelties or [1.0]), organs=organs, weights=uncalibrated)
        # A higher probability never lowers confidence, and stranger tissue never raises it.
        return trust._refitted(out_of_fold, [(None, None), (0, None), (None, 0)] + [(None, None)] * len(organs))

    def lowered_to(self, out_of_fold: Sequence[OutOfFold]) -> Self:
        """Refit only the intercept, on held-out sites. It may go down, never up."""
        intercept, *others = self.weights
        return self._refitted(out_of_fold, [(None, intercept), *zip(others, others, strict=True)])

    def in_fields(self, raw: RawPrediction) -> float:
        return float(_sigmoid(self._covariates(raw) @ self.weights))

    def _covariates(self, raw: RawPrediction) -> Floats:
        probability = min(max(raw.outlines[raw.best], _PROBABILITY_LIMIT), 1 - _PROBABILITY_LIMIT)
        excess = math.log((raw.novelty + 1e-3) / (self.usual_novelty + 1e-3))
        organs = (_ORGAN_SPREAD * (organ == raw.best.organ) for organ in self.organs)
        return np.array([1.0, math.log(probability / (1 - probability)), max(excess, 0.0), *organs])

    def _refitted(self, out_of_fold: Sequence[OutOfFold], bounds: Sequence[tuple[float | None, float | None]]) -> Self:
        """Fit with a Gaussian prior that is centred on the present weights."""
        from scipy.optimize import minimize

        prior = np.array(self.weights)
        covariates = np.array([self._covariates(case.raw) for case in out_of_fold]).reshape(-1, len(prior))
        right = np.array([case.fields_right for case in out_of_fold], float)

        def cost(weights: Floats) -> tuple[float, Floats]:
            logits, pull = covariates @ weights, weights - prior
            value = (np.logaddexp(0, logits) - right * logits).sum() + pull @ pull / 2
            return value, (_sigmoid(logits) - right) @ covariates + pull

        return self.model_copy(update={"weights": minimize(cost, prior, jac=True, bounds=bounds).x.tolist()})


class Calibration(BaseModel, frozen=True):
    cases: int
    trust: LogisticCalibrator
    novelty_limit: float | None
    threshold: float | None = None
    """The least confidence of a confident draft. None where no draft may be."""
    verified_organs: list[str]
    """Those with enough cases from held-out hospitals."""
    scales: dict[str, IsotonicCalibrator]

    @classmethod
    def fit(cls, out_of_fold: Sequence[OutOfFold], vocabulary: Vocabulary) -> Self:
        """On held-out hospitals where they gave most cases. Where they gave only some, they can still lower it."""
        elsewhere = [case for case in out_of_fold if case.at_new_site]
        elsewhere = elsewhere if len(elsewhere) >= FEWEST_CASES else []
        pool = elsewhere if 2 * len(elsewhere) >= len(out_of_fold) else out_of_fold
        trust = LogisticCalibrator.fit(pool)
        novelties = [case.raw.novelty for case in pool]
        organs = Counter(case.truth.organ for case in elsewhere)
        calibration = cls(
            cases=len(pool),
            trust=trust.lowered_to(elsewhere) if elsewhere and pool is out_of_fold else trust,
            novelty_limit=float(np.quantile(novelties, _IN_SCOPE_SHARE, method="higher")) if pool else None,
            verified_organs=sorted(o for o, count in organs.items() if o and count >= _FEWEST_CASES_OF_AN_ORGAN),
            scales=_fit_scales(out_of_fold, vocabulary),
        )
        return calibration.model_copy(update={"threshold": calibration._threshold(pool)})

    @property
    def why_never_confident(self) -> str:
        """For a calibration with no threshold."""
        if self.cases < FEWEST_CASES:
            return f"This model had under {FEWEST_CASES} held-out cases to calibrate on, so no draft is confident."
        return "Too few of this model's held-out drafts were right, so no draft is confident."

    def exact_rate(self, outline: Report, raw: RawPrediction) -> float:
        """The probability that its measurements are the very values that a report would state."""
        return math.prod(self.scales[name].chance_exact(raw.proportions[name]) for name in marked(outline))

    def is_unfamiliar(self, raw: RawPrediction) -> bool:
        return self.novelty_limit is not None and raw.novelty > self.novelty_limit

    def _threshold(self, out_of_fold: Sequence[OutOfFold]) -> float | None:
        """The lowest at which held-out drafts reach the target, with an allowance for how few they are."""
        if len(out_of_fold) < FEWEST_CASES:
            return None
        rates = np.array([self.exact_rate(case.raw.best, case.raw) for case in out_of_fold])
        confidence = rates * [self.trust.in_fields(case.raw) for case in out_of_fold]
        order = np.argsort(-confidence)
        right = np.cumsum((rates * [case.fields_right for case in out_of_fold])[order])
        holds = _wilson_lower_bound(right, np.arange(1, len(out_of_fold) + 1)) >= TARGET_PRECISION
        passing = confidence[order][holds & (confidence[order] >= _LOWEST_THRESHOLD)]
        if not len(passing):
            return None
        lowest = math.floor(100 * passing.min()) / 100
        # Where even the least sure held-out draft passes, nothing is known against a slightly lower confidence.
        return min(lowest, TARGET_PRECISION) if len(passing) == len(out_of_fold) else lowest


def _sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _wilson_lower_bound(right: Floats, cases: NDArray[np.intp]) -> Floats:
    z = _CAUTION_Z
    spread = z * np.sqrt(right * (cases - right) / cases + z**2 / 4)
    bound: Floats = (right + z**2 / 2 - spread) / (cases + z**2)
    return bound


def _fit_scales(out_of_fold: Sequence[OutOfFold], vocabulary: Vocabulary) -> dict[str, IsotonicCalibrator]:
    def proportions(name: str) -> list[tuple[Proportion, int | float]]:
        return [
            (case.raw.proportions[name], value)
            for case in out_of_fold
            for finding in case.truth.findings
            if name in case.raw.proportions and isinstance(value := finding.get(name), int | float)
        ]

    quantities = (row for row in vocabulary.attributes.values() if row.kind is Kind.QUANTITY)
    return {row.name: IsotonicCalibrator.fit(row, proportions(row.name)) for row in quantities}
