"""NW-TIA's MPath: the slide's embedding becomes a prefix for a frozen language model, shaped by auxiliary heads."""

from collections.abc import Sequence

from torch import Tensor, nn

from slidescribe.models.nn.decoding import BigramDecoder
from slidescribe.models.nn.heads import AuxiliaryHeads, diagnosis_of, organ_of, procedure_of
from slidescribe.models.nn.language_model import FrozenLanguageModel, VisualPrefix, required
from slidescribe.models.nn.mil import Tiles, mlp
from slidescribe.models.nn.tokenizers import SubwordTokenizer
from slidescribe.models.recipe import TrainingData
from slidescribe.models.reg2025.base import NetworkSetup, TextGenerator, TrainingStage, slide_embedding
from slidescribe.reports.report import Report

_WARM_UP = TrainingStage("auxiliary heads", length=2.5, batch_size=128, pooled=True)
_PREFIX_LENGTH = 4


class MPath(TextGenerator):
    STAGE = TrainingStage("reports", length=2.5, batch_size=16, learning_rate=2e-3, pooled=True)
    write: FrozenLanguageModel

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        language_model, hidden = required(setup.language_model), setup.hidden
        self.decoder = BigramDecoder(setup.entries, SubwordTokenizer(language_model.tokenizer()))
        self.write = FrozenLanguageModel(language_model.network(setup.device), self.decoder.pieces)
        self.project = mlp(sum(setup.widths), 2 * hidden, hidden)
        self.prefix = VisualPrefix(hidden, _PREFIX_LENGTH, self.write)
        labels_of = organ_of, procedure_of, diagnosis_of
        self.auxiliary = AuxiliaryHeads(setup.entries, labels_of, lambda classes: mlp(hidden, hidden, classes))

    def encode(self, tiles: Tiles) -> Tensor:
        return self.write.context(self.prefix(self.project(slide_embedding(tiles))))

    def learn(self, data: TrainingData) -> None:
        # The heads alone go first: a step of theirs costs a hundredth of one through the language model.
        self.fit_stage(data, _WARM_UP, self._auxiliary_loss, nn.ModuleList([self.project, self.auxiliary]))
        self.fit_stage(data, self.STAGE, self._loss)

    def _auxiliary_loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        loss: Tensor = self.auxiliary(self.project(slide_embedding(tiles)), reports)
        return loss

    def _loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        return self.decoder.loss(self.write, self.encode(tiles), reports) + self._auxiliary_loss(tiles, reports)
