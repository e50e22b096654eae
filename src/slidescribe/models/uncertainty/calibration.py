"""What is fitted on held-out predictions: calibrated probabilities, the confidence threshold, and where they apply."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from slidescribe.models.measuring import Measure
from slidescribe.models.outline import CACHED_REPORTS, MEASURED, filled, marked, outline_of, outline_severity
from slidescribe.models.uncertainty.decision import (
    DIAGNOSIS,
    GRADE,
    ORGAN,
    BestGuess,
    Field,
    cancer_share,
    decide,
    statements_of,
)
from slidescribe.models.uncertainty.ensemble import RawPrediction, ranked
from slidescribe.models.uncertainty.intervals import IsotonicCalibrator
from slidescribe.models.uncertainty.logistic import NO_SUPPORT, Claim, LogisticCalibrator, Outcome
from slidescribe.models.uncertainty.threshold import RISK, confidence_threshold
from slidescribe.reports.report import Finding, Report, Value
from slidescribe.reports.rules import allowed_range, implied_value
from slidescribe.reports.vocabulary import Kind, Severity, Vocabulary
from slidescribe.runs.draft import PLAUSIBLE_CANCER

FEWEST_CASES = 40
IN_SCOPE_SHARE, UNSHIFTED_SHARE = 0.97, 0.9
_FEWEST_CASES_OF_AN_ORGAN = 10
_FEWEST_FOR_A_SHIFT_LIMIT = 30
_ANY_ORGAN = ""
_PARTS = 3
_WHOLE = "whole"
_NO_TUMOR, _LITTLE_TUMOR, _PLAIN_TUMOR = 0.003, 0.02, 0.2
"""Measured shares of the specimen. Beyond the first and the last, less or more says nothing further."""
_DOUBTFUL_FOCUS, _FOCUS_UNIT = 3.0, 4.0
"""In the tiles' log odds: the focus that speaks neither way, and what it takes to say as much as a unit of the rest."""
_MOST_FOCUS = 1.5


@dataclass(frozen=True)
class OutOfFold:
    """The prediction for a case by members that never saw its patient, with the case's label."""

    raw: RawPrediction
    truth: Report
    at_new_site: bool
    patient: str


@dataclass(frozen=True)
class Calibrated:
    chances: dict[Report, float]
    """Of each outline, its quantities aside. The best guess is first, and then the likeliest."""
    cancer: float
    fields: dict[Field, float]
    """Of the best guess."""
    graver: Report | None
    """The likeliest outline that is graver than the best guess, where invasive or in situ cancer is plausible."""

    @property
    def best(self) -> Report:
        return next(iter(self.chances))


class Calibration(BaseModel, frozen=True):
    """For one setting: a kind of laboratory, with or without the organ. Format 1 has no field that has a default."""

    cases: int
    trust: LogisticCalibrator
    """For the best guess as a whole, its quantities aside."""
    novelty_limit: float | None
    threshold: float | None
    """The least confidence of a confident draft. None where no draft may be."""
    verified_organs: list[str]
    """Those with enough cases from held-out hospitals."""
    scales: dict[str, IsotonicCalibrator]
    cancer: LogisticCalibrator = LogisticCalibrator()
    fields: dict[str, LogisticCalibrator] = {}
    """By the kind of field."""
    shift_limits: dict[str, float] = {}
    """By the organ of the best guess."""
    fewest_cases: int = FEWEST_CASES
    ceiling: float = 1.0
    """The most that a draft or a field may claim. Too few cases to calibrate on bear out only (n + 1) / (n + 2)."""

    @classmethod
    def fit(
        cls,
        held_out: Sequence[OutOfFold],
        vocabulary: Vocabulary,
        scales: Mapping[str, IsotonicCalibrator] | None = None,
        *,
        risk: float = RISK,
        fewest_cases: int = FEWEST_CASES,
        by_patient: bool = True,
        is_site_known: bool = False,
    ) -> Self:
        """On held-out hospitals where they gave most cases. Where they gave only some, they can still lower it."""
        elsewhere = [case for case in held_out if case.at_new_site]
        elsewhere = elsewhere if len(elsewhere) >= fewest_cases else []
        pool = elsewhere if 2 * len(elsewhere) >= len(held_out) else held_out
        organs = Counter(case.truth.organ for case in elsewhere)
        novelties = [case.raw.novelty for case in pool]
        # Where the site is known by its name, the shift only has to notice that something changed there.
        unshifted_share = IN_SCOPE_SHARE if is_site_known else UNSHIFTED_SHARE
        limits = cls(
            cases=len(pool),
            trust=LogisticCalibrator(),
            novelty_limit=float(np.quantile(novelties, IN_SCOPE_SHARE, method="higher")) if pool else None,
            threshold=None,
            verified_organs=sorted(o for o, count in organs.items() if o and count >= _FEWEST_CASES_OF_AN_ORGAN),
            scales=dict(fit_scales(held_out, vocabulary) if scales is None else scales),
            shift_limits=_shift_limits(pool, unshifted_share),
            fewest_cases=fewest_cases,
            ceiling=1.0 if len(pool) >= fewest_cases else (len(pool) + 1) / (len(pool) + 2),
        )
        lowering = [] if pool is elsewhere else elsewhere
        threshold = None
        if len(pool) >= fewest_cases:
            confidence, right, patients = limits._cross_fitted(pool, lowering, vocabulary)
            threshold = confidence_threshold(confidence, right, patients if by_patient else range(len(right)), risk)
        fitted = limits._fitted(pool, lowering, vocabulary, (_WHOLE, ORGAN, DIAGNOSIS, GRADE))
        return fitted.model_copy(update={"threshold": threshold})

    @property
    def why_never_confident(self) -> str:
        """For a calibration with no threshold."""
        if self.cases < self.fewest_cases:
            fewest = self.fewest_cases
            return f"This model had under {fewest} held-out cases to calibrate on, so no draft is confident."
        return "Too few of this model's held-out drafts were right, so no draft is confident."

    def calibrated(self, raw: RawPrediction, vocabulary: Vocabulary, least_cancer: float = 0.0) -> Calibrated:
        """No field is less likely than the whole, and no diagnosis likelier than its side of "cancer or not"."""
        claim = _cancer_claim(raw, vocabulary)
        cancer = max(least_cancer, _cancer_probability(self.cancer, claim))
        best, outlines, fields = decide(self._as_written(raw, vocabulary), claim.probability, cancer, vocabulary)
        is_cancer = statements_of(best, vocabulary).is_cancer
        side = cancer if is_cancer else 1 - cancer
        whole = min(side, self.ceiling, self.trust.probability(Claim(outlines[best], best.organ, raw.novelty)))

        ceiling, by_field = self.ceiling, {}
        for field, chance in fields.items():
            if calibrator := self.fields.get(field.kind):
                chance = calibrator.probability(Claim(chance, best.organ, raw.novelty))
            by_field[field] = max(whole, min(chance, ceiling, side if field.kind == DIAGNOSIS else 1))
            if field.kind == DIAGNOSIS and len(best.findings) == 1:
                ceiling = by_field[field]

        # The others on its side share what is left there, as they shared it before.
        rest = (side - whole) / max(side - outlines[best], 1e-9)
        own, chances = outlines.pop(best), {}
        for outline, chance in outlines.items():
            shared = min(side - whole, chance * rest)
            moved = shared if statements_of(outline, vocabulary).is_cancer == is_cancer else chance
            chances[outline] = moved if chance > own else min(moved, whole)
        chances = {best: whole} | dict(sorted(chances.items(), key=lambda item: -item[1]))
        return Calibrated(chances, cancer, by_field, _graver(chances, cancer, vocabulary))

    def measured(self, outline: Report, raw: RawPrediction, vocabulary: Vocabulary) -> Report:
        def value(finding: Finding, name: str) -> Value:
            scale = self.scales[name]
            return scale.written(scale.estimate(raw.proportions[name]), allowed_range(finding, name, vocabulary))

        return filled(outline, value) if marked(outline) else outline

    def exact_rate(self, outline: Report, raw: RawPrediction, vocabulary: Vocabulary) -> float:
        """The probability that its measurements are the very values that a report would state."""
        names = marked(outline)
        return math.prod(self.scales[name].chance_exact(raw.proportions[name]) for name in names)

    def is_unfamiliar(self, raw: RawPrediction) -> bool:
        return self.novelty_limit is not None and raw.novelty > self.novelty_limit

    def is_shifted(self, raw: RawPrediction) -> bool:
        """Whether it looks like another laboratory's than those of the cases that this was fitted on."""
        limits = self.shift_limits
        return raw.shift > limits.get(raw.likeliest.organ or _ANY_ORGAN, limits.get(_ANY_ORGAN, math.inf))

    def _as_written(self, raw: RawPrediction, vocabulary: Vocabulary) -> Mapping[Report, float]:
        """Outlines that would be written alike are one."""
        if not raw.proportions:
            return raw.outlines
        usual = tuple((name, tuple(scale.usual_values)) for name, scale in self.scales.items())
        return ranked((_as_usually_stated(outline, usual, vocabulary), p) for outline, p in raw.outlines.items())

    def _fitted(
        self, pool: Sequence[OutOfFold], lowering: Sequence[OutOfFold], vocabulary: Vocabulary, kinds: Sequence[str]
    ) -> Self:
        """Cancer is calibrated first, since the best guess depends on it."""
        cancer = LogisticCalibrator.fit(
            [(_cancer_claim(case.raw, vocabulary), statements_of(case.truth, vocabulary).is_cancer) for case in pool]
        )

        def outcomes(cases: Sequence[OutOfFold]) -> dict[str, list[Outcome]]:
            by_kind = defaultdict(list)
            for case in cases:
                claim = _cancer_claim(case.raw, vocabulary)
                outlines = self._as_written(case.raw, vocabulary)
                decision = decide(outlines, claim.probability, _cancer_probability(cancer, claim), vocabulary)
                for kind, chance, is_right in _verdicts(decision, case.truth, vocabulary):
                    by_kind[kind].append((Claim(chance, decision.best.organ, case.raw.novelty), is_right))
            return by_kind

        usual, lower = outcomes(pool), outcomes(lowering)
        fields = {kind: LogisticCalibrator.fit(usual[kind]) for kind in kinds}
        fields |= {kind: fields[kind].lowered_to(lower[kind]) for kind in kinds if lower[kind]}
        trust = fields.pop(_WHOLE)
        return self.model_copy(update={"cancer": cancer, "trust": trust, "fields": fields})

    def _cross_fitted(
        self, pool: Sequence[OutOfFold], lowering: Sequence[OutOfFold], vocabulary: Vocabulary
    ) -> tuple[NDArray[np.float64], NDArray[np.bool_], list[str]]:
        """Of the drafts that could be confident: their confidence by other patients' calibrators, truth and patient."""
        confidence, right, patients = [], [], []
        for part in parts_by_patient(pool, _PARTS):
            held = {case.patient for case in part}
            others = ([case for case in cases if case.patient not in held] for cases in (pool, lowering))
            calibration = self._fitted(next(others), next(others), vocabulary, [_WHOLE])
            for case in part:
                raw, drafted = case.raw, calibration.calibrated(case.raw, vocabulary)
                doubted = raw.out_of_scope or raw.warnings or self.is_unfamiliar(raw) or self.is_shifted(raw)
                chance = drafted.chances[drafted.best] * self.exact_rate(drafted.best, raw, vocabulary)
                if not (doubted or drafted.graver):
                    confidence.append(chance)
                    right.append(self.measured(drafted.best, raw, vocabulary) == case.truth)
                    patients.append(case.patient)
        return np.array(confidence), np.array(right, bool), patients


def parts_by_patient(cases: Sequence[OutOfFold], count: int) -> list[list[OutOfFold]]:
    numbers = {patient: n % count for n, patient in enumerate(dict.fromkeys(case.patient for case in cases))}
    parts = ([case for case in cases if numbers[case.patient] == number] for number in range(count))
    return [part for part in parts if part]


def fit_scales(held_out: Sequence[OutOfFold], vocabulary: Vocabulary) -> dict[str, IsotonicCalibrator]:
    scales = {}
    for name, row in vocabulary.attributes.items():
        if row.kind is Kind.QUANTITY:
            stated = [
                (case, value)
                for case in held_out
                for finding in case.truth.findings
                if name in case.raw.proportions and isinstance(value := finding.get(name), int | float)
            ]
            pairs = [(case.raw.proportions[name], value) for case, value in stated]
            scales[name] = IsotonicCalibrator.fit(row, pairs, [case.patient for case, _ in stated])
    return scales


@lru_cache(CACHED_REPORTS)
def _as_usually_stated(
    outline: Report, usual: tuple[tuple[str, tuple[float, ...]], ...], vocabulary: Vocabulary
) -> Report:
    """Drop a quantity that the grade settles, as 3+3 does pattern 4, unless training reports state such values."""

    def mark(finding: Finding, name: str) -> Value | None:
        low, high = allowed_range(finding, name, vocabulary)
        is_usual = any(low <= value <= high for value in dict(usual)[name])
        return MEASURED if is_usual or implied_value(finding, name, vocabulary) is None else None

    return filled(outline, mark)


def _cancer_claim(raw: RawPrediction, vocabulary: Vocabulary) -> Claim:
    """Where the organ's reports state a tumor's extent, its measured share and its surest focus are evidence too."""
    organ, support = raw.likeliest.organ, NO_SUPPORT
    for name, proportion in raw.proportions.items():
        is_stated = any(outline.organ == organ and name in marked(outline) for outline in raw.outlines)
        if is_stated and vocabulary.attribute(name).share_of == "specimen":
            share = min(max(proportion.by_measure[Measure.MEAN_SCORE], _NO_TUMOR), _PLAIN_TUMOR)
            focus = 0.0 if proportion.focus is None else (proportion.focus - _DOUBTFUL_FOCUS) / _FOCUS_UNIT
            support = math.log(share / _LITTLE_TUMOR), min(max(focus, -_MOST_FOCUS), _MOST_FOCUS)
    return Claim(cancer_share(raw.outlines, raw.usual_cancer_share, vocabulary), organ, support=support)


def _cancer_probability(calibrator: LogisticCalibrator, claim: Claim) -> float:
    """Measuring no tumor never makes a plausible cancer implausible, since smoothing can wipe out a small focus."""
    unmeasured = calibrator.probability(claim._replace(support=NO_SUPPORT)) if min(claim.support) < 0 else 0.0
    return max(calibrator.probability(claim), min(unmeasured, PLAUSIBLE_CANCER))


def _verdicts(decision: BestGuess, truth: Report, vocabulary: Vocabulary) -> Iterator[tuple[str, float, bool]]:
    """The kind, the probability and the truth of each thing that a best guess says."""
    best = decision.best
    yield _WHOLE, decision.outlines[best], outline_of(truth, marked(best)) == best
    true_fields = statements_of(truth, vocabulary).fields
    yield from ((field.kind, chance, field in true_fields) for field, chance in decision.fields.items())


def _graver(chances: Mapping[Report, float], cancer: float, vocabulary: Vocabulary) -> Report | None:
    severities = [outline_severity(outline, vocabulary) for outline in chances]
    invasive = sum(
        p for p, severity in zip(chances.values(), severities, strict=True) if severity >= Severity.MALIGNANT
    )
    for least, chance in ((Severity.MALIGNANT, invasive), (Severity.IN_SITU, cancer)):
        if severities[0] < least and chance >= PLAUSIBLE_CANCER:
            return next((outline for outline, own in zip(chances, severities, strict=True) if own >= least), None)
    return None


def _shift_limits(cases: Sequence[OutOfFold], share: float) -> dict[str, float]:
    shifts = defaultdict(list)
    for case in cases:
        for organ in {_ANY_ORGAN, case.raw.likeliest.organ or _ANY_ORGAN}:
            shifts[organ].append(case.raw.shift)
    return {
        organ: float(np.quantile(own, share, method="higher"))
        for organ, own in sorted(shifts.items())
        if organ == _ANY_ORGAN or len(own) >= _FEWEST_FOR_A_SHIFT_LIMIT
    }
