"""REG_Path: a language model that sees the slide is asked about each field in turn, and a template does the rest."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from slidescribe.models.default.schema import Slot, SlotKind, SlotValue
from slidescribe.models.nn.decoding import BigramDecoder, Choices, masked_loss
from slidescribe.models.nn.heads import AuxiliaryHeads, diagnosis_of, organ_of, whole
from slidescribe.models.nn.language_model import FrozenLanguageModel, VisualPrefix, required
from slidescribe.models.nn.mil import Abmil, Adapters, Tiles
from slidescribe.models.nn.tokenizers import SubwordTokenizer
from slidescribe.models.recipe import Prediction, Query, TrainingData
from slidescribe.models.reg2025.base import NetworkConfig, NetworkRecipe, NetworkSetup, TrainingStage
from slidescribe.models.reg2025.design_1 import DialogueVqa
from slidescribe.models.reg2025.report_tree import ReportTree, TreeNode
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Vocabulary

_SLIDE_ENCODER = TrainingStage("the slide encoder", length=6)
_ALIGNMENT = TrainingStage("domain alignment", length=1.5, batch_size=24, learning_rate=4e-3)
_INSTRUCTION_TUNING = TrainingStage("instruction tuning", length=1.5, batch_size=24, learning_rate=2e-3)
_VISUAL_TOKENS, _RANK = 4, 8
_REPORTS_ONE_IN = 8
INSTRUCTION = "Write the pathology report."


def question_about(slot: Slot, vocabulary: Vocabulary) -> str:
    """It holds the earlier answers that it depends on, so that each can be asked alone."""
    tissue = slot.organ.lower() if slot.organ else "tissue"
    besides = f" besides {' and '.join(map(str, slot.listed))}" if slot.listed else ""
    match slot.kind:
        case SlotKind.ORGAN:
            return "Which organ is this?"
        case SlotKind.PROCEDURE:
            return f"How was this {tissue} sampled?"
        case SlotKind.FINDING:
            return f"What does this {tissue} show{besides}?"
        case SlotKind.FAVORED:
            return f"Which type of {slot.term} is favored?"
        case SlotKind.ACCOMPANIMENT:
            return f"What accompanies the {slot.term}{besides}?"
    return f"What is the {vocabulary.attribute(slot.attribute).label} of this {slot.term or tissue}{besides}?"


def _answer(option: SlotValue) -> str:
    return "none" if option is None else str(option)


class Vqa(NetworkRecipe):
    DESIGN = 2

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        language_model, entries, hidden = required(setup.language_model), setup.entries, setup.hidden
        self.tree, self._tokenizer = ReportTree(entries, setup.vocabulary), SubwordTokenizer(language_model.tokenizer())
        self.questions = [question_about(node.slot, setup.vocabulary) for node in self.tree.nodes]
        answers = [[self._tokenizer.encode_text(_answer(one)) for one in node.options] for node in self.tree.nodes]
        self.prose = BigramDecoder(entries, self._tokenizer, (piece for own in answers for a in own for piece in a))
        self._answers = [
            Choices(self.prose.size, [tuple(self.prose.numbers[piece] for piece in answer) for answer in own])
            for own in answers
        ]
        self._prompts = {text: self._tokenizer.encode_text(text) for text in (*self.questions, INSTRUCTION)}
        self.write = FrozenLanguageModel(language_model.network(setup.device), self.prose.pieces, _RANK)
        self.encoder = nn.Sequential(Adapters(setup.widths, hidden), Abmil(hidden), nn.Flatten())
        self.auxiliary = AuxiliaryHeads(entries, (organ_of, diagnosis_of, whole), lambda n: nn.Linear(hidden, n))
        self.projector = VisualPrefix(hidden, _VISUAL_TOKENS, self.write)

    @classmethod
    def build(cls, config: NetworkConfig, folder: Path, vocabulary: Vocabulary, device: str) -> Any:
        build = DialogueVqa.build if config.design == 1 else super().build
        return build(config, folder, vocabulary, device)

    def learn(self, data: TrainingData) -> None:
        """The slide encoder stands in for SlideChat's. The language model is left alone until the last stage."""
        encoder, bridge = (
            nn.ModuleList([self.encoder, self.auxiliary]),
            nn.ModuleList([self.projector, self.write.head]),
        )
        self.fit_stage(
            data, _SLIDE_ENCODER, lambda tiles, reports: self.auxiliary(self.encoder(tiles), reports), encoder
        )
        if self.tree.nodes:
            self.fit_stage(data, _ALIGNMENT, self._answers_loss, bridge)
            self.fit_stage(data, _INSTRUCTION_TUNING, self._tuning_loss, nn.ModuleList([self.projector, self.write]))

    def predict(self, query: Query) -> Prediction:
        seen = self._seen(self.tiles_of(query))

        @cache
        def chances(node: TreeNode) -> np.ndarray:
            answers, context = self._answers[node.number], self._context(seen, [self.questions[node.number]])
            given = dict(answers.likeliest(self.write, context, len(answers.texts)))
            # Two options that the tokenizer spells alike go to the first, which is the commoner.
            return np.array([given.pop(text, 0.0) for text in answers.texts])

        return Prediction(self.tree.search(chances))

    def _seen(self, tiles: Tiles) -> Tensor:
        visual_tokens: Tensor = self.projector(self.encoder(tiles))
        return visual_tokens

    def _context(self, seen: Tensor, prompts: Sequence[str]) -> Tensor:
        """Each case's prompt, padded to one length, and then its visual tokens."""
        longest = max(map(len, self._prompts.values()))
        embedded = (self.write.embed(torch.tensor(self._prompts[text], device=seen.device)) for text in prompts)
        padded = torch.stack([functional.pad(one, (0, 0, longest - len(one), 0)) for one in embedded])
        return self.write.context(torch.cat([padded, seen], dim=1))

    def _answers_loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        """Each case is asked one of its report's questions."""
        asked = [(path := self.tree.paths[report])[int(torch.randint(len(path), ()))] for report in reports]
        texts = [self._answers[node.number].texts[option] for node, option in asked]
        masks = [self._answers[node.number].along(text) for (node, _), text in zip(asked, texts, strict=True)]
        context = self._context(self._seen(tiles), [self.questions[node.number] for node, _ in asked])
        return masked_loss(self.write, context, texts, masks)

    def _tuning_loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        """Some cases are asked for their whole reports. The rest keep the answers from being forgotten."""
        few = len(reports) // _REPORTS_ONE_IN
        context = self._context(self._seen([source[:few] for source in tiles]), [INSTRUCTION] * few)
        answers = self._answers_loss([source[few:] for source in tiles], reports[few:])
        return answers + self.prose.loss(self.write, context, reports[:few]) / _REPORTS_ONE_IN
