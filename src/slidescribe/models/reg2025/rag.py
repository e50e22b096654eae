"""MTS: the reports of the nearest training cases are retrieved, and vote on organ, procedure and type in turn."""

from collections import Counter
from collections.abc import Hashable, Sequence
from functools import lru_cache
from itertools import pairwise
from string import ascii_uppercase

import torch
from torch import Tensor
from torch.nn import functional

from slidescribe.errors import SlidescribeError
from slidescribe.models.nn.heads import LabelEncoder, LabelOf, diagnosis_of, organ_of, procedure_of, whole
from slidescribe.models.nn.language_model import LanguageModelFiles
from slidescribe.models.nn.mil import Tiles, mlp
from slidescribe.models.recipe import Candidate, Prediction, Query, TrainingData
from slidescribe.models.reg2025.base import NetworkSetup, TrainingStage, slide_embedding
from slidescribe.models.reg2025.retrieval import CosineIndex, RetrievalRecipe
from slidescribe.reports.report import Report

_STAGE = TrainingStage("the projection", length=4, batch_size=256, pooled=True)
_TEMPERATURE = 0.1
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS, _GAP = 5, 20, 0.02
_BALLOTS: dict[str, LabelOf] = {"organ": organ_of, "procedure": procedure_of, "histologic type": diagnosis_of}
_CACHED_BALLOTS = 2**12


class _ChatVoter:
    """A chat model that is shown a ballot's counts and names the winner."""

    def __init__(self, language_model: LanguageModelFiles, device: str) -> None:
        self.tokenizer = language_model.tokenizer()
        if not self.tokenizer.chat_template:
            raise SlidescribeError(f"{language_model.name} is no chat model. Give one, or none to vote by rule.")
        self.network = language_model.network(device)
        self.choose = lru_cache(_CACHED_BALLOTS)(self._choose)

    def _choose(self, subject: str, counts: tuple[tuple[str, int], ...]) -> int:
        lines = (f"{letter}. {name} ({n} reports)" for letter, (name, n) in zip(ascii_uppercase, counts, strict=False))
        slot = f"Which {subject} do most reports of similar slides give? Answer with its letter.\n" + "\n".join(lines)
        prompt = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": slot}], add_generation_prompt=True, enable_thinking=False, tokenize=False
        )
        ids = torch.tensor([self.tokenizer.encode(prompt, add_special_tokens=False)], device=self.network.device)
        letters = [self.tokenizer.encode(letter, add_special_tokens=False)[0] for letter in ascii_uppercase]
        logits: Tensor = self.network(input_ids=ids, use_cache=False, logits_to_keep=1).logits
        return int(logits[0, -1, letters[: len(counts)]].argmax())


class Rag(RetrievalRecipe):
    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__(setup)
        self.project = mlp(sum(setup.widths), 2 * setup.hidden, setup.hidden)
        self.neighbours = CosineIndex(setup.entries, setup.hidden)
        self.labellings = [LabelEncoder(setup.entries, label_of) for label_of in (organ_of, diagnosis_of, whole)]
        self.chat_voter = setup.language_model and _ChatVoter(setup.language_model, setup.device)

    def learn(self, data: TrainingData) -> None:
        self.fit_stage(data, _STAGE, self._contrastive_loss, self.project)
        points = self.project(slide_embedding(self.mean_tiles(data.examples)))
        self.neighbours.add(points, [example.report for example in data.examples])

    def predict(self, query: Query) -> Prediction:
        nearest = self.neighbours.nearest(self.project(slide_embedding(self.tiles_of(query))), _MOST_NEIGHBOURS)
        gaps = enumerate((nearer - further for (_, nearer), (_, further) in pairwise(nearest)), 1)
        count = next((n for n, gap in gaps if n >= _FEWEST_NEIGHBOURS and gap > _GAP), len(nearest))
        voters = [report for report, _ in nearest[:count]]
        elected, votes = self._elected(voters), Counter(voters)
        # The others are its alternatives, and stay behind it even where more neighbours have one of them.
        most = votes.pop(elected)
        others = (Candidate(report, min(n, most - 0.5) / count) for report, n in votes.items())
        return Prediction([Candidate(elected, most / count), *others])

    def _elected(self, voters: list[Report]) -> Report:
        """Vote on one field at a time, among the neighbours that agree with the winners so far."""
        for subject, label_of in _BALLOTS.items():
            counts, winner = Counter(map(label_of, voters)).most_common(), 0
            if self.chat_voter and len(counts) > 1:
                winner = self.chat_voter.choose(subject, tuple((_named(value), n) for value, n in counts))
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


def _named(value: Hashable) -> str:
    return str(value[-1] if isinstance(value, tuple) else value)
