"""REG_Path: a language model that sees the slide is asked about each field in turn, and a template does the rest."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from slidescribe.models.parts.adapters import Abmil, Adapters
from slidescribe.models.parts.fields.form import Answer
from slidescribe.models.parts.fields.tree import Node, ReportTree
from slidescribe.models.parts.heads import AuxiliaryHeads, diagnosis_of, organ_of, whole
from slidescribe.models.parts.method import Course, Entry, Method, Setup, Tiles
from slidescribe.models.parts.text.bridge import Bridge, VisualPrefix
from slidescribe.models.parts.text.pretrained import required
from slidescribe.models.parts.text.script import PairScript, Script
from slidescribe.models.parts.text.search import END, Tokens
from slidescribe.models.parts.text.spelling import Subwords
from slidescribe.models.recipe import Lesson, Prediction, Query
from slidescribe.reports.report import Report

_SLIDE_ENCODER = Course("the slide encoder", length=6)
_ANSWERS = Course("answers", length=2, batch_size=16, learning_rate=2e-3)
_REPORTS = Course("reports", length=0.5, batch_size=16, learning_rate=5e-4)
_PREFIX_LENGTH, _RANK = 2, 8


class _Dialogue(Subwords):
    """A report as questions and answers: "organ? Lung. finding? adenocarcinoma." """

    def __init__(self, tokenizer: Any, tree: ReportTree) -> None:
        super().__init__(tokenizer)
        self.tree = tree
        self.turns = [[self.encode(_turn(node, option)) for option in node.options] for node in tree.nodes]

    def cut(self, entry: Entry) -> Sequence[int]:
        return [piece for node, option in self.tree.paths[entry.report] for piece in self.turns[node.number][option]]

    def read(self, pieces: Sequence[int]) -> Report | str:
        return report if isinstance(report := self.follow(pieces), Report) else ""

    def follow(self, pieces: Sequence[int]) -> Report | set[int]:
        """The report that a whole dialogue makes, or the pieces that may come next in an unfinished one."""
        rest = tuple(pieces)

        def choose(node: Node) -> int | None:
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


def _turn(node: Node, answer: Answer) -> str:
    subject = node.question.attribute.replace("_", " ") or node.question.topic.value
    return f"{'Another' if node.question.listed else ''} {subject}? {'none' if answer is None else answer};"


class _Interview(Script[int]):
    """The questions are put to the model, and it may give only the answers that training had."""

    spelling: _Dialogue

    def allowed(self, start: Tokens) -> Iterable[int]:
        pieces = self.spelling.follow([self.pieces[token - 1] for token in start])
        return [END] if isinstance(pieces, Report) or not pieces else [self.numbers[piece] for piece in pieces]


class Vqa(Method):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        language_model, entries, hidden = required(setup.language_model), setup.entries, setup.hidden
        dialogue = _Dialogue(language_model.tokenizer(), ReportTree(entries, setup.vocabulary))
        spoken = (piece for entry in entries for piece in dialogue.cut(entry))
        self.prose = PairScript(entries, Subwords(dialogue.tokenizer), further=spoken)
        self.interview = _Interview(entries, dialogue, further=self.prose.pieces)
        self.write = Bridge(language_model.network(setup.device), self.prose.pieces, _RANK)
        self.encoder = nn.Sequential(Adapters(setup.widths, hidden), Abmil(hidden), nn.Flatten())
        self.auxiliary = AuxiliaryHeads(entries, (organ_of, diagnosis_of, whole), lambda n: nn.Linear(hidden, n))
        self.prefix = VisualPrefix(hidden, _PREFIX_LENGTH, self.write)
        self.instruction = nn.Parameter(torch.randn(self.write.width))
        """Added to the prefix, it asks for the whole report."""

    def learn(self, lesson: Lesson) -> None:
        encoder, rest = nn.ModuleList([self.encoder, self.auxiliary]), nn.ModuleList([self.prefix, self.write])
        self.study(lesson, _SLIDE_ENCODER, lambda tiles, reports: self.auxiliary(self.encoder(tiles), reports), encoder)
        self.study(lesson, _ANSWERS, self._answers_loss, rest)
        self.study(lesson, _REPORTS, self._tuning_loss)

    def predict(self, query: Query) -> Prediction:
        return Prediction(self.interview.search(self.write, self._seen(self.tiles_of(query))))

    def _seen(self, tiles: Tiles, instruction: Tensor | float = 0) -> Tensor:
        return self.write.context(self.prefix(self.encoder(tiles)) + self.write.spread * instruction)

    def _answers_loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        return self.interview.loss(self.write, self._seen(tiles), reports)

    def _tuning_loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        """A few cases are asked for whole reports. The rest keep the answers from being forgotten."""
        few = len(reports) // 4
        context = self._seen([source[:few] for source in tiles], self.instruction)
        answers = self._answers_loss([source[few:] for source in tiles], reports[few:])
        return answers + self.prose.loss(self.write, context, reports[:few]) / 4
