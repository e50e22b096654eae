"""IMAGINE Lab: fused feature sources and concept priors in a position-aware encoder-decoder, run several times."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.models.nn.decoding import ConstrainedDecoder
from slidescribe.models.nn.heads import LabelEncoder, diagnosis_of, organ_of
from slidescribe.models.nn.mil import Abmil, Adapters, Tiles
from slidescribe.models.nn.tokenizers import WordTokenizer
from slidescribe.models.nn.transformer import MOST_TILES, PositionAwareEncoder, TextDecoder, feed_forward
from slidescribe.models.recipe import Candidate, Prediction, Query, TrainingData
from slidescribe.models.reg2025.base import NetworkSetup, TextGenerator, TrainingStage
from slidescribe.reports.report import Report

_PRETRAINING = TrainingStage("concepts", length=4)
_LAYERS = 2
_TEMPERATURE = 0.1
_RUNS, _PERTURBATION = 3, 0.3


class _ConceptPriors(nn.Module):
    """An aggregator that is trained to lie close to the vectors of its case's organ and diagnosis."""

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__()
        self.classes = [LabelEncoder(setup.entries, label_of) for label_of in (organ_of, diagnosis_of)]
        self.concepts = nn.ParameterList(torch.randn(len(classes), setup.hidden) for classes in self.classes)
        self.aggregate = nn.Sequential(
            Adapters(setup.widths, setup.hidden), Abmil(setup.hidden), nn.Linear(setup.hidden, setup.hidden)
        )

    def forward(self, tiles: Tiles) -> Tensor:
        """(cases, 3, hidden): the aggregate, and the organ and diagnosis concepts weighted by likeness to it."""
        slide = self.aggregate(tiles)
        priors = [_similarity(slide, concepts).softmax(dim=2) @ concepts for concepts in self.concepts]
        return torch.cat([slide, *priors], dim=1)

    def loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        slide, pairs = self.aggregate(tiles), zip(self.classes, self.concepts, strict=True)
        return torch.stack([kind.loss(_similarity(slide, concepts)[:, 0], reports) for kind, concepts in pairs]).sum()


def _similarity(slide: Tensor, concepts: Tensor) -> Tensor:
    return functional.normalize(slide, dim=2) @ functional.normalize(concepts).T / _TEMPERATURE


class Imagine(TextGenerator):
    STAGE = TrainingStage("reports", length=4, learning_rate=2e-3)

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        self.decoder = ConstrainedDecoder(setup.entries, WordTokenizer())
        self.priors = _ConceptPriors(setup)
        self.adapt, self.mix = Adapters(setup.widths, setup.hidden), feed_forward(setup.hidden, setup.hidden)
        self.encoder = PositionAwareEncoder(setup.hidden, _LAYERS)
        self.write = TextDecoder(setup.hidden, _LAYERS, self.decoder.size, self.decoder.longest)

    def encode(self, tiles: Tiles) -> Tensor:
        priors, states = self.priors(tiles), self.adapt(tiles)
        fused = states + self.mix(states + priors.mean(dim=1, keepdim=True))
        return torch.cat([priors, self.encoder(fused)], dim=1)

    def learn(self, data: TrainingData) -> None:
        self.fit_stage(data, _PRETRAINING, self.priors.loss, self.priors)
        super().learn(data)

    def predict(self, query: Query) -> Prediction:
        """Each run has a vote. The runs' probabilities break ties, and keep a narrow agreement from looking sure."""
        generator = torch.Generator().manual_seed(0)
        perturbed = [
            tiles + _PERTURBATION * torch.randn(_RUNS, *tiles.shape[1:], generator=generator).to(tiles)
            for tiles in self.tiles_of(query, MOST_TILES)
        ]
        votes, belief = Counter[Report | str](), dict[Report | str, float]()
        for context in self.encode(perturbed)[:, None]:
            candidates = self.decoder.search(self.write, context)
            votes.update(candidate.report for candidate in candidates[:1])
            for candidate in candidates:
                belief[candidate.report] = belief.get(candidate.report, 0) + candidate.probability
        return Prediction([Candidate(report, (votes[report] + p) / (2 * _RUNS)) for report, p in belief.items()])
