"""ICGI: eight-head ABMIL feeds classifiers of organ and procedure, and a decoder masked to the n-grams of training."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from slidescribe.models.nn.decoding import NgramDecoder
from slidescribe.models.nn.heads import ReportClass
from slidescribe.models.nn.mil import Abmil, Adapters, Tiles
from slidescribe.models.nn.tokenizers import WordTokenizer, words_of
from slidescribe.models.nn.transformer import TextDecoder
from slidescribe.models.recipe import Prediction, Query
from slidescribe.models.reg2025.base import NetworkSetup, TextGenerator, TrainingStage
from slidescribe.reports.render import render
from slidescribe.reports.vocabulary import Vocabulary

_HEADS, _LAYERS = 8, 2
_TAGS = 2


class _TaggedWordTokenizer(WordTokenizer):
    """One tag for the organ and one for the procedure, and then the words of the diagnosis."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary

    def encode(self, entry: ReportClass) -> Sequence[str]:
        report = entry.report
        diagnosis = render(replace(report, organ=None, procedure=None), self.vocabulary)
        return [report.organ or "", report.procedure or "", *words_of(diagnosis)]

    def decode(self, pieces: Sequence[str]) -> str:
        header = ", ".join(filter(None, pieces[:_TAGS]))
        return (header and f"{header};\n") + "".join(pieces[_TAGS:])


class _TagsThenWords(nn.Module):
    """Linear classifiers choose the tags, and the decoder goes on from them."""

    def __init__(self, hidden: int, decoder: NgramDecoder[str]) -> None:
        super().__init__()
        self.classifiers = nn.Linear(_HEADS * hidden, _TAGS * decoder.size)
        self.decoder = TextDecoder(hidden, _LAYERS, decoder.size, decoder.longest)

    def forward(self, pooled: Tensor, tokens: Tensor) -> Tensor:
        tags: Tensor = self.classifiers(pooled.flatten(1)).unflatten(1, (_TAGS, -1))
        if tokens.shape[1] <= _TAGS:
            return tags[:, : tokens.shape[1]]
        return torch.cat([tags, self.decoder(pooled, tokens)[:, _TAGS:]], dim=1)


class Icgi(TextGenerator):
    STAGE = TrainingStage("reports", length=6)

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        self.decoder = decoder = NgramDecoder(setup.entries, _TaggedWordTokenizer(setup.vocabulary))
        self.adapt, self.pool = Adapters(setup.widths, setup.hidden), Abmil(setup.hidden, _HEADS)
        self.write = _TagsThenWords(setup.hidden, decoder)

    def encode(self, tiles: Tiles) -> Tensor:
        pooled: Tensor = self.pool(self.adapt(tiles))
        return pooled

    def predict(self, query: Query) -> Prediction:
        tiles = self.tiles_of(query)
        states = self.adapt(tiles)
        candidates = self.decoder.search(self.write, self.pool(states))
        return Prediction(candidates, lambda organ, term: self.pool.support(states, tiles[0].shape[1]))
