"""Scoring pairs. Reports repeat a great deal, so each distinct text is read once and each distinct pair scored once."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, lru_cache
from statistics import fmean

import numpy as np

from slidescribe.errors import SlidescribeError
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.scoring.agreement import measure_agreement
from slidescribe.scoring.calibration import CalibrationMetrics, DraftOutcome, measure_calibration
from slidescribe.scoring.case_score import CaseScore
from slidescribe.scoring.clinical import FORMULA_VERSION, ClinicalScorer
from slidescribe.scoring.comparison import ReportComparison
from slidescribe.scoring.intervals import RESAMPLES, Difference, Floats, Sample, estimate_means, paired_p_value
from slidescribe.scoring.official import TokenizedText, bleu, ranking_score, rouge
from slidescribe.scoring.official_models import OfficialScorer
from slidescribe.scoring.pairs import Pair
from slidescribe.scoring.scores import (
    OFFICIAL_METRICS,
    STAND_IN_METRICS,
    ConstantBaseline,
    PairedTests,
    Scores,
)

_TEXTS_CACHED = 2048
"""Keeping the words of every text costs more than splitting a rare one again."""


class Scorer:
    """Use one for all the systems that are to be compared: they share its vocabulary, models and caches."""

    def __init__(self, vocabulary: Vocabulary, official: OfficialScorer | None = None) -> None:
        self.clinical = ClinicalScorer(vocabulary)
        self._official = official
        self._tokenize = lru_cache(_TEXTS_CACHED)(TokenizedText.of)
        self._score_texts = cache(self._score_new_texts)
        self._floor = cache(self._new_floor)
        terms = hashlib.sha256(vocabulary.to_json().encode()).hexdigest()[:8]
        models = official.signature if official else "models:none"
        self.signature = f"slidescribe|clinical:{FORMULA_VERSION}|vocabulary:{terms}|{models}|bootstrap:{RESAMPLES}"

    @property
    def model_metrics(self) -> tuple[str, ...]:
        """What KEY, EMB and the ranking score are called with these models."""
        return STAND_IN_METRICS if self._official and self._official.stand_in else OFFICIAL_METRICS

    def score(self, pairs: Sequence[Pair], name: str = "") -> Scores:
        if not pairs:
            raise SlidescribeError("There are no cases to score. Give at least one with a reference report.")
        per_case, patients = self.score_cases(pairs), [pair.patient for pair in pairs]
        references, metrics = [pair.reference for pair in pairs], list(per_case[0].metrics)
        means = estimate_means(_table(per_case), patients, shares={metrics.index("exact")})
        return Scores(
            name=name,
            signature=self.signature,
            means=dict(zip(metrics, means, strict=True)),
            agreement=measure_agreement(per_case),
            floor=self.floor(references, self.commonest_report(references)),
            calibration=_calibration(per_case),
            per_case=per_case,
            labels=self.clinical.labels,
        )

    def score_cases(self, pairs: Sequence[Pair]) -> list[CaseScore]:
        """Each case's scores alone, without the cost of intervals."""
        if self._official:
            self._official.read(text for pair in pairs for text in (pair.reference, pair.predicted_text))
        return [CaseScore(pair, *self._score_texts(pair.reference, pair.predicted_text)) for pair in pairs]

    def commonest_report(self, reports: Iterable[str]) -> str:
        """Where texts tie, as all of a hospital's do, it is one with the commonest label."""
        counts = Counter(reports)
        labels = {text: self.clinical.read(text).report for text in counts}
        shared = Counter(map(labels.get, counts.elements()))
        return min(counts, key=lambda text: (-counts[text], -shared[labels[text]], text))

    def floor(self, references: Sequence[str], report: str) -> ConstantBaseline:
        return self._floor(tuple(references), report)

    def _new_floor(self, references: tuple[str, ...], report: str) -> ConstantBaseline:
        if self._official:
            self._official.read([*references, report])
        metrics = {reference: self._score_new_texts(reference, report)[0] for reference in set(references)}
        cases = [metrics[reference] for reference in references]
        return ConstantBaseline(report, {metric: fmean([case[metric] for case in cases]) for metric in cases[0]})

    def _score_new_texts(self, reference: str, prediction: str) -> tuple[dict[str, float], ReportComparison]:
        comparison = self.clinical.compare(reference, prediction)
        texts = self._tokenize(reference), self._tokenize(prediction)
        metrics = {
            "clinical": comparison.clinical,
            "exact": comparison.exact,
            "rouge": rouge(*texts),
            "bleu": bleu(*texts),
        }
        if self._official:
            key, emb = self._official.key(reference, prediction), self._official.emb(reference, prediction)
            total = ranking_score(metrics["rouge"], metrics["bleu"], key, emb)
            metrics |= zip(self.model_metrics, (key, emb, total), strict=True)
        return metrics, comparison


def tested_against(scores: Scores, other: Scores) -> Scores:
    """Add paired tests against a system that was scored on the same cases, in the same order."""
    patients = [case.pair.patient for case in scores.per_case]
    gaps = _table(scores.per_case) - _table(other.per_case)
    differences = {
        metric: Difference(mean, paired_p_value([Sample(column.tolist(), patients)]))
        for metric, mean, column in zip(scores.means, estimate_means(gaps, patients), gaps.T, strict=True)
    }
    return replace(scores, versus=PairedTests(other.name, differences))


def _table(per_case: Sequence[CaseScore]) -> Floats:
    return np.array([list(case.metrics.values()) for case in per_case], dtype=float)


def _calibration(per_case: Sequence[CaseScore]) -> CalibrationMetrics | None:
    if not any(case.pair.draft for case in per_case):
        return None
    return measure_calibration([_outcome(case) for case in per_case])


def _outcome(case: CaseScore) -> DraftOutcome:
    draft = case.pair.draft
    status, confidence = (draft.status.value, draft.confidence) if draft else ("missing", None)
    return DraftOutcome(status, confidence, case.comparison.exact, case.comparison.missed_cancer)
