"""Trains an ensemble by cross-validation, and makes its calibration and card from the out-of-fold predictions."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import torch

from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.files import writing_folder
from slidescribe.models.card import HeldOut, make_card
from slidescribe.models.dataset import CohortSummary, Dataset, Example, prepare, read_bags
from slidescribe.models.folds import split_into_folds
from slidescribe.models.recipe import KeepsCases, Recipe, TrainingData
from slidescribe.models.registry import FOLDS, TrainSettings, recipe_named
from slidescribe.models.storage import FORMAT_VERSION, Model
from slidescribe.models.tile_store import TileStore
from slidescribe.models.uncertainty.calibration import Calibration, OutOfFold
from slidescribe.models.uncertainty.drafts import DraftBuilder
from slidescribe.models.uncertainty.ensemble import Ensemble
from slidescribe.models.uncertainty.neighbours import NeighbourIndex
from slidescribe.models.uncertainty.ood import MahalanobisDetector
from slidescribe.progress import track
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import Draft

_PREDICTED_TILES = 1_000_000
_FEWEST_PREDICTED, _MOST_PREDICTED = 400, 2_000
"""Of each fold. More held-out drafts would sharpen no figure, and each costs a reading of the whole bag."""


@dataclass(frozen=True)
class TrainingResult:
    model: Model
    held_out: list[Draft]
    """Each by the member that never saw its patient. A sample of a large cohort, and empty for a handful."""
    left_out: list[tuple[str, str]]
    """Each case's id, and why."""
    unreadable: list[str]

    def with_held_back(self, cases: Sequence[tuple[str, str]]) -> "TrainingResult":
        """Count the cases that never came to training, for want of a label."""
        left_out = sorted([*self.left_out, *cases])
        card = self.model.card.model_copy(update={"left_out": len(left_out)})
        return replace(self, model=replace(self.model, card=card), left_out=left_out)


def train_model(examples: Sequence[CaseBags], vocabulary: Vocabulary, settings: TrainSettings) -> TrainingResult:
    """Learn the label of each `example.case.report`. The vocabulary gains how those reports word it, and no term."""
    row = recipe_named(settings.recipe)
    row = replace(row, members=settings.members or row.members)
    dataset = prepare(examples, vocabulary)
    # Unless every fold is held out in turn, the whole model would never see the hospitals of those that are.
    split = split_into_folds(dataset.examples, settings.seed % 2**32, by_site=row.members == FOLDS)
    folds = split.folds[: row.members] or [[]]

    members, out_of_fold, samples = [], [], [_sample_of(fold) for fold in folds]
    tiles = TileStore()
    member_data = zip(_member_data(dataset, folds, tiles, settings), samples, strict=True)
    for data, fold in track(member_data, "Training, a fold at a time", len(folds)):
        members.append(_fit_or_resume(row.load(), data))
        ensemble = Ensemble(
            members[-1:],
            CohortSummary.of_examples(data.examples),
            MahalanobisDetector.of(data.examples, tiles),
            dataset.vocabulary,
        )
        out_of_fold.append(
            [
                OutOfFold(
                    ensemble.predict(read_bags(e.bags, dataset.kinds))[0],
                    e.report,
                    e.bags.case.site in split.whole_sites,
                )
                for e in track(fold, "Drafting held-out cases", len(fold))
            ]
        )

    calibration = Calibration.fit([case for fold in out_of_fold for case in fold], dataset.vocabulary)
    cohort = CohortSummary.of_examples(dataset.examples)
    held_out = list(_held_out_drafts(samples, out_of_fold, cohort, dataset.vocabulary))
    card = make_card(dataset, held_out, calibration, settings)
    model = Model(
        members,
        dataset.vocabulary,
        dataset.kinds,
        cohort,
        MahalanobisDetector.of(dataset.examples, tiles),
        calibration,
        card,
        NeighbourIndex.of(dataset.examples),
    )
    return TrainingResult(
        model,
        sorted((draft for _, draft in held_out), key=lambda draft: draft.id),
        dataset.left_out,
        dataset.unreadable,
    )


def _sample_of(fold: Sequence[Example]) -> list[Example]:
    """Evenly spaced, since a fold is in the order of its sites and patients."""
    affordable = _PREDICTED_TILES * len(fold) // max(1, sum(example.tile_counts[MAIN] for example in fold))
    count = min(len(fold), _MOST_PREDICTED, max(_FEWEST_PREDICTED, affordable))
    return [fold[number * len(fold) // count] for number in range(count)]


def _member_data(
    dataset: Dataset, folds: Sequence[Sequence[Example]], tiles: TileStore, settings: TrainSettings
) -> Iterator[TrainingData]:
    checkpoints = settings.checkpoints and settings.checkpoints / _fingerprint(dataset, settings)
    for number, fold in enumerate(map(set, folds)):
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
        with writing_folder(finished) as partial:
            member.save(partial)
    return member


def _held_out_drafts(
    folds: Sequence[Sequence[Example]],
    out_of_fold: Sequence[Sequence[OutOfFold]],
    cohort: CohortSummary,
    vocabulary: Vocabulary,
) -> Iterator[HeldOut]:
    """Draft each fold with a calibration that is fitted on the other folds, where there are any."""
    for fold, own in zip(folds, out_of_fold, strict=True):
        others = [case for part in out_of_fold if part is not own for case in part]
        builder = DraftBuilder(Calibration.fit(others or own, vocabulary), cohort, vocabulary)
        for example, case in zip(fold, own, strict=True):
            yield example, builder.draft(example.bags.case.id, case.raw)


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
