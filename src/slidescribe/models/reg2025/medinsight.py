"""MedInsight-ViseurAI: six decoder layers read the projected tiles, and the text is snapped to a training report."""

from functools import cached_property, lru_cache

import numpy as np
from torch import Tensor, nn

from slidescribe.models.nn.decoding import ConstrainedDecoder
from slidescribe.models.nn.language_model import required
from slidescribe.models.nn.mil import Adapters, Tiles
from slidescribe.models.nn.tokenizers import SubwordTokenizer
from slidescribe.models.nn.transformer import TextDecoder
from slidescribe.models.recipe import Candidate, Prediction, Query
from slidescribe.models.reg2025.base import NetworkSetup, TextGenerator, TrainingStage
from slidescribe.reports.report import Report
from slidescribe.scoring.official_models import TextEmbedder

SENTENCE_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_LAYERS = 6
_NEAR = 0.85
_CACHED_TEXTS = 2**12


class MedInsight(TextGenerator):
    STAGE = TrainingStage("reports", length=5, learning_rate=2e-3)

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        self.decoder = ConstrainedDecoder(setup.entries, SubwordTokenizer(required(setup.language_model).tokenizer()))
        self.project = nn.Sequential(Adapters(setup.widths, setup.hidden), nn.LayerNorm(setup.hidden))
        self.write = TextDecoder(setup.hidden, _LAYERS, self.decoder.size, self.decoder.longest)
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
