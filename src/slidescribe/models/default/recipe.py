"""The default method: a report's fields decoded jointly from attention-pooled tiles, and its quantities measured."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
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
from slidescribe.models.default.schema import SlotKind
from slidescribe.models.measuring import TileScores
from slidescribe.models.nn.loop import Schedule, optimise
from slidescribe.models.nn.weights import load_weights, save_weights
from slidescribe.models.outline import CACHED_REPORTS, marked, outline_of
from slidescribe.models.recipe import Candidate, Prediction, Query, TrainingData
from slidescribe.models.tile_store import usual_tile_count
from slidescribe.reports.report import Report
from slidescribe.reports.rules import stated
from slidescribe.reports.vocabulary import Kind, Vocabulary

_BATCH_SIZE = 64
_STEPS_PER_ROOT_CASE = 14
_LEARNING_RATE = 3e-3
_WEIGHT_DECAY = 0.5
_RARE_CASES = 10
_NEAREST_ODDS = 2.0
"""The weight, against the network's 1, of a rare training case that is far nearer than any with another report."""


class _DefaultConfig(BaseModel):
    widths: dict[str, int]
    outlines: list[tuple[Report, int]]
    """Each distinct training outline, and how often it occurs."""


@lru_cache(CACHED_REPORTS)
def _outline(report: Report, vocabulary: Vocabulary) -> Report:
    """What the decoder answers for: neither quantities, which are measured, nor grades that follow from others."""
    quantities = {name for name, row in vocabulary.attributes.items() if row.kind is Kind.QUANTITY}
    return outline_of(stated(report, vocabulary), quantities)


class Default(nn.Module):
    def __init__(self, shape: _DefaultConfig, vocabulary: Vocabulary, device: str) -> None:
        super().__init__()
        self.shape, self.device, self.vocabulary = shape, device, vocabulary
        self._rare = {outline for outline, cases in shape.outlines if cases <= _RARE_CASES}
        self.decoder = FieldDecoder(FieldPrior(dict(shape.outlines), vocabulary))
        logit_ids = len(self.decoder.prior.logit_numbers)
        self.by_source = {source: AttentionMil(width, logit_ids) for source, width in shape.widths.items()}
        self.networks = nn.ModuleList(self.by_source.values())
        quantities = sorted({name for outline, _ in shape.outlines for name in marked(outline)})
        self.proportions = (
            ProportionRegressor(shape.widths[MAIN], list(map(vocabulary.attribute, quantities))) if quantities else None
        )

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        outlines = {example: _outline(example.report, data.vocabulary) for example in data.examples}
        shape = _DefaultConfig(widths=data.widths, outlines=Counter(outlines.values()).most_common())
        model = cls(shape, data.vocabulary, data.device)
        model._fit_fields(data, outlines)
        if model.proportions:
            model.proportions.fit(data)
        return model

    def save(self, folder: Path) -> None:
        (folder / "shape.json").write_bytes(self.shape.model_dump_json(exclude_defaults=True).encode())
        save_weights(self, folder / "weights.safetensors")

    @classmethod
    def load(cls, folder: Path, vocabulary: Vocabulary, device: str) -> Self:
        model = cls(_DefaultConfig.model_validate_json((folder / "shape.json").read_bytes()), vocabulary, device)
        load_weights(model, folder / "weights.safetensors", device)
        return model

    def predict(self, query: Query) -> Prediction:
        tiles = {source: torch.from_numpy(query.bags[source].features).to(self.device) for source in self.by_source}
        by_source = torch.cat([network(tiles[source][None]) for source, network in self.by_source.items()])
        evidence = by_source.sum(dim=0).cpu().numpy()
        candidates = self.decoder.search(evidence, {SlotKind.ORGAN: query.organ, SlotKind.PROCEDURE: query.procedure})
        shares = cache(partial(self.proportions.read, tiles[MAIN])) if self.proportions else dict
        return Prediction(self._with_nearest(candidates, query), partial(self._support, tiles[MAIN]), shares)

    def _with_nearest(self, candidates: list[Candidate], query: Query) -> list[Candidate]:
        """Give the nearest training case a vote if its report is rare. On common ones it votes for its hospital."""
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
                network(*site_shifts[source].augment(data.tiles.sample(batch, counts[source], rng, source)))
                for source, network in self.by_source.items()
            ]
            evidence = torch.stack(by_source).sum(dim=0)
            return self.decoder.loss(evidence, [targets[e] for e in batch], [weights[e] for e in batch])

        steps = math.ceil(_STEPS_PER_ROOT_CASE * len(data.examples) ** 0.5)
        optimise(self.networks, loss, data, Schedule("fields", steps, _BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY))

    def _support(self, tiles: Tensor, organ: str | None, term: str) -> TileScores:
        weights = torch.from_numpy(self.decoder.prior.contrast(organ, term)).to(self.device)
        support = self.by_source[MAIN].tile_by_tile(tiles, weights).clamp(min=0)
        return (support / support.max().clamp(min=torch.finfo().tiny)).cpu().numpy()
