"""Trains the default recipe's networks with PyTorch, and hands back their weights as NumPy arrays."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.features.case_bags import MAIN
from slidescribe.models.dataset import Example
from slidescribe.models.default.augmentation import SiteShift, site_weights
from slidescribe.models.default.likelihood import field_loss, field_target
from slidescribe.models.default.network import EPSILON, HEADS, AttentionMil, Backend, ProportionRegressor
from slidescribe.models.default.prior import FieldPrior
from slidescribe.models.nn.loop import Schedule, optimise
from slidescribe.models.nn.standardising import Standardiser
from slidescribe.models.recipe import TrainingData
from slidescribe.models.tile_store import usual_tile_count
from slidescribe.reports.report import Report
from slidescribe.reports.rules import implied_value, severity_of
from slidescribe.reports.vocabulary import Attribute, Severity, Vocabulary

TORCH = Backend(torch.relu_, torch.sigmoid, lambda scores: scores.softmax(-1), Tensor.type_as)

_FIELDS = Schedule("fields", steps=14, batch_size=64, learning_rate=3e-3, weight_decay=0.5)
_QUANTITIES = Schedule("quantities", steps=15, batch_size=32, learning_rate=5e-3, weight_decay=0.1)
"""Their steps are multiplied by the square root of the cases."""
_FIELDS_HIDDEN, _QUANTITIES_HIDDEN = 128, 32
_DROPOUT = 0.2
_SINGLE_TILES, _SINGLE_TILE_WEIGHT = 8, 0.5
"""Some tiles must each predict their case's report too, so that the network cannot lean on a few odd ones."""
_TILE_NOISE = 1.5
"""In standard deviations. Without it a quantity's scores are as sure of a new patient's tiles as of those seen."""


class _TileParameters(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.standardise = Standardiser(width)
        self.embed = nn.Linear(width, hidden)

    @property
    def weights(self) -> dict[str, Tensor]:
        return self.state_dict(keep_vars=True)

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: tensor.cpu().numpy() for name, tensor in self.state_dict().items()}


class _MilParameters(_TileParameters):
    def __init__(self, width: int, outputs: int) -> None:
        super().__init__(width, _FIELDS_HIDDEN)
        self.context = nn.Linear(width, _FIELDS_HIDDEN, bias=False)
        self.pool = nn.ModuleDict({"score": nn.Linear(_FIELDS_HIDDEN, HEADS, bias=False)})
        self.from_pooled = nn.Linear(_FIELDS_HIDDEN, outputs)
        self.from_mean = nn.Linear(width, outputs, bias=False)
        # With logits of 0, training starts from the prior.
        for parameter in (self.context.weight, *self.from_pooled.parameters(), self.from_mean.weight):
            nn.init.zeros_(parameter)


def fit_fields(
    data: TrainingData, outlines: Mapping[Example, Report], prior: FieldPrior
) -> list[dict[str, np.ndarray]]:
    """The weights of an `AttentionMil` for each feature source."""
    by_source = {source: _MilParameters(width, len(prior.logit_numbers)) for source, width in data.widths.items()}
    target_of = cache(lambda outline: field_target(prior, outline))
    targets = {example: target_of(outline) for example, outline in outlines.items()}
    site_shifts, counts, weights = {}, {}, site_weights(data.examples)
    for source, parameters in by_source.items():
        parameters.standardise.fit(data, source)
        site_shifts[source] = SiteShift(data.examples, source, parameters.standardise)
        counts[source] = usual_tile_count(data.examples, source)

    def loss(batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
        logits = [
            _views(
                AttentionMil(parameters.weights, TORCH),
                *site_shifts[source].augment(data.tiles.sample(batch, counts[source], rng, source)),
            )
            for source, parameters in by_source.items()
        ]
        losses = field_loss(torch.stack(logits).sum(dim=0), [targets[e] for e in batch], [weights[e] for e in batch])
        return losses[0] + _SINGLE_TILE_WEIGHT * losses[1:].mean()

    optimise(nn.ModuleList(by_source.values()), loss, data, _scaled(_FIELDS, data))
    return [parameters.arrays for parameters in by_source.values()]


def _views(network: AttentionMil, tiles: Tensor, origins: Tensor) -> Tensor:
    """(1 + single tiles, cases, outputs): the logits from all tiles, then from evenly spaced ones."""
    hidden, mean = network.embedded(tiles, origins)
    pooled = functional.dropout(network.pooled(hidden), _DROPOUT)
    rows = ((torch.arange(_SINGLE_TILES) + torch.rand(1)) * tiles.shape[1] / _SINGLE_TILES).long()
    some = hidden.index_select(1, rows.clamp(max=tiles.shape[1] - 1).to(hidden.device))
    logits: Tensor = network.logits(torch.cat([pooled[None], some.transpose(0, 1).float()]), mean)
    return logits


def fit_quantities(data: TrainingData, quantities: Sequence[Attribute]) -> dict[str, np.ndarray]:
    """The weights of a `ProportionRegressor`, learned from label proportions: the shares that reports state."""
    shares = _known_shares([example.report for example in data.examples], quantities, data.vocabulary)
    data = replace(data, examples=[e for e in data.examples if not np.isnan(shares[e.report]).all()])
    parameters = _TileParameters(data.widths[MAIN], _QUANTITIES_HIDDEN)
    parameters.score = nn.Linear(_QUANTITIES_HIDDEN, len(quantities))
    parameters.standardise.fit(data)
    count, site_shift = usual_tile_count(data.examples), SiteShift(data.examples, MAIN, parameters.standardise)

    def loss(batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
        sample, network = (
            data.tiles.sample(batch, count, rng),
            ProportionRegressor(parameters.weights, quantities, TORCH),
        )
        tiles, origins = site_shift.augment(sample)
        # The cases share their tiles' noise, since drawing it for each would take longer than the step.
        noise = _TILE_NOISE * torch.randn(tiles.shape[1:]).to(tiles.device) * parameters.standardise.spread
        values = network(tiles + noise.to(tiles.dtype), origins)
        weights = network.tile_weights(values.detach(), torch.ones_like(values))
        lengths = data.tiles.lengths(batch, sample).to(data.device)
        stated = torch.tensor([shares[example.report] for example in batch], device=data.device)
        known = ~stated.isnan()
        # Reports state a share of the area or of the length. Fitted to the wrong one, scores would learn widths.
        by_area, by_length = (
            functional.binary_cross_entropy(_share(values, each)[known], stated[known])
            for each in (weights, weights * lengths[..., None])
        )
        return torch.minimum(by_area, by_length)

    optimise(parameters, loss, data, _scaled(_QUANTITIES, data))
    return parameters.arrays


def _scaled(schedule: Schedule, data: TrainingData) -> Schedule:
    return replace(schedule, steps=math.ceil(schedule.steps * len(data.examples) ** 0.5))


def _share(values: Tensor, weights: Tensor) -> Tensor:
    return ((values * weights).sum(dim=1) / weights.sum(dim=1)).clamp(EPSILON, 1 - EPSILON)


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
