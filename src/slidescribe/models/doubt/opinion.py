"""What a model's members make of one case together, before calibration."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np
import torch

from slidescribe.models.doubt.memory import Recollection
from slidescribe.models.outline import CACHED_REPORTS, MEASURED, outline_severity, without_marks
from slidescribe.models.quantities.measuring import Reading
from slidescribe.models.recipe import Prediction, Query, Recipe, TileScores, TileShares
from slidescribe.reports.labels import read_label
from slidescribe.reports.report import Report
from slidescribe.reports.rules import contradictions, derive
from slidescribe.reports.vocabulary import Severity, Vocabulary

_DOUBT = 0.002
"""Added to every probability, so that no member can veto a report that it never saw."""


@dataclass(frozen=True)
class Opinion:
    """All that a draft is made from. It holds nothing the size of a bag, so that a cohort's fit in memory."""

    outlines: Mapping[Report, float]
    """Those that keep the rules, with their uncalibrated probabilities, likeliest first."""
    recollection: Recollection
    readings: Mapping[str, Reading] = field(default_factory=dict)
    """Of each quantity that one of the outlines states."""
    objections: tuple[str, ...] = ()
    """What forbids a confident draft, whatever the probability."""
    beyond_scope: str | None = None
    """Why the case is out of scope, however familiar its tissue looks."""

    @property
    def best(self) -> Report:
        return next(iter(self.outlines))


@dataclass(frozen=True)
class Vote:
    predictions: Sequence[Prediction]
    outlines: Mapping[Report, float]
    """Empty where no member gave anything that reads as a report."""

    @torch.inference_mode()
    def shares(self, attribute: str) -> TileShares:
        given = [shares[attribute] for prediction in self.predictions if attribute in (shares := prediction.shares())]
        return TileShares(np.mean([s.values for s in given], axis=0), np.mean([s.weights for s in given], axis=0))

    @torch.inference_mode()
    def support(self, organ: str | None, term: str) -> TileScores | None:
        given = [prediction.support(organ, term) for prediction in self.predictions if prediction.support]
        if not given:
            return None
        total: TileScores = np.sum(given, axis=0)
        return total / (total.max() or 1)


@torch.inference_mode()
def take_vote(members: Sequence[Recipe], query: Query, vocabulary: Vocabulary) -> Vote:
    predictions = [member.predict(query) for member in members]
    beliefs = [
        ranked(
            (outline, candidate.probability)
            for candidate in prediction.candidates
            if candidate.probability >= 0 and (outline := _lawful(candidate.report, vocabulary))
        )
        for prediction in predictions
    ]
    return Vote(predictions, _pooled(beliefs, vocabulary))


def _pooled(beliefs: Sequence[Mapping[Report, float]], vocabulary: Vocabulary) -> dict[Report, float]:
    """The geometric mean, which is as sharp as one member, and so suits a calibration on single members.

    A cancer that is graver than the winner keeps its plain mean: one member's alarm is not averaged away.
    """
    rows: dict[Report, list[float]] = defaultdict(lambda: [0.0] * len(beliefs))
    for number, belief in enumerate(beliefs):
        for outline, probability in belief.items():
            rows[outline][number] = probability
    table = np.array(list(rows.values())).reshape(-1, len(beliefs))
    plain, pooled = table.mean(axis=1), np.expm1(np.log1p(table / _DOUBT).mean(axis=1))
    if pooled.any():
        severities = np.array([outline_severity(outline, vocabulary) for outline in rows])
        alarming = (severities >= Severity.IN_SITU) & (severities > severities[pooled.argmax()])
        pooled = np.maximum(pooled * plain.sum() / pooled.sum(), plain * alarming)
        pooled *= plain.sum() / pooled.sum()
    return dict(sorted(zip(rows, pooled.tolist(), strict=True), key=lambda item: -item[1]))


def ranked(scored: Iterable[tuple[Report, float]]) -> dict[Report, float]:
    totals: dict[Report, float] = defaultdict(float)
    for outline, probability in scored:
        totals[outline] += probability
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


@lru_cache(CACHED_REPORTS)
def _lawful(report: Report | str, vocabulary: Vocabulary) -> Report | None:
    """The candidate with its derived values filled in, or None if it says nothing or breaks a rule."""
    fields = read_label(report, vocabulary).report if isinstance(report, str) else report
    if fields is None or not fields.findings:
        return None
    derived = derive(without_marks(fields), vocabulary)
    if contradictions(derived, vocabulary):
        return None
    findings = (
        replace(new, attributes=(*new.attributes, *(pair for pair in old.attributes if pair[1] == MEASURED)))
        for old, new in zip(fields.findings, derived.findings, strict=True)
    )
    return replace(derived, findings=tuple(findings))
