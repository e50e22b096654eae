"""Builds a draft from a raw prediction: its quantities, confidence, status and the text as shown."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from slidescribe.models.dataset import CohortSummary
from slidescribe.models.outline import MEASURED, filled, marked, outline_severity, without_marks
from slidescribe.models.uncertainty.calibration import Calibrated, Calibration
from slidescribe.models.uncertainty.decision import DIAGNOSIS, Field, statements_of
from slidescribe.models.uncertainty.ensemble import RawPrediction, Setting
from slidescribe.models.uncertainty.neighbours import Neighbourhood
from slidescribe.models.uncertainty.threshold import TARGET_PRECISION
from slidescribe.reports.hedging import hedged
from slidescribe.reports.render import render, render_withheld
from slidescribe.reports.report import Report
from slidescribe.reports.rules import allowed_range, implied_value
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.words import capitalised
from slidescribe.runs.draft import (
    Alternative,
    Draft,
    FieldProbability,
    Measurement,
    SimilarCase,
    SlideProbability,
    Status,
)

_WORTH_NAMING = 0.1
_MOST_NAMED = 2
_MOST_LISTED = 4
_DIGITS = 4
_RARE_CASES = 10
_NO_NEIGHBOURS = Neighbourhood()
_SHIFTED = "The tissue looks unlike that of the laboratories that the model was calibrated for."


def percent(chance: float) -> str:
    """As the review page shows it: rounded down, so never up to a threshold that it missed, and never certain."""
    return ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{math.floor(100 * chance + 1e-9)}%"


@dataclass(frozen=True)
class DraftBuilder:
    calibration: Calibration
    cohort: CohortSummary
    vocabulary: Vocabulary
    neighbours_vote: bool = False
    by_setting: Mapping[Setting, Calibration] = field(default_factory=dict)
    """Those that apply in place of `calibration`."""

    def draft(self, case_id: str, raw: RawPrediction, neighbourhood: Neighbourhood = _NO_NEIGHBOURS) -> Draft:
        lead, drafted, slides, objection = self._decided(raw)
        calibration = self._calibration(lead)
        best = calibration.measured(drafted.best, lead, self.vocabulary)
        text = render(best, self.vocabulary)
        draft = Draft(
            id=case_id,
            status=Status.CONFIDENT,
            report=text,
            best_guess=text,
            fields=best,
            similar_cases=tuple(
                SimilarCase(report=render(label, self.vocabulary), similarity=round(similarity, _DIGITS))
                for label, similarity in neighbourhood.similar
            ),
            trained_on=neighbourhood.trained_on,
            warnings=raw.warnings,
            shifted=calibration.is_shifted(lead) or calibration.is_unfamiliar(lead),
        )
        if why := self._out_of_scope(lead):
            # Calibration has seen no such tissue, so its probabilities would be invented.
            status = Status.OUT_OF_SCOPE
            return draft.model_copy(update={"status": status, "reason": why, "report": render_withheld(status, why)})

        whole = drafted.chances[drafted.best]
        confidence = round(whole * calibration.exact_rate(drafted.best, lead, self.vocabulary), _DIGITS)
        rare = [] if self.neighbours_vote else list(self._rare_neighbour(best, neighbourhood))
        objection = " ".join(raw.warnings) or objection or self._objection(lead, drafted, bool(rare))
        changes: dict[str, object] = {
            "confidence": confidence,
            "fields_confidence": round(whole, _DIGITS),
            "cancer_probability": round(drafted.cancer, _DIGITS),
            "field_probabilities": tuple(self._field_probability(best, *pair) for pair in drafted.fields.items()),
            "slide_probabilities": tuple(self._slide_probability(id, slides.get(id)) for id in raw.slides),
            "measurements": tuple(self._measurements(lead, drafted.best, best)),
            "alternatives": self._alternatives(lead, drafted),
        }
        if reason := objection or self._shortfall(calibration, drafted, confidence):
            is_sure = not objection and self._is_diagnosis_sure(drafted)
            report = self._uncertain_text(lead, drafted, best, rare, is_sure)
            changes |= {"status": Status.UNCERTAIN, "reason": reason, "report": report}
        return draft.model_copy(update=changes)

    def _decided(self, raw: RawPrediction) -> tuple[RawPrediction, Calibrated, dict[str, Calibrated], str | None]:
        """What the case is drafted from, its probabilities, those of its slides in scope, and any cause for doubt."""
        slides = {id: self._calibrated(slide) for id, slide in raw.slides.items() if not self._out_of_scope(slide)}
        lead, objection = self._leading(raw, slides)
        least_cancer = max((slide.cancer for slide in slides.values()), default=0.0)
        return lead, self._calibrated(lead, least_cancer), slides, objection

    def _calibrated(self, raw: RawPrediction, least_cancer: float = 0.0) -> Calibrated:
        return self._calibration(raw).calibrated(raw, self.vocabulary, least_cancer)

    def _calibration(self, raw: RawPrediction) -> Calibration:
        return next(
            (self.by_setting[one] for one in raw.setting.or_broader if one in self.by_setting), self.calibration
        )

    def _out_of_scope(self, raw: RawPrediction) -> str | None:
        is_unfamiliar = self._calibration(raw).is_unfamiliar(raw)
        return raw.out_of_scope or (
            "The tissue is unlike that of the model's training cases." if is_unfamiliar else None
        )

    def _leading(self, raw: RawPrediction, slides: Mapping[str, Calibrated]) -> tuple[RawPrediction, str | None]:
        """A case is never milder than one of its slides. Return what to draft it from, and any cause for doubt."""

        def gravity(drafted: Calibrated) -> tuple[int, float]:
            return outline_severity(drafted.best, self.vocabulary), drafted.cancer

        if gravest := max(slides, key=lambda id: gravity(slides[id]), default=None):
            is_graver = gravity(slides[gravest])[0] > gravity(self._calibrated(raw))[0]
            is_cancer = statements_of(slides[gravest].best, self.vocabulary).is_cancer
            if is_cancer if self._out_of_scope(raw) else is_graver:
                lead = replace(raw.slides[gravest], proportions=raw.proportions)
                return lead, f"The diagnosis is that of slide {gravest} alone. The slides together hide it."
        unjudged = [id for id in raw.slides if id not in slides]
        return raw, f"Some of its slides are out of scope: {', '.join(unjudged)}." if unjudged else None

    def _objection(self, raw: RawPrediction, drafted: Calibrated, has_rare_neighbour: bool) -> str | None:
        """What forbids a confident draft, whatever its confidence."""
        calibration = self._calibration(raw)
        if calibration.threshold is None:
            return calibration.why_never_confident
        if calibration.is_shifted(raw):
            return _SHIFTED
        if drafted.graver and drafted.chances[drafted.best] >= calibration.threshold:
            return "A graver diagnosis is plausible."
        return "The most similar training case has another diagnosis, a rare one." if has_rare_neighbour else None

    def _shortfall(self, calibration: Calibration, drafted: Calibrated, confidence: float) -> str | None:
        assert calibration.threshold is not None
        if confidence >= calibration.threshold and not drafted.graver:
            return None
        if (whole := drafted.chances[drafted.best]) >= calibration.threshold:
            return "The diagnosis is very likely, but a measured quantity is only approximate."
        return f"The chance that the best guess is right is {percent(whole)}."

    def _is_diagnosis_sure(self, drafted: Calibrated) -> bool:
        [chance] = (chance for field, chance in drafted.fields.items() if field.kind == DIAGNOSIS)
        return chance >= TARGET_PRECISION and not drafted.graver

    def _uncertain_text(
        self, raw: RawPrediction, drafted: Calibrated, best: Report, rare: Sequence[Report], is_sure: bool
    ) -> str:
        """Where the diagnosis itself is sure, the hedge falls on the grade, the organ or the quantity instead."""
        chances, terms = drafted.chances, statements_of(drafted.best, self.vocabulary).terms
        others = [o for o in self._distinct(drafted) if not is_sure or statements_of(o, self.vocabulary).terms == terms]
        named = [other for other in others[:_MOST_NAMED] if chances[other] >= _WORTH_NAMING]
        if not named and chances[drafted.best] < 1 - _WORTH_NAMING:
            named = others[:1]
            is_sure = is_sure and bool(named)
        rivals = [self._as_alternative(outline, raw) for outline in filter(None, [*named, drafted.graver])]
        report = hedged(
            best,
            [*dict.fromkeys(rivals), *rare],
            self.vocabulary,
            is_diagnosis_sure=is_sure,
            approximate=marked(drafted.best),
        )
        return render(report, self.vocabulary)

    def _rare_neighbour(self, best: Report, neighbourhood: Neighbourhood) -> Iterator[Report]:
        """Name the nearest case only if its diagnosis is rare: a common one reflects the site, not the tissue."""
        for label, _ in neighbourhood.similar[:1]:
            term = label.findings[0].term
            cases = (n for known, n in self.cohort.diagnoses if known.findings[0].term == term)
            if label.organ == best.organ and term != best.findings[0].term and sum(cases) <= _RARE_CASES:
                yield label

    def _distinct(self, drafted: Calibrated) -> list[Report]:
        """The other outlines, likeliest first. Whether a quantity is stated makes no other report."""
        distinct: dict[Report, Report] = {}
        for outline in drafted.chances:
            distinct.setdefault(without_marks(outline), outline)
        return list(distinct.values())[1:]

    def _listed(self, drafted: Calibrated) -> list[Report]:
        """The likeliest other outlines, and a cancer wherever one is plausible."""
        others = self._distinct(drafted)
        listed = {outline for outline in others[:_MOST_LISTED] if round(drafted.chances[outline], _DIGITS)}
        return [outline for outline in others if outline in listed or outline == drafted.graver]

    def _alternatives(self, raw: RawPrediction, drafted: Calibrated) -> tuple[Alternative, ...]:
        chances = {outline: round(chance, _DIGITS) for outline, chance in drafted.chances.items()}
        return tuple(
            Alternative(
                report=render(self._as_alternative(outline, raw), self.vocabulary),
                probability=chances[outline],
                terms=tuple(finding.term for finding in outline.findings),
                note=self._why_not_best(outline, drafted) if chances[outline] > chances[drafted.best] else None,
            )
            for outline in self._listed(drafted)
        )

    def _why_not_best(self, outline: Report, drafted: Calibrated) -> str:
        own, best = (statements_of(one, self.vocabulary) for one in (outline, drafted.best))
        if own.is_cancer != best.is_cancer:
            side = "cancer" if best.is_cancer else "no cancer"
            return f"Likelier as one report, but all reports of {side} together are likelier still."
        doubt = "diagnosis" if own.organ == best.organ else "organ and diagnosis"
        return f"Likelier as one report, but more of the likely reports agree with the best guess's {doubt}."

    def _as_alternative(self, outline: Report, raw: RawPrediction) -> Report:
        """With its quantities, but for those that its grade settles: 3+3 has no share of pattern 4 to state."""
        telling = filled(
            outline, lambda finding, name: MEASURED if implied_value(finding, name, self.vocabulary) is None else None
        )
        return self._calibration(raw).measured(telling, raw, self.vocabulary)

    def _field_probability(self, best: Report, field: Field, chance: float) -> FieldProbability:
        values = [finding.term for finding in best.findings] if field.kind == DIAGNOSIS else field.value
        return FieldProbability(
            field=field.name,
            label=capitalised(self.vocabulary.attribute(field.name).label if field.finding else field.name),
            value=", ".join(values) if isinstance(values, list | tuple) else str(values),
            probability=round(chance, _DIGITS),
            finding=field.finding,
        )

    def _slide_probability(self, id: str, drafted: Calibrated | None) -> SlideProbability:
        return SlideProbability(
            slide=id,
            cancer_probability=round(drafted.cancer, _DIGITS) if drafted else None,
            positive=drafted is not None and statements_of(drafted.best, self.vocabulary).is_cancer,
        )

    def _measurements(self, raw: RawPrediction, outline: Report, best: Report) -> Iterator[Measurement]:
        for outlined, finding in zip(outline.findings, best.findings, strict=True):
            for name, value in finding.attributes:
                if outlined.get(name) == MEASURED and isinstance(value, int | float):
                    least, most = allowed_range(finding, name, self.vocabulary)
                    margin = self._calibration(raw).scales[name].margin_of(raw.proportions[name])
                    low, high = max(least, value - margin), min(most, value + margin)
                    yield Measurement(finding=finding.term, attribute=name, value=value, low=low, high=high)
