"""What an adapted model knows of its laboratory: where its cases lie, and a classifier of its own reports."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from slidescribe.models.outline import outline_severity
from slidescribe.models.uncertainty.decision import statements_of
from slidescribe.models.uncertainty.ensemble import RawPrediction, Setting, ranked
from slidescribe.models.uncertainty.ood import FEWEST_AVERAGED
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import PLAUSIBLE_CANCER

_BIAS_SPREAD = 2.0
_SAME_DIAGNOSIS, _SAME_SIDE, _ANY_REPORT = 0.1, 0.01, 0.001
"""How far the model's belief in another report speaks for a local one."""
_LOCAL_WITHIN = 1.25
"""A case is local unless it is this much farther from the local cases than from the training cases."""

Floats = NDArray[np.float64]


class Weighting(NamedTuple):
    model: float
    """The weight of the shared model's log probabilities."""
    features: float
    """The prior spread, in log odds, of what a usual case's mean tile adds."""


class LocalClassifier(BaseModel, frozen=True):
    """A multinomial logistic regression over the local reports. The model's other reports keep a share beside them."""

    outlines: list[Report]
    model_weight: float
    biases: list[float]
    weights: list[list[float]]
    """(outlines, width), of the whitened mean tile."""
    false_alarms: list[tuple[str | None, tuple[str, ...], float]]
    """By organ and diagnosis: how many local cases the model gave it wrongly."""

    @classmethod
    def fit(cls, cases: Sequence[tuple[RawPrediction, Report]], weighting: Weighting, vocabulary: Vocabulary) -> Self:
        from scipy.optimize import minimize
        from scipy.special import log_softmax

        outlines = [outline for outline, _ in Counter(outline for _, outline in cases).most_common()]
        labels = np.array([[outline == own for outline in outlines] for _, own in cases], float)
        offsets = weighting.model * np.array([_log_support(raw.outlines, outlines, vocabulary) for raw, _ in cases])
        points = np.array([_point(raw) for raw, _ in cases], float)
        centre = points.mean(axis=0)
        # The weights lie in the span of the cases, which are far fewer than the features.
        left, sizes, axes = np.linalg.svd(points - centre, full_matrices=False)
        scale = weighting.features / max(np.sqrt(sizes @ sizes / len(cases)), 1e-9)
        inputs = np.column_stack([np.full(len(cases), _BIAS_SPREAD), scale * left * sizes])
        shared = _shared_statements(outlines, vocabulary)
        # A statement of very few cases gets a bias alone: its weights would be those cases' own features.
        free = np.ones((inputs.shape[1], len(shared)))
        free[1:, (labels @ shared.T > 0).sum(axis=0) < FEWEST_AVERAGED] = 0

        def cost(flat: Floats) -> tuple[float, Floats]:
            log_chances = log_softmax(offsets + inputs @ (flat.reshape(free.shape) * free) @ shared, axis=1)
            gradient = inputs.T @ (np.exp(log_chances) - labels) @ shared.T * free
            return flat @ flat / 2 - (labels * log_chances).sum(), gradient.ravel() + flat

        found = (minimize(cost, np.zeros(free.size), jac=True, method="L-BFGS-B").x.reshape(free.shape) * free) @ shared
        weights = scale * found[1:].T @ axes
        return cls(
            outlines=outlines,
            model_weight=weighting.model,
            biases=(_BIAS_SPREAD * found[0] - weights @ centre).tolist(),
            weights=weights.tolist(),
            false_alarms=_false_alarms(cases, vocabulary),
        )

    def predict(self, raw: RawPrediction, vocabulary: Vocabulary) -> Mapping[Report, float]:
        allowed = [number for number, outline in enumerate(self.outlines) if raw.given.allows(outline)]
        if not allowed:
            return raw.outlines
        scores = self.model_weight * _log_support(raw.outlines, self.outlines, vocabulary)
        scores = (scores + self._weights @ _point(raw) + self.biases)[allowed]
        odds = np.exp(scores - scores.max())
        kept = self._kept(raw.outlines, vocabulary)
        chances = (max(0.0, 1 - sum(kept.values())) * odds / odds.sum()).tolist()
        return ranked([*zip((self.outlines[number] for number in allowed), chances, strict=True), *kept.items()])

    def _kept(self, beliefs: Mapping[Report, float], vocabulary: Vocabulary) -> dict[Report, float]:
        """A report that the local cases lack keeps its probability, as far as the model raised no false alarms on them.

        Alarms of all the diagnoses that they lack count, but against one that is graver than theirs only its own do.
        """
        alarms = {(organ, terms): count for organ, terms, count in self.false_alarms}
        local = {_diagnosis(outline, vocabulary) for outline in self.outlines}
        lacking = sum(count for diagnosis, count in alarms.items() if diagnosis not in local)
        gravest = max(outline_severity(outline, vocabulary) for outline in self.outlines)
        kept = {}
        for outline, chance in beliefs.items():
            if outline not in self.outlines:
                diagnosis = _diagnosis(outline, vocabulary)
                is_own = diagnosis in local or outline_severity(outline, vocabulary) > gravest
                kept[outline] = chance / (1 + (alarms.get(diagnosis, 0.0) if is_own else lacking))
        return kept

    @cached_property
    def _weights(self) -> Floats:
        return np.array(self.weights)


class LocalLaboratory(BaseModel, frozen=True):
    centres: list[list[float]]
    """Of its organs' cases, whitened."""
    reach: float
    """No case with a larger shift from them is taken for local."""
    classifier: LocalClassifier | None
    """None where the model was only recalibrated."""
    untested: list[tuple[str | None, bool]] = []
    """Each of its organs that had next to no case with cancer (True), or next to none without (False)."""

    def applied(self, raw: RawPrediction, vocabulary: Vocabulary) -> RawPrediction:
        """A case that looks more like the training cases, or like neither, is predicted as the shared model does.

        So is one that may be on an untested side of "cancer or not": there a false alarm looks like a true one.
        """
        local = self.as_local(raw)
        if local.shift > min(self.reach, _LOCAL_WITHIN * raw.shift) or self._is_untested(raw, vocabulary):
            return raw
        return self._classified(local, vocabulary)

    def as_local(self, raw: RawPrediction) -> RawPrediction:
        return raw.with_shift_from(self._centres)

    def _is_untested(self, raw: RawPrediction, vocabulary: Vocabulary) -> bool:
        sides = ((outline.organ, statements_of(outline, vocabulary).is_cancer) for outline in raw.outlines)
        chance = sum(p for side, p in zip(sides, raw.outlines.values(), strict=True) if side in self.untested)
        return chance >= PLAUSIBLE_CANCER or any(self._is_untested(one, vocabulary) for one in raw.slides.values())

    def _classified(self, raw: RawPrediction, vocabulary: Vocabulary) -> RawPrediction:
        return replace(
            raw,
            outlines=self.classifier.predict(raw, vocabulary) if self.classifier else raw.outlines,
            setting=Setting.LOCAL,
            slides={id: self._classified(slide, vocabulary) for id, slide in raw.slides.items()},
        )

    @cached_property
    def _centres(self) -> NDArray[np.float32]:
        return np.array(self.centres, np.float32)


def _point(raw: RawPrediction) -> NDArray[np.float32]:
    assert raw.position is not None
    return raw.position.mean


def _diagnosis(outline: Report, vocabulary: Vocabulary) -> tuple[str | None, tuple[str, ...]]:
    return outline.organ, statements_of(outline, vocabulary).terms


def _log_support(beliefs: Mapping[Report, float], outlines: Sequence[Report], vocabulary: Vocabulary) -> Floats:
    totals: dict[object, float] = defaultdict(float)
    for outline, chance in beliefs.items():
        stated = statements_of(outline, vocabulary)
        totals[stated.terms] += _SAME_DIAGNOSIS * chance
        totals[stated.is_cancer] += _SAME_SIDE * chance
    pairs = ((outline, statements_of(outline, vocabulary)) for outline in outlines)
    return np.log([beliefs.get(o, 0.0) + totals[s.terms] + totals[s.is_cancer] + _ANY_REPORT for o, s in pairs])


def _shared_statements(outlines: Sequence[Report], vocabulary: Vocabulary) -> Floats:
    """(statements, outlines): the outlines that agree on "cancer or not", on the organ, on the diagnosis, or on all."""
    stated = [statements_of(outline, vocabulary) for outline in outlines]
    views = [(one.is_cancer, one.organ, (one.organ, one.terms), number) for number, one in enumerate(stated)]
    rows = {tuple(key == own for key in view) for view in zip(*views, strict=True) for own in view}
    return np.where(sorted(rows), math.sqrt(0.5), 0.0)


def _false_alarms(
    cases: Sequence[tuple[RawPrediction, Report]], vocabulary: Vocabulary
) -> list[tuple[str | None, tuple[str, ...], float]]:
    """Probabilities are squared, so that many faint suspicions do not add up to an alarm."""
    alarms: dict[tuple[str | None, tuple[str, ...]], float] = defaultdict(float)
    for raw, truth in cases:
        believed: dict[tuple[str | None, tuple[str, ...]], float] = defaultdict(float)
        for outline, chance in raw.outlines.items():
            believed[_diagnosis(outline, vocabulary)] += chance
        believed.pop(_diagnosis(truth, vocabulary), None)
        for diagnosis, chance in believed.items():
            alarms[diagnosis] += chance**2
    return [(*diagnosis, round(count, 1)) for diagnosis, count in sorted(alarms.items(), key=repr) if round(count, 1)]
