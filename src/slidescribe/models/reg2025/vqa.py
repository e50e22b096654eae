"""REG_Path: a language model that sees the slide is asked about each field in turn, and a template does the rest."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from slidescribe.models.default.schema import SlotValue
from slidescribe.models.nn.decoding import BigramDecoder, ConstrainedDecoder
from slidescribe.models.nn.heads import AuxiliaryHeads, ReportClass, diagnosis_of, organ_of, whole
from slidescribe.models.nn.language_model import FrozenLanguageModel, VisualPrefix, required
from slidescribe.models.nn.mil import Abmil, Adapters, Tiles
from slidescribe.models.nn.search import END, Tokens
from slidescribe.models.nn.tokenizers import SubwordTokenizer
from slidescribe.models.recipe import Prediction, Query, TrainingData
from slidescribe.models.reg2025.base import NetworkRecipe, NetworkSetup, TrainingStage
from slidescribe.models.reg2025.report_tree import ReportTree, TreeNode
from slidescribe.reports.report import Report

_SLIDE_ENCODER = TrainingStage("the slide encoder", length=6)
_ANSWERS = TrainingStage("answers", length=2, batch_size=16, learning_rate=2e-3)
_REPORTS = TrainingStage("reports", length=0.5, batch_size=16, learning_rate=5e-4)
_PREFIX_LENGTH, _RANK = 2, 8


class _DialogueTokenizer(SubwordTokenizer):
    """A report as questions and answers: "organ? Lung. finding? adenocarcinoma." """

    def __init__(self, tokenizer: Any, tree: ReportTree) -> None:
        super().__init__(tokenizer)
        self.tree = tree
        self.turns = [[self.encode_text(_turn(node, option)) for option in node.options] for node in tree.nodes]

    def encode(self, entry: ReportClass) -> Sequence[int]:
        return [piece for node, option in self.tree.paths[entry.report] for piece in self.turns[node.number][option]]

    def decode(self, pieces: Sequence[int]) -> Report | str:
        return report if isinstance(report := self.follow(pieces), Report) else ""

    def follow(self, pieces: Sequence[int]) -> Report | set[int]:
        """The report that a whole dialogue makes, or the pieces that may come next in an unfinished one."""
        rest = tuple(pieces)

        def choose(node: TreeNode) -> int | None:
            nonlocal rest
            for option, turn in enumerate(self.turns[node.number]):
                if rest[: len(turn)] == turn:
                    rest = rest[len(turn) :]
                    return option
            return None

        reached = self.tree.walk(choose)
        if isinstance(reached, Report):
            return reached
        return {turn[len(rest)] for turn in self.turns[reached.number] if turn[: len(rest)] == rest}


def _turn(node: TreeNode, answer: SlotValue) -> str:
    subject = node.slot.attribute.replace("_", " ") or node.slot.kind.value
    return f"{'Another' if node.slot.listed else ''} {subject}? {'none' if answer is None else answer};"


class _AnswerDecoder(ConstrainedDecoder[int]):
    """The questions are put to the model, and it may give only the answers that training had."""

    tokenizer: _DialogueTokenizer

    def allowed(self, start: Tokens) -> Iterable[int]:
        pieces = self.tokenizer.follow([self.pieces[token - 1] for token in start])
        return [END] if isinstance(pieces, Report) or not pieces else [self.numbers[piece] for piece in pieces]


class Vqa(NetworkRecipe):
    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        language_model, entries, hidden = required(setup.language_model), setup.entries, setup.hidden
        dialogue = _DialogueTokenizer(language_model.tokenizer(), ReportTree(entries, setup.vocabulary))
        asked = (piece for entry in entries for piece in dialogue.encode(entry))
        self.prose = BigramDecoder(entries, SubwordTokenizer(dialogue.pretrained), further=asked)
        self.answers = _AnswerDecoder(entries, dialogue, further=self.prose.pieces)
        self.write = FrozenLanguageModel(language_model.network(setup.device), self.prose.pieces, _RANK)
        self.encoder = nn.Sequential(Adapters(setup.widths, hidden), Abmil(hidden), nn.Flatten())
        self.auxiliary = AuxiliaryHeads(entries, (organ_of, diagnosis_of, whole), lambda n: nn.Linear(hidden, n))
        self.prefix = VisualPrefix(hidden, _PREFIX_LENGTH, self.write)
        self.instruction = nn.Parameter(torch.randn(self.write.width))
        """Added to the prefix, it asks for the whole report."""

    def learn(self, data: TrainingData) -> None:
        encoder, rest = nn.ModuleList([self.encoder, self.auxiliary]), nn.ModuleList([self.prefix, self.write])
        self.fit_stage(
            data, _SLIDE_ENCODER, lambda tiles, reports: self.auxiliary(self.encoder(tiles), reports), encoder
        )
        self.fit_stage(data, _ANSWERS, self._answers_loss, rest)
        self.fit_stage(data, _REPORTS, self._tuning_loss)

    def predict(self, query: Query) -> Prediction:
        return Prediction(self.answers.search(self.write, self._context(self.tiles_of(query))))

    def _context(self, tiles: Tiles, instruction: Tensor | float = 0) -> Tensor:
        return self.write.context(self.prefix(self.encoder(tiles)) + self.write.spread * instruction)

    def _answers_loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        return self.answers.loss(self.write, self._context(tiles), reports)

    def _tuning_loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        """A few cases are asked for whole reports. The rest keep the answers from being forgotten."""
        few = len(reports) // 4
        context = self._context([source[:few] for source in tiles], self.instruction)
        answers = self._answers_loss([source[few:] for source in tiles], reports[few:])
        return answers + self.prose.loss(self.write, context, reports[:few]) / 4
