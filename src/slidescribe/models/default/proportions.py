"""Learning from label proportions: which tiles a quantity counts, from the shares that reports state."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.features.case_bags import MAIN
from slidescribe.models.dataset import Example
from slidescribe.models.default.augmentation import SiteShift
from slidescribe.models.measuring import TileShares
from slidescribe.models.nn.loop import Schedule, optimise
from slidescribe.models.nn.standardising import Standardiser
from slidescribe.models.recipe import TrainingData
from slidescribe.models.tile_store import usual_tile_count
from slidescribe.reports.report import Report
from slidescribe.reports.rules import implied_value, severity_of
from slidescribe.reports.vocabulary import Attribute, Severity, Vocabulary

_HIDDEN = 32
_BATCH_SIZE = 32
_STEPS_PER_ROOT_CASE = 15
_LEARNING_RATE = 5e-3
_WEIGHT_DECAY = 0.1
_EPSILON = 1e-5


class ProportionRegressor(nn.Module):
    """Scores each tile for each quantity, so that the scores' mean over a case is the share that its report states."""

    def __init__(self, width: int, quantities: Sequence[Attribute]) -> None:
        super().__init__()
        self.quantities = quantities
        self.standardise = Standardiser(width)
        self.embed = nn.Linear(width, _HIDDEN)
        self.score = nn.Linear(_HIDDEN, len(quantities))
        self._tumor = next((n for n, row in enumerate(quantities) if row.share_of == "specimen"), None)

    def forward(self, tiles: Tensor, origins: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Values and weights, each (cases, tiles, quantities). A share of the tumour weighs tiles as tumour."""
        bias = self.embed(self.standardise.zero if origins is None else origins)[:, None]
        values = self.score(self.standardise.project(tiles, self.embed.weight, bias).relu_().float()).sigmoid()
        weights = torch.ones_like(values)
        for number, row in enumerate(self.quantities):
            if row.share_of == "tumor" and self._tumor is not None:
                weights[..., number] = values[..., self._tumor].detach() + _EPSILON
        return values, weights

    def fit(self, data: TrainingData) -> None:
        shares = _known_shares([example.report for example in data.examples], self.quantities, data.vocabulary)
        data = replace(data, examples=[e for e in data.examples if not np.isnan(shares[e.report]).all()])
        self.standardise.fit(data)
        count, site_shift = usual_tile_count(data.examples), SiteShift(data.examples, MAIN, self.standardise)

        def loss(batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
            sample = data.tiles.sample(batch, count, rng)
            values, weights = self(*site_shift.augment(sample))
            lengths = data.tiles.lengths(batch, sample).to(data.device)
            stated = torch.tensor([shares[example.report] for example in batch], device=data.device)
            known = ~stated.isnan()
            # Reports state a share of the area or of the length. Fitted to the wrong one, scores would learn widths.
            by_area, by_length = (
                functional.binary_cross_entropy(_share(values, each)[known], stated[known])
                for each in (weights, weights * lengths[..., None])
            )
            return torch.minimum(by_area, by_length)

        steps = math.ceil(_STEPS_PER_ROOT_CASE * len(data.examples) ** 0.5)
        optimise(self, loss, data, Schedule("quantities", steps, _BATCH_SIZE, _LEARNING_RATE, _WEIGHT_DECAY))

    def read(self, tiles: Tensor) -> dict[str, TileShares]:
        """Score one case's (tiles, width)."""
        values, weights = (scores[0].T.cpu().numpy() for scores in self(tiles[None]))
        return {row.name: TileShares(values[n], weights[n]) for n, row in enumerate(self.quantities)}


def _share(values: Tensor, weights: Tensor) -> Tensor:
    return ((values * weights).sum(dim=1) / weights.sum(dim=1)).clamp(_EPSILON, 1 - _EPSILON)


def _known_shares(
    reports: Sequence[Report], quantities: Sequence[Attribute], vocabulary: Vocabulary
) -> dict[Report, list[float]]:
    """Each report's share of each quantity's range, stated or implied. NaN where it is neither."""
    stating = {(r.organ, name) for r in reports for finding in r.findings for name, _ in finding.attributes}

    def share(report: Report, row: Attribute) -> float:
        if (report.organ, row.name) not in stating:
            return math.nan
        low, high = row.range
        for finding in report.findings:
            if isinstance(value := finding.get(row.name), int | float):
                return (value - low) / (high - low)
            if (implied := implied_value(finding, row.name, vocabulary)) is not None:
                return (implied - low) / (high - low)
        has_none = row.share_of == "specimen" and severity_of(report, vocabulary) <= Severity.BENIGN
        return 0.0 if has_none else math.nan

    return {report: [share(report, row) for row in quantities] for report in dict.fromkeys(reports)}
