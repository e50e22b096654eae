"""The default method: a report's fields decoded jointly from attention-pooled tiles, and its quantities measured."""

from collections import Counter
from collections.abc import Mapping
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from pydantic import BaseModel
from safetensors.numpy import load_file, save

from slidescribe.features.case_bags import MAIN
from slidescribe.models.default.decoder import FieldDecoder
from slidescribe.models.default.network import AttentionMil, ProportionRegressor, softmax
from slidescribe.models.default.prior import FieldPrior
from slidescribe.models.default.schema import Slot, SlotKind
from slidescribe.models.folder import MEMBER_CONFIG, MEMBER_WEIGHTS
from slidescribe.models.measuring import TileScores, TileShares
from slidescribe.models.outline import CACHED_REPORTS, MEASURED, marked, outline_of
from slidescribe.models.recipe import Candidate, Prediction, Query, TrainingData
from slidescribe.reports.report import Report
from slidescribe.reports.rules import stated
from slidescribe.reports.vocabulary import Attribute, Kind, Vocabulary

_FIELDS, _QUANTITIES = "networks.{}.", "gauge."
"""What the names of each network's weights begin with."""
_RARE_CASES = 10
_NEAREST_ODDS = 2.0
"""The weight, against the network's 1, of a rare training case that is far nearer than any with another report."""


class _DefaultConfig(BaseModel):
    widths: dict[str, int]
    outlines: list[tuple[Report, int]]
    """Each distinct training outline, and how often it occurs."""

    def quantities(self, vocabulary: Vocabulary) -> list[Attribute]:
        names = {name for outline, _ in self.outlines for name in marked(outline)}
        return [vocabulary.attribute(name) for name in sorted(names)]


@lru_cache(CACHED_REPORTS)
def _outline(report: Report, vocabulary: Vocabulary) -> Report:
    """What the decoder predicts: no quantities, which are measured, and no grades that follow from others."""
    quantities = {name for name, row in vocabulary.attributes.items() if row.kind is Kind.QUANTITY}
    return outline_of(stated(report, vocabulary), quantities)


class Default:
    """It is trained with PyTorch on any device, and drafts with NumPy on the CPU."""

    def __init__(self, config: _DefaultConfig, weights: dict[str, np.ndarray], vocabulary: Vocabulary) -> None:
        self.config, self.weights, self.vocabulary = config, weights, vocabulary
        self._rare = {outline for outline, cases in config.outlines if cases <= _RARE_CASES}
        self.decoder = FieldDecoder(FieldPrior(dict(config.outlines), vocabulary))
        self.extents = {
            (outline.organ, finding.term): name
            for outline, _ in config.outlines
            for finding in outline.findings
            for name, value in finding.attributes
            if value == MEASURED and vocabulary.attribute(name).share_of == "specimen"
        }

        def part(prefix: str) -> dict[str, np.ndarray]:
            return {name.removeprefix(prefix): array for name, array in weights.items() if name.startswith(prefix)}

        self.networks = {source: AttentionMil(part(_FIELDS.format(n))) for n, source in enumerate(config.widths)}
        quantities = config.quantities(vocabulary)
        self.proportions = ProportionRegressor(part(_QUANTITIES), quantities) if quantities else None
        self.single_tile_layer = cache(self._single_tile_layer)

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        from slidescribe.models.default.fitting import fit_fields, fit_quantities

        outlines = {example: _outline(example.report, data.vocabulary) for example in data.examples}
        config = _DefaultConfig(widths=data.widths, outlines=Counter(outlines.values()).most_common())
        by_source = fit_fields(data, outlines, FieldPrior(dict(config.outlines), data.vocabulary))
        parts = {_FIELDS.format(number): part for number, part in enumerate(by_source)}
        if quantities := config.quantities(data.vocabulary):
            parts[_QUANTITIES] = fit_quantities(data, quantities)
        weights = {prefix + name: array for prefix, part in parts.items() for name, array in part.items()}
        return cls(config, weights, data.vocabulary)

    def save(self, folder: Path) -> None:
        (folder / MEMBER_CONFIG).write_bytes(self.config.model_dump_json(exclude_defaults=True).encode())
        (folder / MEMBER_WEIGHTS).write_bytes(save(self.weights))

    @classmethod
    def load(cls, folder: Path, vocabulary: Vocabulary, device: str) -> Self:
        config = _DefaultConfig.model_validate_json((folder / MEMBER_CONFIG).read_bytes())
        try:
            return cls(config, load_file(folder / MEMBER_WEIGHTS), vocabulary)
        except KeyError:
            raise ValueError(f"{MEMBER_WEIGHTS} holds the weights of another network") from None

    def predict(self, query: Query) -> Prediction:
        logits = np.add.reduce([network(query.bags[name].features[None])[0] for name, network in self.networks.items()])
        candidates = self.decoder.search(logits, {SlotKind.ORGAN: query.organ, SlotKind.PROCEDURE: query.procedure})
        scores = _TileScores(self, query.bags[MAIN].features)
        return Prediction(
            self._with_nearest(candidates, query), scores.support, scores.shares, is_support_relative=False
        )

    def _single_tile_layer(self, slot: Slot) -> np.ndarray:
        return self.decoder.prior.choice(slot).summed(self.networks[MAIN].single_tile_layer)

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


class _TileScores:
    """What one member makes of a case's single tiles. Each part is worked out when it is first asked for."""

    def __init__(self, member: Default, tiles: np.ndarray) -> None:
        self._member, self._tiles = member, tiles
        self._by_slot: dict[Slot, TileScores] = {}

    def shares(self) -> Mapping[str, TileShares]:
        return self._shares

    def support(self, organ: str | None, term: str) -> TileScores:
        """Each tile's probability of the finding. A tumor whose extent is measured is only where it is counted."""
        support, prior = np.zeros(len(self._tiles), np.float32), self._member.decoder.prior
        for slot in prior.finding_slots(organ, term):
            choice = prior.choice(slot)
            if slot not in self._by_slot:
                scores = self._member.single_tile_layer(slot) @ self._inputs.T + choice.log_prior[:, None]
                self._by_slot[slot] = softmax(scores, axis=0)
            support = np.maximum(support, self._by_slot[slot][choice.options.index(term)])
        if extent := self._member.extents.get((organ, term)):
            support = support * self._shares[extent].values
        return support

    @cached_property
    def _inputs(self) -> np.ndarray:
        return self._member.networks[MAIN].tile_by_tile(self._tiles)

    @cached_property
    def _shares(self) -> dict[str, TileShares]:
        if not (regressor := self._member.proportions):
            return {}
        [values] = regressor(self._tiles[None])
        weights = regressor.tile_weights(values, np.ones_like(values))
        return {row.name: TileShares(values[:, n], weights[:, n]) for n, row in enumerate(regressor.quantities)}
