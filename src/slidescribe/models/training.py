"""Trains an ensemble by cross-validation, and makes its calibration and card from the out-of-fold predictions."""

import hashlib
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import torch

from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.files import writing_folder
from slidescribe.models.card import HeldOut, make_card
from slidescribe.models.dataset import CohortSummary, Dataset, Example, prepare, read_bags
from slidescribe.models.folds import reserve, split_into_folds
from slidescribe.models.recipe import KeepsCases, Recipe, TrainingData
from slidescribe.models.registry import FOLDS, TrainSettings, recipe_named
from slidescribe.models.storage import FORMAT_VERSION, Model
from slidescribe.models.tile_store import TileStore
from slidescribe.models.uncertainty.calibration import (
    FEWEST_CASES,
    Calibration,
    OutOfFold,
    fit_scales,
    parts_by_patient,
)
from slidescribe.models.uncertainty.drafts import DraftBuilder
from slidescribe.models.uncertainty.ensemble import Ensemble, Setting
from slidescribe.models.uncertainty.neighbours import NeighbourIndex
from slidescribe.models.uncertainty.ood import MahalanobisDetector
from slidescribe.progress import track
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import Draft

_PREDICTED_TILES = 1_000_000
_FEWEST_PREDICTED, _MOST_PREDICTED = 400, 2_000
"""Of each fold. More held-out drafts would sharpen no figure, and each costs a reading of the whole bag."""


@dataclass(frozen=True)
class TrainedEnsemble:
    model: Model
    held_out: list[Draft]
    """Each by the member that never saw its patient. A sample of a large cohort, and empty for a handful."""
    left_out: list[tuple[str, str]]
    """Each case's id, and why."""
    unreadable: list[str]

    def with_held_back(self, cases: Sequence[tuple[str, str]]) -> "TrainedEnsemble":
        """Count the cases that never came to training, for want of a label."""
        left_out = sorted([*self.left_out, *cases])
        card = self.model.card.model_copy(update={"left_out": len(left_out)})
        return replace(self, model=replace(self.model, card=card), left_out=left_out)


@dataclass(frozen=True)
class _Predicted:
    example: Example
    alone: OutOfFold
    with_organ: OutOfFold | None
    """None where the cohort has one organ."""


def train_model(examples: Sequence[CaseBags], vocabulary: Vocabulary, settings: TrainSettings) -> TrainedEnsemble:
    """Learn the label of each `example.case.report`. The vocabulary gains how those reports word it, and no term."""
    row = recipe_named(settings.recipe)
    row = replace(row, members=settings.members or row.members)
    dataset = prepare(examples, vocabulary)
    # Unless every fold is held out in turn, the whole model would never see the hospitals of those that are.
    split = split_into_folds(dataset.examples, settings.seed % 2**32, by_site=row.members == FOLDS)
    folds = split.folds[: row.members] or [[]]

    reserved = reserve(folds, settings.seed)
    hidden = [{*fold, *(e for key, own in reserved.items() if n in key for e in own)} for n, fold in enumerate(folds)]
    cohort, tiles = CohortSummary.of_examples(dataset.examples), TileStore()

    members, out_of_fold, samples = [], [], [_sample_of(fold) for fold in folds]
    member_data = zip(_member_data(dataset, hidden, tiles, settings), samples, strict=True)
    for data, fold in track(member_data, "Training, a fold at a time", len(folds)):
        members.append(_fit_or_resume(row.load(), data))
        ensemble = Ensemble(
            members[-1:],
            CohortSummary.of_examples(data.examples),
            MahalanobisDetector.of(data.examples, tiles),
            dataset.vocabulary,
        )
        out_of_fold.append(_predicted(ensemble, fold, dataset, split.whole_sites))

    apart = {example for own in reserved.values() for example in own}
    detector = MahalanobisDetector.of([example for example in dataset.examples if example not in apart], tiles)
    by_ensembles = []
    for numbers, own in reserved.items():
        ensemble = Ensemble([members[number] for number in numbers], cohort, detector, dataset.vocabulary)
        by_ensembles += _predicted(ensemble, own, dataset)
    index, by_members = NeighbourIndex.of(dataset.examples), [case for fold in out_of_fold for case in fold]
    by_setting = _calibrations(by_members, by_ensembles, index, dataset.vocabulary)
    calibration = by_setting.pop(Setting.ANY_SITE)
    held_out = list(_held_out_drafts(out_of_fold, cohort, dataset.vocabulary))
    card = make_card(dataset, held_out, calibration, by_setting, settings)
    model = Model(
        members,
        dataset.vocabulary,
        dataset.kinds,
        cohort,
        detector,
        calibration,
        card,
        index,
        by_setting=by_setting,
    )
    return TrainedEnsemble(
        model,
        sorted((draft for _, draft in held_out), key=lambda draft: draft.id),
        dataset.left_out,
        dataset.unreadable,
    )


def _predicted(
    ensemble: Ensemble, examples: Sequence[Example], dataset: Dataset, new_sites: Container[str | None] = ()
) -> list[_Predicted]:
    has_organs = len({label.organ for label, _ in ensemble.cohort.diagnoses}) > 1
    predicted = []
    for example in track(examples, "Drafting held-out cases", len(examples)):
        case, bags, organ = example.bags.case, read_bags(example.bags, dataset.kinds), example.report.organ
        predict = partial(ensemble.predict, bags, slide_ids=[file.id for file in example.bags.files[MAIN]])
        alone = OutOfFold(predict()[0], example.report, case.site in new_sites, case.patient)
        predicted.append(_Predicted(example, alone, replace(alone, raw=predict(organ)[0]) if has_organs else None))
    return predicted


def _calibrations(
    by_members: Sequence[_Predicted], by_ensembles: Sequence[_Predicted], index: NeighbourIndex, vocabulary: Vocabulary
) -> dict[Setting, Calibration]:
    """For any site, from held-out sites where there are some. For known sites, from their held-out patients."""
    scales = fit_scales([case.alone for case in by_members], vocabulary)
    by_patient = by_ensembles or [case for case in by_members if not case.alone.at_new_site]
    known = [case for case in by_patient if index.knows_site(case.example.bags.case.site)]
    has_new_sites = sum(case.alone.at_new_site for case in by_members) >= FEWEST_CASES
    pools = {False: by_members, True: known} if has_new_sites else {False: by_ensembles or by_members}
    calibrations = {}
    for (is_site_known, pool), is_organ_given in product(pools.items(), (False, True)):
        setting = Setting.of(is_site_known=is_site_known, is_organ_given=is_organ_given)
        cases = [own for case in pool if (own := case.with_organ if is_organ_given else case.alone)]
        if setting is Setting.ANY_SITE or len(cases) >= FEWEST_CASES:
            calibrations[setting] = Calibration.fit(cases, vocabulary, scales, is_site_known=is_site_known)
    # An easier setting that showed no threshold is left to the calibration of a harder one.
    return {s: one for s, one in calibrations.items() if one.threshold or not calibrations[Setting.ANY_SITE].threshold}


def _sample_of(fold: Sequence[Example]) -> list[Example]:
    """Evenly spaced, since a fold is in the order of its sites and patients."""
    affordable = _PREDICTED_TILES * len(fold) // max(1, sum(example.tile_counts[MAIN] for example in fold))
    count = min(len(fold), _MOST_PREDICTED, max(_FEWEST_PREDICTED, affordable))
    return [fold[number * len(fold) // count] for number in range(count)]


def _member_data(
    dataset: Dataset, hidden: Sequence[Container[Example]], tiles: TileStore, settings: TrainSettings
) -> Iterator[TrainingData]:
    checkpoints = settings.checkpoints and settings.checkpoints / _fingerprint(dataset, settings)
    for number, fold in enumerate(hidden):
        yield TrainingData(
            examples=[example for example in dataset.examples if example not in fold],
            tiles=tiles,
            vocabulary=dataset.vocabulary,
            seed=(settings.seed * FOLDS + number) % 2**32,
            device=settings.device,
            language_model=recipe_named(settings.recipe).language_model_for(settings.language_model),
            checkpoints=checkpoints and checkpoints / f"member-{number + 1}",
        )


def _fit_or_resume(recipe: type[Recipe], data: TrainingData) -> Recipe:
    """A member that keeps its cases is not kept whole: it goes on from its last checkpoint."""
    finished = data.checkpoints and data.checkpoints / "finished"
    if finished and finished.is_dir():
        return recipe.load(finished, data.vocabulary, data.device)
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(data.seed)
        member = recipe.fit(data)
    if finished and not isinstance(member, KeepsCases):
        with writing_folder(finished) as folder:
            member.save(folder)
    return member


def _held_out_drafts(
    folds: Sequence[Sequence[_Predicted]], cohort: CohortSummary, vocabulary: Vocabulary
) -> Iterator[HeldOut]:
    """Draft each fold with a calibration that is fitted on the others. A lone fold is split by patient for that."""
    cases = [case for fold in folds for case in fold]
    parts = [[case.alone for case in fold] for fold in folds]
    for part in parts if len(parts) > 1 else parts_by_patient(parts[0], FOLDS):
        held = {case.patient for case in part}
        calibration = Calibration.fit([case.alone for case in cases if case.alone.patient not in held], vocabulary)
        builder = DraftBuilder(calibration, cohort, vocabulary)
        for case in cases:
            if case.alone.patient in held:
                yield case.example, builder.draft(case.example.bags.case.id, case.alone.raw)


def _fingerprint(dataset: Dataset, settings: TrainSettings) -> str:
    """Of everything that a checkpoint depends on."""
    digest = hashlib.sha256(repr((FORMAT_VERSION, replace(settings, checkpoints=None))).encode())
    digest.update(dataset.vocabulary.to_json().encode())
    for example in dataset.examples:
        case = example.bags.case
        digest.update(
            repr((case.patient, case.site, example.report, example.tile_counts[MAIN], example.layout_checksum)).encode()
        )
        for source, mean in example.mean_tile.items():
            digest.update(source.encode() + mean.tobytes())
    return digest.hexdigest()[:24]
