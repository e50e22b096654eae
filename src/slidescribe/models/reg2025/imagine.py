"""IMAGINE Lab: fused feature sources and concept priors from text in a position-aware encoder-decoder."""

import tomllib
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.models.nn.decoding import ConstrainedDecoder
from slidescribe.models.nn.heads import LabelEncoder, diagnosis_of, organ_of
from slidescribe.models.nn.language_model import LanguageModelFiles
from slidescribe.models.nn.mil import Abmil, Adapters, Tiles
from slidescribe.models.nn.tokenizers import WordTokenizer
from slidescribe.models.nn.transformer import MOST_TILES, PositionAwareEncoder, TextDecoder, feed_forward
from slidescribe.models.recipe import Candidate, Prediction, Query, TrainingData
from slidescribe.models.reg2025.base import NetworkSetup, TextGenerator, TrainingStage
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.scoring.official_models import TextEmbedder

_PRETRAINING = TrainingStage("concepts", length=4)
_LAYERS = 2
_TEMPERATURE = 0.1
_RUNS, _PERTURBATION = 3, 0.3


def concept_prompts(organ: str | None, term: str | None, vocabulary: Vocabulary) -> list[str]:
    """Sentences on an organ's tissue, or on a diagnosis in it: the name, and the morphology of the nearest term."""
    if term is None:
        return [f"{organ or 'Some'} tissue"]
    looks = next((_morphology()[t] for t in (term, *vocabulary.ancestors(term, organ)) if t in _morphology()), [])
    named = f"{organ or 'Tissue'} with {term}"
    return [named, *(f"{named}: {look}" for look in looks)]


@cache
def _morphology() -> dict[str, list[str]]:
    return tomllib.loads(Path(__file__).with_name("concepts.toml").read_text(encoding="utf-8"))


def _embedded_concepts(setup: NetworkSetup, language_model: LanguageModelFiles) -> Tensor:
    """(organs and then diagnoses, width): the mean embedding of each one's prompts."""
    reports = [entry.report for entry in setup.entries]
    concepts = dict.fromkeys([*((r.organ, None) for r in reports), *((r.organ, r.findings[0].term) for r in reports)])
    embedder = TextEmbedder(language_model.name, setup.device)
    means = np.stack([embedder.embeddings(concept_prompts(*one, setup.vocabulary)).mean(axis=0) for one in concepts])
    # All are about pathology, and so point nearly the same way. What tells them apart is the rest.
    return functional.normalize(torch.from_numpy(means - means.mean(axis=0)))


class _ConceptPriors(nn.Module):
    """An aggregator that is trained to lie close to the concepts of its case's organ and diagnosis.

    The concepts are the fixed embeddings of text. Without a `text_width` they are free vectors, and learned.
    """

    text: Tensor | None

    def __init__(self, setup: NetworkSetup, text_width: int | None) -> None:
        super().__init__()
        self.classes = [LabelEncoder(setup.entries, label_of) for label_of in (organ_of, diagnosis_of)]
        self._counts, hidden = [len(classes) for classes in self.classes], setup.hidden
        self.register_buffer("text", torch.zeros(sum(self._counts), text_width) if text_width else None)
        self.concepts = nn.ParameterList(torch.randn(count, hidden) for count in self._counts if not text_width)
        self.aggregate = nn.Sequential(
            Adapters(setup.widths, hidden), Abmil(hidden), nn.Linear(hidden, text_width or hidden)
        )
        self.adapt = nn.Sequential(nn.LayerNorm(text_width), nn.Linear(text_width, hidden)) if text_width else None

    def forward(self, tiles: Tiles) -> Tensor:
        """(cases, 3, hidden): the aggregate, and the organ and diagnosis concepts weighted by likeness to it."""
        slide = self.aggregate(tiles)
        priors = torch.cat([slide, *(_similarity(slide, kind).softmax(dim=2) @ kind for kind in self._kinds())], dim=1)
        return self.adapt(priors) if self.adapt else priors

    def loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        slide, pairs = self.aggregate(tiles), zip(self.classes, self._kinds(), strict=True)
        return torch.stack([classes.loss(_similarity(slide, kind)[:, 0], reports) for classes, kind in pairs]).sum()

    def _kinds(self) -> Sequence[Tensor]:
        return list(self.concepts) if self.text is None else torch.split(self.text, self._counts)


def _similarity(slide: Tensor, concepts: Tensor) -> Tensor:
    return functional.normalize(slide, dim=2) @ functional.normalize(concepts).T / _TEMPERATURE


class Imagine(TextGenerator):
    STAGE = TrainingStage("reports", length=4, learning_rate=2e-3)

    def __init__(self, setup: NetworkSetup) -> None:
        text = _embedded_concepts(setup, setup.language_model) if setup.language_model else None
        if text is not None:
            # The embeddings are stored, so drafting needs no language model.
            config = setup.config.model_copy(update={"text_width": text.shape[1]})
            setup = replace(setup, config=config, language_model=None)
        super().__init__(setup)
        self.decoder = ConstrainedDecoder(setup.entries, WordTokenizer())
        self.priors = _ConceptPriors(setup, setup.config.text_width)
        if text is not None:
            self.priors.text = text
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
