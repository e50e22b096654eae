"""Adapts a model to local cases, and measures it before and after on held-out local patients."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from slidescribe.cases.splits import stratified_folds
from slidescribe.errors import SlidescribeError
from slidescribe.features.case_bags import CaseBags
from slidescribe.models.adaptation.local import LocalClassifier, LocalLaboratory, Weighting
from slidescribe.models.card import LocalResults, held_out_counts
from slidescribe.models.dataset import Example, prepare
from slidescribe.models.drafting import Drafter
from slidescribe.models.outline import outline_of
from slidescribe.models.registry import FOLDS
from slidescribe.models.storage import Model
from slidescribe.models.uncertainty.calibration import Calibration, OutOfFold, fit_scales
from slidescribe.models.uncertainty.decision import statements_of
from slidescribe.models.uncertainty.ensemble import RawPrediction, Setting
from slidescribe.models.uncertainty.intervals import IsotonicCalibrator
from slidescribe.models.uncertainty.neighbours import NeighbourIndex
from slidescribe.models.uncertainty.ood import organ_centres
from slidescribe.progress import track
from slidescribe.reports.report import Report
from slidescribe.runs.draft import Draft

FEWEST_CASES, FEWEST_PATIENTS = 10, 2
_FEWEST_FOR_CONFIDENCE = 24
_FEWEST_ON_A_SIDE = 3
_RISK = 0.3
"""A few dozen cases cannot pass the test that a training cohort must."""
_FEWEST_PATIENTS_FOR_A_GUARANTEE = 10
_REACH = 1.2
"""Times the largest shift of a held-out local case."""
_WEIGHTINGS = [Weighting(*pair) for pair in ((1, 0), (1, 4), (0.5, 4), (0.5, 16), (0, 16), (0, 32))]


@dataclass(frozen=True)
class AdaptationResult:
    model: Model
    left_out: list[tuple[str, str]]
    """Each case's id, and why."""
    unreadable: list[str]


class _LocalCase(NamedTuple):
    example: Example
    raw: RawPrediction
    """By the shared model, without any earlier adaptation."""
    outline: Report
    before: Draft


def adapt_model(model: Model, cases: Sequence[CaseBags], seed: int = 0) -> AdaptationResult:
    """The members stay as they are. An earlier adaptation is replaced."""
    dataset = prepare(cases, model.vocabulary, model.kinds)
    local, unfit = _predicted(model, dataset.examples)
    left_out = sorted([*dataset.left_out, *unfit])
    patients = {case.example.bags.case.patient for case in local}
    if len(local) < FEWEST_CASES or len(patients) < FEWEST_PATIENTS:
        why = f" {left_out[0][0]}, for one, was left out: {left_out[0][1]}" if left_out else ""
        raise SlidescribeError(
            f"Adapting needs at least {FEWEST_CASES} cases of {FEWEST_PATIENTS} patients, and has {len(local)} of "
            f"{len(patients)}. Label a few dozen, of as many patients as you can.{why}"
        )
    strata = [((), (case.outline,)) for case in local]
    positions = stratified_folds([case.example.bags.case for case in local], strata, FOLDS, seed % 2**32)
    folds = [[local[number] for number in fold] for fold in positions]
    before = held_out_counts("Before", [(case.example.report, case.before) for case in local], model.vocabulary)

    def adapted(weightings: Sequence[Weighting | None]) -> Model:
        laboratory, calibration, drafts = _cross_validated(model, folds, weightings)
        after = held_out_counts("After", drafts, model.vocabulary)
        results = LocalResults(
            patients=len(patients),
            before=before,
            after=after,
            is_adjusted=laboratory.classifier is not None,
            caveat=" ".join(_caveats(laboratory, calibration, len(patients), after.confident)) or None,
        )
        return replace(
            model,
            local=laboratory,
            by_setting={**model.by_setting, Setting.LOCAL: calibration},
            card=model.card.model_copy(update={"local": results}),
        )

    best = adapted(_WEIGHTINGS)
    if best.card.local and best.card.local.is_worse:
        best = max(adapted([None]), best, key=lambda one: one.card.local.gain if one.card.local else 0)
    return AdaptationResult(_knowing(best, [case.example for case in local]), left_out, dataset.unreadable)


def _predicted(model: Model, examples: Sequence[Example]) -> tuple[list[_LocalCase], list[tuple[str, str]]]:
    drafter, organs = Drafter(model, for_adapting=True), {label.organ for label, _ in model.cohort.diagnoses}
    local, unfit = [], []
    for example in track(examples, "Drafting the local cases", len(examples)):
        id, predicted = example.bags.case.id, drafter.predict(example.bags)
        raw = predicted.unadapted
        if model.neighbours and not model.neighbours.identities.isdisjoint(example.identities):
            unfit.append((id, "The model was trained on it."))
        elif example.report.organ not in organs:
            unfit.append((id, "The model was not trained on its organ. Only `train` can add one."))
        elif raw.out_of_scope:
            unfit.append((id, raw.out_of_scope))
        else:
            # An earlier adaptation may have learned this very case, so the shared model is what it is compared with.
            before = drafter.builder.draft(id, raw)
            local.append(_LocalCase(example, raw, outline_of(example.report, raw.proportions), before))
    return local, unfit


def _cross_validated(
    model: Model, folds: Sequence[Sequence[_LocalCase]], weightings: Sequence[Weighting | None]
) -> tuple[LocalLaboratory, Calibration, list[tuple[Report, Draft]]]:
    """Each fold is drafted with the weighting that does best on the other folds, and with their calibration."""
    vocabulary = model.vocabulary
    untested = _untested([case.outline for case in chain(*folds)], model)

    def laboratory(cases: Sequence[_LocalCase], weighting: Weighting | None) -> LocalLaboratory:
        labelled = [(case.raw, case.outline) for case in cases]
        centres = organ_centres((outline.organ, raw.position.mean) for raw, outline in labelled if raw.position)
        classifier = weighting and LocalClassifier.fit(labelled, weighting, vocabulary)
        return LocalLaboratory(centres=centres.tolist(), reach=math.inf, classifier=classifier, untested=untested)

    def loss(held_out: LocalLaboratory, case: _LocalCase) -> float:
        """The log loss of the whole report, and that of "cancer or not"."""
        chances, truth = held_out.applied(case.raw, vocabulary).outlines, statements_of(case.outline, vocabulary)
        side = sum(
            p for outline, p in chances.items() if statements_of(outline, vocabulary).is_cancer == truth.is_cancer
        )
        return -math.log(chances.get(case.outline, 0.0) + 1e-3) - math.log(side + 1e-3)

    rests = [[case for other in folds if other is not fold for case in other] for fold in folds]
    tried = [[laboratory(rest, one) for one in weightings] for rest in track(rests, "Adapting", len(rests))]
    losses = np.array(
        [[sum(map(partial(loss, one), fold)) for one in row] for row, fold in zip(tried, folds, strict=True)]
    )
    chosen = [row[int((losses.sum(axis=0) - own).argmin())] for row, own in zip(tried, losses, strict=True)]
    pairs = list(zip(chosen, folds, strict=True))
    held_out = [
        [OutOfFold(one.applied(c.raw, vocabulary), c.example.report, False, c.example.bags.case.patient) for c in fold]
        for one, fold in pairs
    ]

    drafts = []
    builder = Drafter(model).builder
    for own in held_out:
        calibration = _calibration(model, [case for part in held_out if part is not own for case in part])
        fold_builder = replace(builder, by_setting={**model.by_setting, Setting.LOCAL: calibration})
        drafts += [(case.truth, fold_builder.draft("", case.raw)) for case in own]

    final = laboratory([case for fold in folds for case in fold], weightings[int(losses.sum(axis=0).argmin())])
    reach = _REACH * max(one.as_local(case.raw).shift for one, fold in pairs for case in fold)
    return final.model_copy(update={"reach": reach}), _calibration(model, [*chain(*held_out)]), drafts


def _untested(outlines: Sequence[Report], model: Model) -> list[tuple[str | None, bool]]:
    """The sides of "cancer or not" that the model knows in the local organs, and that the local cases all but lack."""

    def side(report: Report) -> tuple[str | None, bool]:
        return report.organ, statements_of(report, model.vocabulary).is_cancer

    local, organs = Counter(map(side, outlines)), {outline.organ for outline in outlines}
    known = dict.fromkeys(side(label) for label, _ in model.cohort.diagnoses if label.organ in organs)
    return [one for one in known if local[one] < _FEWEST_ON_A_SIDE]


def _calibration(model: Model, held_out: Sequence[OutOfFold]) -> Calibration:
    held_out = [case for case in held_out if case.raw.setting is Setting.LOCAL]
    calibration = Calibration.fit(
        held_out,
        model.vocabulary,
        _scales(fit_scales(held_out, model.vocabulary), model.calibration.scales),
        risk=_RISK,
        fewest_cases=_FEWEST_FOR_CONFIDENCE,
        by_patient=len({case.patient for case in held_out}) >= _FEWEST_PATIENTS_FOR_A_GUARANTEE,
    )
    limits = (calibration.novelty_limit, model.calibration.novelty_limit)
    return calibration.model_copy(update={"novelty_limit": max(filter(None, limits), default=None)})


def _scales(
    local: Mapping[str, IsotonicCalibrator], shared: Mapping[str, IsotonicCalibrator]
) -> dict[str, IsotonicCalibrator]:
    """A quantity that too few local reports state is read as before, and is not expected to be exact."""
    return {
        name: scale if scale.exact_rate else shared.get(name, scale).model_copy(update={"exact_rate": 0.0})
        for name, scale in local.items()
    }


def _caveats(laboratory: LocalLaboratory, calibration: Calibration, patients: int, confident: int) -> Iterator[str]:
    if calibration.threshold is None:
        yield f"At the laboratory that it was adapted to: {calibration.why_never_confident}"
    elif not confident:
        yield (
            "Drafts at this model's laboratory can be confident, but no held-out one was, since each of those was "
            "calibrated on fewer cases. Adapt it again with more."
        )
    elif patients < _FEWEST_PATIENTS_FOR_A_GUARANTEE:
        yield f"This model's confidence at its laboratory rests on {patients} patients. Adapt it again with more."
    kinds = (
        f"{organ or 'Cases'} {'with' if is_cancer else 'without'} cancer" for organ, is_cancer in laboratory.untested
    )
    if lacking := ", ".join(kinds):
        yield f"Too few local cases were of these kinds, which are therefore drafted as before: {lacking}."


def _knowing(model: Model, examples: Sequence[Example]) -> Model:
    """So that a draft of a local case says that the model has seen it."""
    index = model.neighbours or replace(NeighbourIndex.of(examples), identities=frozenset(), sites=frozenset())
    seen = frozenset(identity for example in examples for identity in example.identities)
    votes = model.neighbours_vote and model.neighbours is not None
    return replace(model, neighbours=replace(index, adapted_on=seen), neighbours_vote=votes)
