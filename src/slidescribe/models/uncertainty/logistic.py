"""A logistic regression from a model's own probability of something to how often it is true."""

import math
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

_PROBABILITY_LIMIT = 1e-4
_ORGAN_SPREAD = 0.5
"""How far, in log odds, an organ is expected to differ from the rest, until its own cases say more."""

NO_SUPPORT = (0.0, 0.0)

Floats = NDArray[np.float64]


class Claim(NamedTuple):
    probability: float
    """Uncalibrated."""
    organ: str | None
    novelty: float = 0.0
    support: tuple[float, float] = NO_SUPPORT
    """Further evidence for it, on a scale of log odds."""


Outcome = tuple[Claim, bool]


class LogisticCalibrator(BaseModel, frozen=True):
    """With no arguments, it changes no probability."""

    usual_novelty: float = 1.0
    organs: list[str | None] = []
    weights: list[float] = [0.0, 1.0, 0.0]
    """Of 1, the claim's own log odds, the excess of novelty, and each of `organs`."""
    support_weights: tuple[float, float] = NO_SUPPORT

    @classmethod
    def fit(cls, outcomes: Sequence[Outcome]) -> Self:
        organs = list(dict.fromkeys(claim.organ for claim, _ in outcomes))
        uncalibrated = cls(
            usual_novelty=median([claim.novelty for claim, _ in outcomes] or [1.0]),
            organs=organs,
            weights=[0.0, 1.0, 0.0] + [0.0] * len(organs),
        )
        # A higher probability or more support never lowers the result, and stranger tissue never raises it.
        bounds = [(None, None), (0, None), (None, 0), *[(None, None)] * len(organs), (0, None), (0, None)]
        return uncalibrated._refitted(outcomes, bounds)

    def lowered_to(self, outcomes: Sequence[Outcome]) -> Self:
        """Refit only the intercept, on held-out sites. It may go down, never up."""
        intercept, others = self.weights[0], [*self.weights[1:], *self.support_weights]
        return self._refitted(outcomes, [(None, intercept), *zip(others, others, strict=True)])

    def probability(self, claim: Claim) -> float:
        weighted = zip(self._covariates(claim), (*self.weights, *self.support_weights), strict=True)
        return 0.5 + 0.5 * math.tanh(sum(value * weight for value, weight in weighted) / 2)

    def _covariates(self, claim: Claim) -> list[float]:
        probability = min(max(claim.probability, _PROBABILITY_LIMIT), 1 - _PROBABILITY_LIMIT)
        excess = math.log((claim.novelty + 1e-3) / (self.usual_novelty + 1e-3))
        organs = [_ORGAN_SPREAD * (organ == claim.organ) for organ in self.organs]
        return [1.0, math.log(probability / (1 - probability)), max(excess, 0.0), *organs, *claim.support]

    def _refitted(self, outcomes: Sequence[Outcome], bounds: Sequence[tuple[float | None, float | None]]) -> Self:
        """Fit with a Gaussian prior that is centred on the present weights."""
        from scipy.optimize import minimize
        from scipy.special import expit

        prior = np.array([*self.weights, *self.support_weights])
        covariates = np.array([self._covariates(claim) for claim, _ in outcomes]).reshape(-1, len(prior))
        right = np.array([is_true for _, is_true in outcomes], float)

        def cost(weights: Floats) -> tuple[float, Floats]:
            logits, pull = covariates @ weights, weights - prior
            value = (np.logaddexp(0, logits) - right * logits).sum() + pull @ pull / 2
            return value, (expit(logits) - right) @ covariates + pull

        *weights, first, second = minimize(cost, prior, jac=True, bounds=bounds).x.tolist()
        return self.model_copy(update={"weights": weights, "support_weights": (first, second)})
