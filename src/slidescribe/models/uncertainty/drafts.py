"""Builds a draft from a raw prediction: its quantities, confidence, status and the text as shown."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from slidescribe.models.dataset import CohortSummary
from slidescribe.models.outline import MEASURED, filled, marked, outline_severity, without_marks
from slidescribe.models.uncertainty.calibration import Calibration
from slidescribe.models.uncertainty.ensemble import RawPrediction
from slidescribe.models.uncertainty.neighbours import Neighbourhood
from slidescribe.reports.render import render, render_uncertain, render_withheld
from slidescribe.reports.report import Finding, Report, Value
from slidescribe.reports.rules import allowed_range
from slidescribe.reports.vocabulary import Severity, Vocabulary
from slidescribe.runs.draft import PLAUSIBLE_CANCER, Alternative, Draft, Measurement, SimilarCase, Status

_WORTH_NAMING = 0.1
_MOST_NAMED = 2
_MOST_LISTED = 4
_DIGITS = 4
_RARE_CASES = 10
_NO_NEIGHBOURS = Neighbourhood()


def percent(chance: float) -> str:
    """As the review page shows it: rounded down, so never up to a threshold that it missed, and never certain."""
    return ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{math.floor(100 * chance + 1e-9)}%"


@dataclass(frozen=True)
class DraftBuilder:
    calibration: Calibration
    cohort: CohortSummary
    vocabulary: Vocabulary
    neighbours_vote: bool = False

    def draft(self, case_id: str, raw: RawPrediction, neighbourhood: Neighbourhood = _NO_NEIGHBOURS) -> Draft:
        best = self._measured(raw.best, raw)
        text = render(best, self.vocabulary)
        chances = self._chances(raw)
        confidence = self._wholly_right(raw.best, chances, raw)
        hidden_cancer = self._hidden_cancer(chances)
        status, reason = self._status(raw, confidence, hidden_cancer)
        rare = [] if self.neighbours_vote else list(self._rare_neighbour(best, neighbourhood))
        if rare and status is Status.CONFIDENT:
            status, reason = Status.UNCERTAIN, "The most similar training case has another diagnosis, a rare one."
        draft = Draft(
            id=case_id,
            status=status,
            report=text,
            best_guess=text,
            confidence=confidence,
            reason=reason,
            fields=best,
            cancer_probability=round(self._chance_of(Severity.IN_SITU, chances), _DIGITS),
            measurements=tuple(self._measurements(raw, best)),
            alternatives=self._alternatives(raw, chances, hidden_cancer),
            similar_cases=tuple(
                SimilarCase(report=render(label, self.vocabulary), similarity=round(similarity, _DIGITS))
                for label, similarity in neighbourhood.similar
            ),
            trained_on=neighbourhood.trained_on,
            warnings=raw.warnings,
        )
        if status is Status.OUT_OF_SCOPE:
            # Calibration has seen no such tissue, so its probabilities would be invented.
            unknown = {"confidence": 0.0, "cancer_probability": None, "measurements": (), "alternatives": ()}
            return draft.model_copy(update={"report": render_withheld(status, str(reason)), **unknown})
        if status is Status.UNCERTAIN:
            rivals = [*self._rivals(raw, chances, hidden_cancer), *rare]
            return draft.model_copy(update={"report": render_uncertain(best, rivals, self.vocabulary)})
        return draft

    def _status(self, raw: RawPrediction, confidence: float, hidden_cancer: Report | None) -> tuple[Status, str | None]:
        threshold = self.calibration.threshold
        if raw.out_of_scope:
            return Status.OUT_OF_SCOPE, raw.out_of_scope
        if self.calibration.is_unfamiliar(raw):
            return Status.OUT_OF_SCOPE, "The tissue is unlike that of the model's training cases."
        if raw.warnings:
            return Status.UNCERTAIN, " ".join(raw.warnings)
        if threshold is None:
            return Status.UNCERTAIN, self.calibration.why_never_confident
        if confidence < threshold:
            if self.calibration.trust.in_fields(raw) >= threshold:
                return Status.UNCERTAIN, "The diagnosis is very likely, but a measured quantity is only approximate."
            return Status.UNCERTAIN, f"The chance that the best guess is wholly right is {percent(confidence)}."
        if hidden_cancer:
            return Status.UNCERTAIN, "A graver diagnosis is plausible."
        return Status.CONFIDENT, None

    def _chances(self, raw: RawPrediction) -> dict[Report, float]:
        """The best outline's calibrated probability. The others share what is left, as they shared it before."""
        best, *others = raw.outlines
        chance = self.calibration.trust.in_fields(raw)
        left = max(1 - raw.outlines[best], sum(raw.outlines[other] for other in others)) or 1.0
        return {best: chance} | {other: min(chance, (1 - chance) * raw.outlines[other] / left) for other in others}

    def _chance_of(self, severity: Severity, chances: Mapping[Report, float]) -> float:
        """Of that severity or a graver one."""
        grave = sum(
            chance for outline, chance in chances.items() if outline_severity(outline, self.vocabulary) >= severity
        )
        return grave / (sum(chances.values()) or 1.0)

    def _hidden_cancer(self, chances: Mapping[Report, float]) -> Report | None:
        """The likeliest outline that is graver than the best, where invasive or in situ cancer is plausible."""
        best = next(iter(chances))
        for severity in (Severity.MALIGNANT, Severity.IN_SITU):
            if (
                outline_severity(best, self.vocabulary) < severity
                and self._chance_of(severity, chances) >= PLAUSIBLE_CANCER
            ):
                return next(outline for outline in chances if outline_severity(outline, self.vocabulary) >= severity)
        return None

    def _rivals(self, raw: RawPrediction, chances: Mapping[Report, float], cancer: Report | None) -> Iterator[Report]:
        """What an uncertain draft's text must allow for."""
        best, *others = chances
        named = [other for other in others[:_MOST_NAMED] if chances[other] >= _WORTH_NAMING]
        if not named and chances[best] < 1 - _WORTH_NAMING:
            named = others[:1]
        for outline in dict.fromkeys([*named, *filter(None, [cancer])]):
            yield self._measured(outline, raw)

    def _rare_neighbour(self, best: Report, neighbourhood: Neighbourhood) -> Iterator[Report]:
        """Name the nearest case only if its diagnosis is rare: a common one reflects the site, not the tissue."""
        for label, _ in neighbourhood.similar[:1]:
            term = label.findings[0].term
            cases = sum(n for known, n in self.cohort.diagnoses if known.findings[0].term == term)
            if cases <= _RARE_CASES and label.organ == best.organ and term != best.findings[0].term:
                yield label

    def _alternatives(
        self, raw: RawPrediction, chances: Mapping[Report, float], cancer: Report | None
    ) -> tuple[Alternative, ...]:
        """Likeliest first. Whether a quantity is stated makes no other report."""
        distinct: dict[Report, Report] = {}
        for outline in chances:
            distinct.setdefault(without_marks(outline), outline)
            if len(distinct) > _MOST_LISTED:
                break
        others = [outline for outline in list(distinct.values())[1:] if round(chances[outline], _DIGITS)]
        alternatives = (
            Alternative(
                report=render(self._measured(outline, raw), self.vocabulary),
                probability=self._wholly_right(outline, chances, raw),
            )
            for outline in dict.fromkeys([*others, *filter(None, [cancer])])
        )
        return tuple(sorted(alternatives, key=lambda alternative: -alternative.probability))

    def _wholly_right(self, outline: Report, chances: Mapping[Report, float], raw: RawPrediction) -> float:
        return round(chances[outline] * self.calibration.exact_rate(outline, raw), _DIGITS)

    def _measured(self, outline: Report, raw: RawPrediction) -> Report:
        def value(finding: Finding, name: str) -> Value:
            scale = self.calibration.scales[name]
            return scale.written(scale.estimate(raw.proportions[name]), allowed_range(finding, name, self.vocabulary))

        return filled(outline, value) if marked(outline) else outline

    def _measurements(self, raw: RawPrediction, best: Report) -> Iterator[Measurement]:
        for outlined, finding in zip(raw.best.findings, best.findings, strict=True):
            for name, value in finding.attributes:
                if outlined.get(name) == MEASURED and isinstance(value, int | float):
                    least, most = allowed_range(finding, name, self.vocabulary)
                    margin = self.calibration.scales[name].margin_of(raw.proportions[name])
                    low, high = max(least, value - margin), min(most, value + margin)
                    yield Measurement(finding=finding.term, attribute=name, value=value, low=low, high=high)
