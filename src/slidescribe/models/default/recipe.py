"""The default method: a report's fields decoded jointly from attention-pooled tiles, and its quantities measured."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from slidescribe.features.case_bags import MAIN
from slidescribe.models.dataset import Example
from slidescribe.models.default.augmentation import SiteShift, site_weights
from slidescribe.models.default.decoder import FieldDecoder
from slidescribe.models.default.network import AttentionMil
from slidescribe.models.default.prior import FieldPrior
from slidescribe.models.default.proportions import ProportionRegressor
from slidescribe.models.default.schema import Slot, SlotKind
from slidescribe.models.measuring import TileScores, TileShares
from slidescribe.models.nn.loop import Schedule, optimise
from slidescribe.models.nn.weights import StoredNetwork
from slidescribe.models.outline import CACHED_REPORTS, MEASURED, marked, outline_of
from slidescribe.models.recipe import Candidate, Prediction, Query, TrainingData
from slidescribe.models.tile_store import usual_tile_count
from slidescribe.reports.report import Report
from slidescribe.reports.rules import stated
from slidescribe.reports.vocabulary import Kind, Vocabulary

_BATCH_SIZE = 64
_STEPS_PER_ROOT_CASE = 14
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.5
_SINGLE_TILES, _SINGLE_TILE_WEIGHT = 8, 0.5
"""Some tiles must each predict their case's report too, so that the network cannot lean on a few odd ones."""
_RARE_CASES = 10
_NEAREST_ODDS = 2.0
"""The weight, against the network's 1, of a rare training case that is far nearer than any with another report."""


class _DefaultConfig(BaseModel):
    widths: dict[str, int]
    outlines: list[tuple[Report, int]]
    """Each distinct training outline, and how often it occurs."""


@lru_cache(CACHED_REPORTS)
def _outline(report: Report, vocabulary: Vocabulary) -> Report:
    """What the decoder predicts: no quantities, which are measured, and no grades that follow from others."""
    quantities = {name for name, row in vocabulary.attributes.items() if row.kind is Kind.QUANTITY}
    return outline_of(stated(report, vocabulary), quantities)


class Default(StoredNetwork):
    CONFIG = _DefaultConfig

    def __init__(self, config: _DefaultConfig, vocabulary: Vocabulary, device: str) -> None:
        super().__init__()
        self.config, self.device, self.vocabulary = config, device, vocabulary
        self._rare = {outline for outline, cases in config.outlines if cases <= _RARE_CASES}
        self.decoder = FieldDecoder(FieldPrior(dict(config.outlines), vocabulary))
        outputs = len(self.decoder.prior.logit_numbers)
        self.by_source = {source: AttentionMil(width, outputs) for source, width in config.widths.items()}
        self.networks = nn.ModuleList(self.by_source.values())
        self._extents = {
            (outline.organ, finding.term): name
            for outline, _ in config.outlines
            for finding in outline.findings
            for name, value in finding.attributes
            if value == MEASURED and vocabulary.attribute(name).share_of == "specimen"
        }
        quantities = sorted({name for outline, _ in config.outlines for name in marked(outline)})
        self.proportions = (
            ProportionRegressor(config.widths[MAIN], list(map(vocabulary.attribute, quantities)))
            if quantities
            else None
        )

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        outlines = {example: _outline(example.report, data.vocabulary) for example in data.examples}
        config = _DefaultConfig(widths=data.widths, outlines=Counter(outlines.values()).most_common())
        model = cls(config, data.vocabulary, data.device)
        model._fit_fields(data, outlines)
        if model.proportions:
            model.proportions.fit(data)
        return model

    @classmethod
    def build(cls, config: _DefaultConfig, folder: Path, vocabulary: Vocabulary, device: str) -> Self:
        return cls(config, vocabulary, device)

    def predict(self, query: Query) -> Prediction:
        tiles = {source: torch.from_numpy(query.bags[source].features).to(self.device) for source in self.by_source}
        by_source = torch.cat([network(tiles[source][None])[0] for source, network in self.by_source.items()])
        logits = by_source.sum(dim=0).cpu().numpy()
        candidates = self.decoder.search(logits, {SlotKind.ORGAN: query.organ, SlotKind.PROCEDURE: query.procedure})
        shares = cache(partial(self.proportions.read, tiles[MAIN])) if self.proportions else dict
        support = partial(
            self._support, cache(partial(self._tile_probabilities, tiles[MAIN])), shares, len(tiles[MAIN])
        )
        return Prediction(self._with_nearest(candidates, query), support, shares, is_support_relative=False)

    def _with_nearest(self, candidates: list[Candidate], query: Query) -> list[Candidate]:
        """Use the nearest neighbour only for rare reports: for common ones it reflects the site, not the diagnosis."""
        similar = [(_outline(label, self.vocabulary), 1 - similarity) for label, similarity in query.similar]
        if not similar or similar[0][0] not in self._rare or not query.allows(similar[0][0]):
            return candidates
        nearest, distance = similar[0]
        next_distance = next((farther for outline, farther in similar if outline != nearest), similar[-1][1])
        odds = _NEAREST_ODDS * (1 - distance / next_distance) if next_distance else 0.0
        votes = [*candidates, Candidate(nearest, odds)]
        return [Candidate(vote.report, vote.probability / (1 + odds)) for vote in votes]

    def _fit_fields(self, data: TrainingData, outlines: Mapping[Example, Report]) -> None:
        target_of = cache(self.decoder.target)
        targets = {example: target_of(outline) for example, outline in outlines.items()}
        site_shifts, counts, weights = {}, {}, site_weights(data.examples)
        for source, network in self.by_source.items():
            network.standardise.fit(data, source)
            site_shifts[source] = SiteShift(data.examples, source, network.standardise)
            counts[source] = usual_tile_count(data.examples, source)

        def loss(batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
            by_source = [
                network(
                    *site_shifts[source].augment(data.tiles.sample(batch, counts[source], rng, source)), _SINGLE_TILES
                )
                for source, network in self.by_source.items()
            ]
            logits = torch.stack(by_source).sum(dim=0)
            losses = self.decoder.loss(logits, [targets[e] for e in batch], [weights[e] for e in batch])
            return losses[0] + _SINGLE_TILE_WEIGHT * losses[1:].mean()

        steps = math.ceil(_STEPS_PER_ROOT_CASE * len(data.examples) ** 0.5)
        optimise(self.networks, loss, data, Schedule("fields", steps, _BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY))

    def _tile_probabilities(self, tiles: Tensor, slot: Slot) -> TileScores:
        """(tiles, options), were each tile a case of its own."""
        choice = self.decoder.prior.choice(slot)
        weights = torch.from_numpy(choice.logit_weights(len(self.decoder.prior.logit_numbers))).to(self.device)
        scores = self.by_source[MAIN].tile_by_tile(tiles, weights).cpu() + torch.from_numpy(choice.log_prior)
        return scores.softmax(dim=1).numpy()

    def _support(
        self,
        probabilities: Callable[[Slot], TileScores],
        shares: Callable[[], Mapping[str, TileShares]],
        tiles: int,
        organ: str | None,
        term: str,
    ) -> TileScores:
        """Each tile's probability of the finding. A tumor whose extent is measured is only where it is counted."""
        support, prior = np.zeros(tiles, np.float32), self.decoder.prior
        for slot in prior.finding_slots(organ, term):
            support = np.maximum(support, probabilities(slot)[:, prior.choice(slot).options.index(term)])
        if extent := self._extents.get((organ, term)):
            support = support * shares()[extent].values
        return support
