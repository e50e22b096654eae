"""NW-TIA's MPath: the slide's embedding becomes a prefix for a frozen language model, shaped by auxiliary heads."""

from collections.abc import Sequence

from torch import Tensor, nn

from slidescribe.models.parts.adapters import mlp
from slidescribe.models.parts.heads import AuxiliaryHeads, diagnosis_of, organ_of, procedure_of
from slidescribe.models.parts.method import Course, Setup, Tiles, slide_embedding
from slidescribe.models.parts.text.bridge import Bridge, VisualPrefix
from slidescribe.models.parts.text.pretrained import required
from slidescribe.models.parts.text.script import PairScript
from slidescribe.models.parts.text.spelling import Subwords
from slidescribe.models.parts.text.writer import Writer
from slidescribe.models.recipe import Lesson
from slidescribe.reports.report import Report

_WARM_UP = Course("auxiliary heads", length=2.5, batch_size=128, pooled=True)
_PREFIX_LENGTH = 4


class MPath(Writer):
    COURSE = Course("reports", length=2.5, batch_size=16, learning_rate=2e-3, pooled=True)
    write: Bridge

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        language_model, hidden = required(setup.language_model), setup.hidden
        self.script = PairScript(setup.entries, Subwords(language_model.tokenizer()))
        self.write = Bridge(language_model.network(setup.device), self.script.pieces)
        self.project = mlp(sum(setup.widths), 2 * hidden, hidden)
        self.prefix = VisualPrefix(hidden, _PREFIX_LENGTH, self.write)
        aspects = organ_of, procedure_of, diagnosis_of
        self.auxiliary = AuxiliaryHeads(setup.entries, aspects, lambda classes: mlp(hidden, hidden, classes))

    def encode(self, tiles: Tiles) -> Tensor:
        return self.write.context(self.prefix(self.project(slide_embedding(tiles))))

    def learn(self, lesson: Lesson) -> None:
        # The heads alone go first: a step of theirs costs a hundredth of one through the language model.
        self.study(lesson, _WARM_UP, self._auxiliary_loss, nn.ModuleList([self.project, self.auxiliary]))
        self.study(lesson, self.COURSE, self._loss)

    def _auxiliary_loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        loss: Tensor = self.auxiliary(self.project(slide_embedding(tiles)), reports)
        return loss

    def _loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        return self.script.loss(self.write, self.encode(tiles), reports) + self._auxiliary_loss(tiles, reports)
