"""From held-out opinions: how far to trust a probability, when to be confident, and what tissue is out of scope."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from slidescribe.models.opinion import Opinion
from slidescribe.models.outline import marked, outline_of
from slidescribe.models.scales import Scale
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Kind, Vocabulary

FEWEST_CASES = 40
TARGET_PRECISION = 0.9
_LOWEST_THRESHOLD = 0.85
_CAUTION_Z = 1.0
_IN_SCOPE_SHARE = 0.98
_FEWEST_CASES_OF_AN_ORGAN = 10
_PROBABILITY_LIMIT = 1e-4
_UNCALIBRATED = np.array([0.0, 1.0, 0.0])
_PULL_TO_UNCALIBRATED = 1.0
_NEWTON_STEPS = 50

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Trial:
    """A held-out case."""

    opinion: Opinion
    truth: Report
    at_new_site: bool

    @property
    def fields_right(self) -> bool:
        return outline_of(self.truth, marked(self.opinion.best)) == self.opinion.best


class Calibration(BaseModel, frozen=True):
    cases: int
    weights: list[float]
    """Of a logistic regression on 1, the probability's logit and the novelty's excess."""
    usual_novelty: float
    novelty_limit: float | None
    threshold: float | None = None
    """The least confidence of a confident draft. None where no draft may be."""
    verified_organs: list[str]
    """Those with enough cases from held-out hospitals."""
    scales: dict[str, Scale]

    @classmethod
    def fit(cls, trials: Sequence[Trial], vocabulary: Vocabulary) -> Self:
        elsewhere = [trial for trial in trials if trial.at_new_site]
        elsewhere = elsewhere if len(elsewhere) >= FEWEST_CASES else []
        pool = elsewhere if 2 * len(elsewhere) >= len(trials) else trials
        novelties = [trial.opinion.recollection.novelty for trial in pool]
        usual_novelty = float(np.median(novelties)) if pool else 1.0
        weights = _fit_weights(pool, usual_novelty, _UNCALIBRATED)
        if elsewhere and pool is trials:
            weights[0] = min(weights[0], _fit_intercept(elsewhere, usual_novelty, weights))
        organs = Counter(trial.truth.organ for trial in elsewhere)
        calibration = cls(
            cases=len(pool),
            weights=weights.tolist(),
            usual_novelty=usual_novelty,
            novelty_limit=float(np.quantile(novelties, _IN_SCOPE_SHARE, method="higher")) if pool else None,
            verified_organs=sorted(o for o, count in organs.items() if o and count >= _FEWEST_CASES_OF_AN_ORGAN),
            scales=_fit_scales(trials, vocabulary),
        )
        return calibration.model_copy(update={"threshold": calibration._threshold(pool)})

    def fields_confidence(self, opinion: Opinion) -> float:
        """The probability that the best outline is right."""
        return float(_sigmoid(_signs(opinion, self.usual_novelty) @ self.weights))

    def exact_rate(self, outline: Report) -> float:
        """The probability that its measurements are the very values that a report would state."""
        return math.prod(self.scales[name].exact_rate for name in marked(outline))

    def is_unfamiliar(self, opinion: Opinion) -> bool:
        return self.novelty_limit is not None and opinion.recollection.novelty > self.novelty_limit

    def _threshold(self, trials: Sequence[Trial]) -> float | None:
        """The lowest at which held-out drafts reach the target, with an allowance for how few they are."""
        if len(trials) < FEWEST_CASES:
            return None
        rates = np.array([self.exact_rate(trial.opinion.best) for trial in trials])
        confidence = rates * [self.fields_confidence(trial.opinion) for trial in trials]
        order = np.argsort(-confidence)
        right = np.cumsum((rates * [trial.fields_right for trial in trials])[order])
        holds = _wilson_lower_bound(right, np.arange(1, len(trials) + 1)) >= TARGET_PRECISION
        passing = confidence[order][holds & (confidence[order] >= _LOWEST_THRESHOLD)]
        # Where even the least sure held-out draft passes, nothing is known against a slightly lower confidence.
        return (
            min(float(passing.min()), TARGET_PRECISION)
            if len(passing) == len(trials)
            else (float(passing.min()) if len(passing) else None)
        )


def _signs(opinion: Opinion, usual_novelty: float) -> Floats:
    probability = np.clip(opinion.outlines[opinion.best], _PROBABILITY_LIMIT, 1 - _PROBABILITY_LIMIT)
    excess = math.log((opinion.recollection.novelty + 1e-3) / (usual_novelty + 1e-3))
    return np.array([1.0, math.log(probability / (1 - probability)), max(excess, 0.0)])


def _sigmoid(logits: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(logits / 2)


def _fit_weights(trials: Sequence[Trial], usual_novelty: float, prior: Floats, fixed: int = 0) -> Floats:
    from scipy.optimize import minimize

    signs = np.array([_signs(trial.opinion, usual_novelty) for trial in trials]).reshape(-1, len(prior))
    right = np.array([trial.fields_right for trial in trials], float)

    def cost(weights: Floats) -> tuple[float, Floats]:
        logits, pull = signs @ weights, _PULL_TO_UNCALIBRATED * (weights - prior)
        value = (np.logaddexp(0, logits) - right * logits).sum() + pull @ (weights - prior) / 2
        return value, (_sigmoid(logits) - right) @ signs + pull

    # A higher probability never lowers confidence, and stranger tissue never raises it.
    bounds = [(None, None), *(zip(prior[1:], prior[1:], strict=True) if fixed else [(0, None), (None, 0)])]
    weights: Floats = minimize(cost, prior, jac=True, bounds=bounds).x
    return weights


def _fit_intercept(trials: Sequence[Trial], usual_novelty: float, weights: Floats) -> float:
    return float(_fit_weights(trials, usual_novelty, weights, fixed=1)[0])


def _wilson_lower_bound(right: Floats, cases: NDArray[np.intp]) -> Floats:
    z = _CAUTION_Z
    spread = z * np.sqrt(right * (cases - right) / cases + z**2 / 4)
    bound: Floats = (right + z**2 / 2 - spread) / (cases + z**2)
    return bound


def _fit_scales(trials: Sequence[Trial], vocabulary: Vocabulary) -> dict[str, Scale]:
    def readings(name: str) -> list:
        return [
            (trial.opinion.measures[name], value)
            for trial in trials
            for finding in trial.truth.findings
            if name in trial.opinion.measures and isinstance(value := finding.get(name), int | float)
        ]

    quantities = (row for row in vocabulary.attributes.values() if row.kind is Kind.QUANTITY)
    return {row.name: Scale.fit(row, readings(row.name)) for row in quantities}
