"""The parts of `rag` and `vqa` that models of version 0.1 draft with. Nothing new is trained with them."""

from collections.abc import Hashable, Iterable, Sequence
from functools import lru_cache
from string import ascii_uppercase
from typing import Any

import torch
from torch import Tensor, nn

from slidescribe.models.default.schema import SlotValue
from slidescribe.models.nn.decoding import BigramDecoder, ConstrainedDecoder
from slidescribe.models.nn.heads import AuxiliaryHeads, ReportClass, diagnosis_of, organ_of, whole
from slidescribe.models.nn.language_model import FrozenLanguageModel, LanguageModelFiles, VisualPrefix, required
from slidescribe.models.nn.mil import Abmil, Adapters
from slidescribe.models.nn.search import END, Tokens
from slidescribe.models.nn.tokenizers import SubwordTokenizer
from slidescribe.models.recipe import Prediction, Query, TrainingData
from slidescribe.models.reg2025.base import NetworkRecipe, NetworkSetup
from slidescribe.models.reg2025.report_tree import ReportTree, TreeNode
from slidescribe.reports.report import Report

_PREFIX_LENGTH, _RANK = 2, 8
_CACHED_BALLOTS = 2**12


class ChatVoter:
    """A chat model that is shown a ballot's counts and names the winner."""

    def __init__(self, language_model: LanguageModelFiles, device: str) -> None:
        self.tokenizer, self.network = language_model.tokenizer(), language_model.network(device)
        self.choose = lru_cache(_CACHED_BALLOTS)(self._choose)

    def _choose(self, subject: str, counts: tuple[tuple[Hashable, int], ...]) -> int:
        named = ((value[-1] if isinstance(value, tuple) else value, n) for value, n in counts)
        lines = (f"{letter}. {name} ({n} reports)" for letter, (name, n) in zip(ascii_uppercase, named, strict=False))
        slot = f"Which {subject} do most reports of similar slides give? Answer with its letter.\n" + "\n".join(lines)
        prompt = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": slot}], add_generation_prompt=True, enable_thinking=False, tokenize=False
        )
        ids = torch.tensor([self.tokenizer.encode(prompt, add_special_tokens=False)], device=self.network.device)
        letters = [self.tokenizer.encode(letter, add_special_tokens=False)[0] for letter in ascii_uppercase]
        logits: Tensor = self.network(input_ids=ids, use_cache=False, logits_to_keep=1).logits
        return int(logits[0, -1, letters[: len(counts)]].argmax())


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


class DialogueVqa(NetworkRecipe):
    """One dialogue of terse questions and answers follows a prefix of two vectors."""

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

    def learn(self, data: TrainingData) -> None:
        raise NotImplementedError

    def predict(self, query: Query) -> Prediction:
        context = self.write.context(self.prefix(self.encoder(self.tiles_of(query))))
        return Prediction(self.answers.search(self.write, context))
