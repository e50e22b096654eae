"""MTS: the reports of the nearest training cases are retrieved, and a language model writes the report from them."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from slidescribe.models.nn.decoding import NgramDecoder
from slidescribe.models.nn.heads import LabelEncoder, LabelOf, ReportClass, diagnosis_of, organ_of, procedure_of, whole
from slidescribe.models.nn.language_model import LanguageModelFiles, start_and_end
from slidescribe.models.nn.mil import Tiles, mlp
from slidescribe.models.nn.tokenizers import SubwordTokenizer
from slidescribe.models.recipe import Candidate, Prediction, Query, TrainingData
from slidescribe.models.reg2025.base import NetworkSetup, TrainingStage, slide_embedding
from slidescribe.models.reg2025.design_1 import ChatVoter
from slidescribe.models.reg2025.retrieval import CosineIndex, RetrievalRecipe
from slidescribe.reports.report import Report

_STAGE = TrainingStage("the projection", length=4, batch_size=256, pooled=True)
_TEMPERATURE = 0.1
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS, _GAP = 5, 20, 0.02
_BALLOTS: dict[str, LabelOf] = {"organ": organ_of, "procedure": procedure_of, "histologic type": diagnosis_of}
_INSTRUCTION = (
    "These are the pathology reports of the slides most like a new one. Write its report in the same form: take the "
    "organ that most of them give, then the procedure that most of those give, then their commonest histologic type."
)


class _ReportWriter:
    """A language model, as it was published, that reads the retrieved reports and may use only their phrases."""

    def __init__(self, language_model: LanguageModelFiles, entries: Sequence[ReportClass], device: str) -> None:
        self.tokenizer, self.network = SubwordTokenizer(language_model.tokenizer()), language_model.network(device)
        self._entries = {entry.report: entry for entry in entries}
        self._start, end = start_and_end(self.network)
        self._ends = [end, *self.tokenizer.pretrained.encode("\n", add_special_tokens=False)[-1:]]

    def write(self, retrieved: Sequence[Report]) -> list[Candidate]:
        decoder = NgramDecoder([self._entries[report] for report in dict.fromkeys(retrieved)], self.tokenizer)
        # Reading is the cost. It is done once, and not at all where the reports leave no choice.
        reading = cache(lambda: self._read(self.prompt(retrieved)))

        def logits(_: Tensor, tokens: Tensor) -> Tensor:
            every = reading()([decoder.pieces[token - 1] for token in tokens[0, 1:].tolist()])
            ends = every[:, self._ends].logsumexp(dim=1, keepdim=True)
            return torch.cat([ends, every[:, decoder.pieces]], dim=1)[None]

        return decoder.search(logits, torch.empty(0))

    def prompt(self, retrieved: Sequence[Report]) -> list[int]:
        """The nearest report comes last. The furthest are dropped where the model cannot read them all."""
        tokenizer, config = self.tokenizer.pretrained, self.network.config
        lines = [" ".join(self._entries[report].text.split()) for report in reversed(retrieved)]
        text = "\n".join([_INSTRUCTION, "", *lines, ""])
        if tokenizer.chat_template:
            asked = [{"role": "user", "content": text}]
            text = tokenizer.apply_chat_template(
                asked, add_generation_prompt=True, enable_thinking=False, tokenize=False
            )
        ids: list[int] = tokenizer.encode(text, add_special_tokens=config.is_encoder_decoder)
        room = getattr(config, "max_position_embeddings", math.inf) - 2 * max(map(len, map(tokenizer.encode, lines)))
        return self.prompt(retrieved[:-1]) if len(ids) > room and len(retrieved) > 1 else ids

    def _read(self, prompt: list[int]) -> Callable[[list[int]], Tensor]:
        """Give a function from what is written so far to the logits of the next token, at each position."""
        network = self.network

        def ids(tokens: Sequence[int]) -> Tensor:
            return torch.tensor([tokens], device=network.device)

        def next_token(**given: Any) -> Tensor:
            logits: Tensor = network(**given).logits[0]
            return logits

        if network.config.is_encoder_decoder:
            read = network.get_encoder()(input_ids=ids(prompt))
            return lambda so_far: next_token(encoder_outputs=read, decoder_input_ids=ids([self._start, *so_far]))
        read = network.base_model(input_ids=ids(prompt[:-1]), use_cache=True)
        name = "cache" if "cache" in read else "past_key_values"  # Versions of transformers differ.
        kept = {name: read[name]}
        return lambda so_far: next_token(input_ids=ids([prompt[-1], *so_far]), **deepcopy(kept))


class Rag(RetrievalRecipe):
    DESIGN = 2

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        self.project = mlp(sum(setup.widths), 2 * setup.hidden, setup.hidden)
        self.neighbours = CosineIndex(setup.entries, setup.hidden)
        self.labellings = [LabelEncoder(setup.entries, label_of) for label_of in (organ_of, diagnosis_of, whole)]
        language_model, is_design_1 = setup.language_model, setup.config.design == 1
        self.chat_voter = ChatVoter(language_model, setup.device) if language_model and is_design_1 else None
        self.writer = (
            _ReportWriter(language_model, setup.entries, setup.device) if language_model and not is_design_1 else None
        )

    def learn(self, data: TrainingData) -> None:
        self.fit_stage(data, _STAGE, self._contrastive_loss, self.project)
        points = self.project(slide_embedding(self.mean_tiles(data.examples)))
        self.neighbours.add(points, [example.report for example in data.examples])

    def retrieve(self, query: Query) -> list[Report]:
        """Nearest first, up to the first gap in similarity."""
        nearest = self.neighbours.nearest(self.project(slide_embedding(self.tiles_of(query))), _MOST_NEIGHBOURS)
        gaps = enumerate((nearer - further for (_, nearer), (_, further) in pairwise(nearest)), 1)
        count = next((n for n, gap in gaps if n >= _FEWEST_NEIGHBOURS and gap > _GAP), len(nearest))
        return [report for report, _ in nearest[:count]]

    def predict(self, query: Query) -> Prediction:
        retrieved = self.retrieve(query)
        if self.writer:
            return Prediction(self.writer.write(retrieved))
        elected, votes, count = self._elected(retrieved), Counter(retrieved), len(retrieved)
        # The others are its alternatives, and stay behind it even where more neighbours have one of them.
        most = votes.pop(elected)
        others = (Candidate(report, min(n, most - 0.5) / count) for report, n in votes.items())
        return Prediction([Candidate(elected, most / count), *others])

    def _elected(self, voters: list[Report]) -> Report:
        """Vote on one field at a time, among the neighbours that agree with the winners so far."""
        for subject, label_of in _BALLOTS.items():
            counts, winner = Counter(map(label_of, voters)).most_common(), 0
            if self.chat_voter and len(counts) > 1:
                winner = self.chat_voter.choose(subject, tuple(counts))
            voters = [report for report in voters if label_of(report) == counts[winner][0]]
        return Counter(voters).most_common(1)[0][0]

    def _contrastive_loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        """Two cases are drawn together the more of their reports they share."""
        points = functional.normalize(self.project(slide_embedding(tiles)))
        others = ~torch.eye(len(points), dtype=torch.bool, device=points.device)
        closeness = (points @ points.T / _TEMPERATURE)[others].view(len(points), -1).log_softmax(dim=1)
        labels = torch.stack([classes.numbers(reports, points.device) for classes in self.labellings])
        alike = (labels[:, :, None] == labels[:, None])[:, others].view(len(labels), len(points), -1)
        return -((alike * closeness).sum(dim=2) / alike.sum(dim=2).clamp(min=1)).mean()
