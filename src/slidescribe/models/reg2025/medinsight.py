"""MedInsight-ViseurAI: six decoder layers join a language model to the tiles, and Sentence-BERT refines the text."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.models.nn.decoding import ConstrainedDecoder
from slidescribe.models.nn.language_model import bounded, required, start_and_end
from slidescribe.models.nn.mil import Adapters, Tiles
from slidescribe.models.nn.search import END, Tokens
from slidescribe.models.nn.tokenizers import SubwordTokenizer
from slidescribe.models.nn.transformer import TextDecoder
from slidescribe.models.recipe import Candidate, Prediction, Query
from slidescribe.models.reg2025.base import NetworkSetup, TextGenerator, TrainingStage
from slidescribe.reports.report import Report
from slidescribe.scoring.official_models import TextEmbedder

SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_LAYERS = 6
_NEAR = 0.85
_CACHED_TEXTS, _CACHED_READINGS = 2**12, 2**11


class _AlignedDecoder(TextDecoder):
    """A decoder that reads the text so far as a frozen language model has understood it."""

    def __init__(self, width: int, decoder: ConstrainedDecoder[int], network: Any) -> None:
        super().__init__(width, _LAYERS, decoder.size, decoder.longest)
        self.align = nn.Linear(network.config.hidden_size, width)
        self._frozen, self._ids = (network.base_model,), [start_and_end(network)[0], *decoder.pieces]
        # The model sees no tile, so it reads each distinct text once, however many steps train on it.
        self._read = lru_cache(_CACHED_READINGS)(self._states)

    def embed(self, tokens: Tensor) -> Tensor:
        texts = (tuple(token for token in row[1:] if token != END) for row in tokens.tolist())
        states = [functional.pad(read, (0, 0, 0, tokens.shape[1] - len(read))) for read in map(self._read, texts)]
        aligned: Tensor = self.align(torch.stack(states))
        return super().embed(tokens) + aligned

    @torch.no_grad()
    def _states(self, text: Tokens) -> Tensor:
        [network] = self._frozen
        ids = torch.tensor([[self._ids[token] for token in (END, *text)]], device=network.device)
        return bounded(network(input_ids=ids, use_cache=False).last_hidden_state[0])


class MedInsight(TextGenerator):
    DESIGN = 2
    STAGE = TrainingStage("reports", length=5, learning_rate=2e-3)

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        language_model = required(setup.language_model)
        self.decoder = ConstrainedDecoder(setup.entries, SubwordTokenizer(language_model.tokenizer()))
        self.project = nn.Sequential(Adapters(setup.widths, setup.hidden), nn.LayerNorm(setup.hidden))
        if setup.config.design == 1:
            self.write = TextDecoder(setup.hidden, _LAYERS, self.decoder.size, self.decoder.longest)
        else:
            self.write = _AlignedDecoder(setup.hidden, self.decoder, language_model.decoder(setup.device, "medinsight"))
        self._sentences = TextEmbedder(SENTENCE_MODEL, setup.device)
        self.snapped = lru_cache(_CACHED_TEXTS)(self._snap)

    def encode(self, tiles: Tiles) -> Tensor:
        memory: Tensor = self.project(tiles)
        return memory

    def predict(self, query: Query) -> Prediction:
        return Prediction([Candidate(self.snapped(c.report), c.probability) for c in super().predict(query).candidates])

    def _snap(self, written: Report | str) -> Report | str:
        if isinstance(written, Report):
            return written
        similarities = self._training_reports @ self._sentences.embeddings([written])[0]
        return self.setup.entries[similarities.argmax()].report if similarities.max() >= _NEAR else written

    @cached_property
    def _training_reports(self) -> np.ndarray:
        return self._sentences.embeddings([entry.text for entry in self.setup.entries])
