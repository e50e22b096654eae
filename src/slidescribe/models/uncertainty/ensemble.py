"""The ensemble's uncalibrated prediction for one case, given what the user knows of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property, lru_cache
from statistics import median

import numpy as np

from slidescribe.features.bag import Bag
from slidescribe.features.case_bags import MAIN
from slidescribe.models.beside_torch import product_beside, without_gradients
from slidescribe.models.dataset import CohortSummary, magnitude_of, odd_magnitude
from slidescribe.models.measuring import Proportion, TileLayout, TileScores, TileShares, measure_proportion
from slidescribe.models.outline import CACHED_REPORTS, MEASURED, marked, outline_severity, without_marks
from slidescribe.models.recipe import Prediction, Query, Recipe
from slidescribe.models.uncertainty.decision import statements_of
from slidescribe.models.uncertainty.ood import MahalanobisDetector, Position
from slidescribe.reports.labels import read_label
from slidescribe.reports.report import Report
from slidescribe.reports.rules import contradictions, derive
from slidescribe.reports.vocabulary import Severity, Vocabulary

_SMOOTHING = 0.002
"""Added to every probability, so that no member can veto a report that it never saw."""
_CONFLICT_BELOW = 0.02
"""A given organ or procedure that the slide alone gives less than this is flagged."""
_COMMON_PROCEDURE = 0.1
"""A procedure rarer than this in its organ is unlikely on any slide, which is no disagreement."""
_FAR_FETCHED = 0.01
"""Of the likeliest outline's probability."""
_STAND_IN_SHARE, _LEAST_PROBABILITY = 0.5, 1e-6


class Setting(StrEnum):
    """The circumstances of a prediction. Each may have a calibration of its own."""

    ANY_SITE = "any site"
    ANY_SITE_WITH_ORGAN = "any site, organ given"
    KNOWN_SITE = "known site"
    KNOWN_SITE_WITH_ORGAN = "known site, organ given"
    LOCAL = "local"
    """At the laboratory that the model was adapted to."""

    @classmethod
    def of(cls, *, is_site_known: bool, is_organ_given: bool) -> "Setting":
        if is_site_known:
            return cls.KNOWN_SITE_WITH_ORGAN if is_organ_given else cls.KNOWN_SITE
        return cls.ANY_SITE_WITH_ORGAN if is_organ_given else cls.ANY_SITE

    @property
    def or_broader(self) -> tuple["Setting", ...]:
        """Itself, and the harder settings whose calibrations may stand in for its own."""
        if self is Setting.KNOWN_SITE_WITH_ORGAN:
            return self, Setting.KNOWN_SITE, Setting.ANY_SITE_WITH_ORGAN
        return (self,)


@dataclass(frozen=True)
class RawPrediction:
    """All that a draft is made from. It holds nothing the size of a bag, so that a cohort's fit in memory."""

    outlines: Mapping[Report, float]
    """Those that keep the rules, with their uncalibrated probabilities, likeliest first."""
    novelty: float
    """The out-of-distribution score."""
    proportions: Mapping[str, Proportion] = field(default_factory=dict)
    """Of each quantity that one of the outlines states."""
    warnings: tuple[str, ...] = ()
    """What forbids a confident draft, whatever the probability."""
    out_of_scope: str | None = None
    """Why the case is out of scope, however familiar its tissue looks."""
    shift: float = 0.0
    """How far its mean tile is from those of the laboratories that the model knows."""
    position: Position | None = None
    usual_cancer_share: float = 0.5
    """Among the training cases. It stands for the reports that `outlines` does not list."""
    setting: Setting = Setting.ANY_SITE
    given: Query = field(default_factory=lambda: Query({}))
    """The organ and procedure alone."""
    slides: Mapping[str, "RawPrediction"] = field(default_factory=dict)
    """In a case of several, each one alone, by its id."""

    @property
    def likeliest(self) -> Report:
        return next(iter(self.outlines))

    def with_shift_from(self, centres: np.ndarray) -> "RawPrediction":
        """A case of several has its slides' median, since the mean of different slides looks ordinary."""
        assert self.position is not None
        slides = {id: slide.with_shift_from(centres) for id, slide in self.slides.items()}
        shift = median([slide.shift for slide in slides.values()] or [self.position.shift_from(centres)])
        return replace(self, shift=shift, slides=slides)


@dataclass(frozen=True)
class PooledPrediction:
    predictions: Sequence[Prediction]
    outlines: Mapping[Report, float]
    """Empty where no member gave anything that reads as a report."""

    @property
    @without_gradients()
    def quantities(self) -> set[str]:
        """All that the members can measure."""
        return {name for prediction in self.predictions for name in prediction.shares()}

    @without_gradients()
    def shares(self, attribute: str) -> TileShares:
        given = [shares[attribute] for prediction in self.predictions if attribute in (shares := prediction.shares())]
        return TileShares(_mean([one.values for one in given]), _mean([one.weights for one in given]))

    @without_gradients()
    def support(self, organ: str | None, term: str) -> TileScores | None:
        given = [prediction.support(organ, term) for prediction in self.predictions if prediction.support]
        if not given:
            return None
        mean = _mean(given)
        return mean / (mean.max() or 1) if self.is_support_relative else mean

    @property
    def is_support_relative(self) -> bool:
        return any(prediction.is_support_relative for prediction in self.predictions)


def _mean(rows: Sequence[TileScores]) -> TileScores:
    return sum(rows[1:], rows[0]) / np.float32(len(rows))


@without_gradients()
def pool_members(members: Sequence[Recipe], query: Query, vocabulary: Vocabulary) -> PooledPrediction:
    predictions = [member.predict(query) for member in members]
    distributions = [
        ranked(
            (outline, candidate.probability)
            for candidate in prediction.candidates
            if candidate.probability >= 0 and (outline := _valid_outline(candidate.report, vocabulary))
        )
        for prediction in predictions
    ]
    return PooledPrediction(predictions, _pooled(distributions, vocabulary))


def _pooled(distributions: Sequence[Mapping[Report, float]], vocabulary: Vocabulary) -> dict[Report, float]:
    """The geometric mean, which is as sharp as one member, and so suits a calibration on single members.

    A cancer that is graver than the winner keeps its plain mean: one member's alarm is not averaged away.
    """
    rows: dict[Report, list[float]] = defaultdict(lambda: [0.0] * len(distributions))
    for number, distribution in enumerate(distributions):
        for outline, probability in distribution.items():
            rows[outline][number] = probability
    table = np.array(list(rows.values())).reshape(-1, len(distributions))
    plain, pooled = table.mean(axis=1), np.expm1(np.log1p(table / _SMOOTHING).mean(axis=1))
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
def _valid_outline(report: Report | str, vocabulary: Vocabulary) -> Report | None:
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


@dataclass(frozen=True)
class Ensemble:
    members: Sequence[Recipe]
    cohort: CohortSummary
    detector: MahalanobisDetector
    vocabulary: Vocabulary
    measures_all: bool = False
    """Whether it also measures the quantities that none of a case's outlines states."""

    def predict(
        self,
        bags: Mapping[str, Bag],
        organ: str | None = None,
        procedure: str | None = None,
        voters: Sequence[tuple[Report, float]] = (),
        *,
        slide_ids: Sequence[str] = (),
        is_site_known: bool = False,
    ) -> tuple[RawPrediction, PooledPrediction, TileLayout]:
        """With `slide_ids`, a case of several slides is also predicted slide by slide."""
        setting = Setting.of(is_site_known=is_site_known, is_organ_given=bool(organ))
        positions = np.unique(bags[MAIN].slide_index).tolist() if len(slide_ids) > 1 else []
        slides = {
            slide_ids[n]: self._predict(_slide_of(bags, n), organ, procedure, (), setting, {})[0]
            for n in (positions if len(positions) > 1 else [])
        }
        raw, pooled, layout = self._predict(bags, organ, procedure, voters, setting, slides)
        return raw.with_shift_from(self.detector.centres), pooled, layout

    def _predict(
        self,
        bags: Mapping[str, Bag],
        organ: str | None,
        procedure: str | None,
        voters: Sequence[tuple[Report, float]],
        setting: Setting,
        slides: Mapping[str, RawPrediction],
    ) -> tuple[RawPrediction, PooledPrediction, TileLayout]:
        bag, layout = bags[MAIN], TileLayout(bags[MAIN])
        query, position = Query(bags, similar=voters), self.detector.locate(bag.features, product_beside(self.members))
        pooled = pool_members(self.members, query, self.vocabulary)
        raw = RawPrediction(
            pooled.outlines or {self.cohort.diagnoses[0][0]: 0.0},
            position.novelty,
            position=position,
            usual_cancer_share=self._cancer_share,
            setting=setting,
            slides=slides,
        )
        if not pooled.outlines:
            raw = _with_warning(raw, "The model wrote no valid report, so this is its commonest diagnosis.")
        if organ:
            query = replace(query, organ=self.vocabulary.organ_named(organ) or organ)
            raw = self._given_organ(raw, query)
        if procedure:
            named = self.vocabulary.procedure_named(procedure) or procedure
            query = replace(query, organ=raw.likeliest.organ if organ else None, procedure=named)
            raw = self._given_procedure(raw, query)
        is_near = _quantities([raw, *slides.values()]) | dict.fromkeys(
            pooled.quantities if self.measures_all else (), True
        )
        # Laying tiles out takes time, so a quantity of a far-fetched alternative is measured on its tiles alone.
        layouts = {True: layout, False: TileLayout(replace(bag, coords=None))}
        misfit = self.cohort.other_kind(bag) or odd_magnitude(magnitude_of(bag.features), self.detector.magnitude)
        raw = replace(
            raw,
            outlines={**raw.outlines, **self._stand_ins(raw)},
            proportions={n: measure_proportion(pooled.shares(n), layouts[is_near[n]]) for n in sorted(is_near)},
            out_of_scope=misfit or raw.out_of_scope,
            given=Query({}, query.organ, query.procedure),
        )
        return raw, pooled, layout

    def _stand_ins(self, raw: RawPrediction) -> dict[Report, float]:
        """The organ's commonest cancer where no outline is one, or the reverse, since calibration may favour it."""
        is_cancer = not statements_of(raw.likeliest, self.vocabulary).is_cancer
        label = self._commonest.get((raw.likeliest.organ, is_cancer))
        if not label or any(statements_of(outline, self.vocabulary).is_cancer == is_cancer for outline in raw.outlines):
            return {}
        unlisted = max(0.0, 1 - sum(raw.outlines.values()))
        share = self._cancer_share if is_cancer else 1 - self._cancer_share
        chance = _STAND_IN_SHARE * share * unlisted + _LEAST_PROBABILITY
        return {replace(label, procedure=raw.likeliest.procedure): chance}

    @cached_property
    def _commonest(self) -> dict[tuple[str | None, bool], Report]:
        """By organ, and whether it is a cancer."""
        labels = (label for label, _ in reversed(self.cohort.diagnoses))
        return {(label.organ, statements_of(label, self.vocabulary).is_cancer): label for label in labels}

    @cached_property
    def _cancer_share(self) -> float:
        diagnoses = self.cohort.diagnoses
        cancers = sum(cases for label, cases in diagnoses if statements_of(label, self.vocabulary).is_cancer)
        return cancers / sum(cases for _, cases in diagnoses)

    def _given_organ(self, raw: RawPrediction, query: Query) -> RawPrediction:
        if query.organ not in self._procedures:
            known = ", ".join(sorted(filter(None, self._procedures))) or "none by name"
            return replace(raw, out_of_scope=f"The model was not trained on the organ given. It knows {known}.")
        if _share(raw, query) < _CONFLICT_BELOW:
            looks = f"but the slide looks like {raw.likeliest.organ}"
            raw = _with_warning(raw, f"The organ was given as {query.organ}, {looks}.")
        return self._conditioned(raw, query)

    def _given_procedure(self, raw: RawPrediction, query: Query) -> RawPrediction:
        seen = self._procedures.get(raw.likeliest.organ, Counter())
        if query.procedure not in seen:
            warning = "The model was not trained on the procedure given, for the organ that this seems to be."
            raw = _with_warning(raw, warning)
            if not self.vocabulary.procedure_named(str(query.procedure)):
                return raw
            return replace(raw, outlines=_with_given_header(raw.outlines, query))
        if seen[query.procedure] >= _COMMON_PROCEDURE * seen.total() and _share(raw, query) < _CONFLICT_BELOW:
            looks = f"but the slide looks like {raw.likeliest.procedure}"
            raw = _with_warning(raw, f"The procedure was given as {query.procedure}, {looks}.")
        return self._conditioned(raw, query)

    def _conditioned(self, raw: RawPrediction, query: Query) -> RawPrediction:
        """Search again under what is given. A recipe that ignores it is filtered, and failing that overruled."""
        outlines = pool_members(self.members, query, self.vocabulary).outlines or raw.outlines
        kept = {outline: probability for outline, probability in outlines.items() if query.allows(outline)}
        if not sum(kept.values()):
            raw = _with_warning(raw, "No report that the model finds likely agrees with what was given.")
            return replace(raw, outlines=_with_given_header(outlines, query))
        remaining = 1 - sum(outlines.values()) + sum(kept.values())
        return replace(raw, outlines={outline: kept[outline] / max(remaining, kept[outline]) for outline in kept})

    @cached_property
    def _procedures(self) -> dict[str | None, Counter[str | None]]:
        """Training cases by organ and procedure."""
        counts: dict[str | None, Counter[str | None]] = {}
        for label, cases in self.cohort.diagnoses:
            counts.setdefault(label.organ, Counter())[label.procedure] += cases
        return counts


def _quantities(predictions: Iterable[RawPrediction]) -> dict[str, bool]:
    """Those that an outline states, and whether that is in an organ which the tissue may well be."""
    is_near: dict[str, bool] = defaultdict(bool)
    for raw in predictions:
        least = _FAR_FETCHED * raw.outlines[raw.likeliest]
        organs = {outline.organ for outline, chance in raw.outlines.items() if chance >= least}
        for outline in raw.outlines:
            for name in marked(outline):
                is_near[name] |= outline.organ in organs
    return is_near


def _slide_of(bags: Mapping[str, Bag], position: int) -> dict[str, Bag]:
    """A further source that has no tiles of that slide gives all that it has."""
    return {name: bag.of_slide(position) if position in bag.slide_index else bag for name, bag in bags.items()}


def _share(raw: RawPrediction, query: Query) -> float:
    total = sum(raw.outlines.values())
    return sum(p for outline, p in raw.outlines.items() if query.allows(outline)) / total if total else 1.0


def _with_given_header(outlines: Mapping[Report, float], query: Query) -> dict[Report, float]:
    return ranked(
        (replace(outline, organ=query.organ or outline.organ, procedure=query.procedure or outline.procedure), p)
        for outline, p in outlines.items()
    )


def _with_warning(raw: RawPrediction, warning: str) -> RawPrediction:
    return replace(raw, warnings=(*raw.warnings, warning))
