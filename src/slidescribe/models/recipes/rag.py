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
from slidescribe.models.parts.adapters import mlp
from slidescribe.models.parts.heads import Aspect, Classes, diagnosis_of, organ_of, procedure_of, whole
from slidescribe.models.parts.method import Course, Method, Setup, Tiles, slide_embedding
from slidescribe.models.parts.neighbours import Neighbours
from slidescribe.models.parts.text.pretrained import Pretrained
from slidescribe.models.recipe import Candidate, Lesson, Prediction, Query
from slidescribe.reports.report import Report

_COURSE = Course("the projection", length=4, batch_size=256, pooled=True)
_TEMPERATURE = 0.1
_FEWEST_NEIGHBOURS, _MOST_NEIGHBOURS, _GAP = 5, 20, 0.02
_BALLOTS: dict[str, Aspect] = {"organ": organ_of, "procedure": procedure_of, "histologic type": diagnosis_of}
_CACHED_BALLOTS = 2**12


class _Chair:
    """A chat model that is shown a ballot's counts and names the winner."""

    def __init__(self, language_model: Pretrained, device: str) -> None:
        self.tokenizer = language_model.tokenizer()
        if not self.tokenizer.chat_template:
            raise SlidescribeError(f"{language_model.name} is no chat model. Give one, or none to vote by rule.")
        self.network = language_model.network(device)
        self.choose = lru_cache(_CACHED_BALLOTS)(self._choose)

    def _choose(self, subject: str, counts: tuple[tuple[str, int], ...]) -> int:
        lines = (f"{letter}. {name} ({n} reports)" for letter, (name, n) in zip(ascii_uppercase, counts, strict=False))
        question = f"Which {subject} do most reports of similar slides give? Answer with its letter.\n" + "\n".join(
            lines
        )
        prompt = self.tokenizer.apply_chat_template(
            [{"role": "user", "content": question}], add_generation_prompt=True, enable_thinking=False, tokenize=False
        )
        ids = torch.tensor([self.tokenizer.encode(prompt, add_special_tokens=False)], device=self.network.device)
        letters = [self.tokenizer.encode(letter, add_special_tokens=False)[0] for letter in ascii_uppercase]
        logits: Tensor = self.network(input_ids=ids, use_cache=False, logits_to_keep=1).logits
        return int(logits[0, -1, letters[: len(counts)]].argmax())


class Rag(Method):
    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.project = mlp(sum(setup.widths), 2 * setup.hidden, setup.hidden)
        self.neighbours = Neighbours(setup.entries, setup.hidden)
        self.likenesses = [Classes(setup.entries, aspect) for aspect in (organ_of, diagnosis_of, whole)]
        self.chair = setup.language_model and _Chair(setup.language_model, setup.device)

    def learn(self, lesson: Lesson) -> None:
        self.study(lesson, _COURSE, self._contrastive_loss, self.project)
        points = self.project(slide_embedding(self.mean_tiles(lesson.examples)))
        self.neighbours.remember(points, [example.report for example in lesson.examples])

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
        """Each ballot is among those who backed the last winner."""
        for subject, aspect in _BALLOTS.items():
            counts, winner = Counter(map(aspect, voters)).most_common(), 0
            if self.chair and len(counts) > 1:
                winner = self.chair.choose(subject, tuple((_named(value), n) for value, n in counts))
            voters = [report for report in voters if aspect(report) == counts[winner][0]]
        return Counter(voters).most_common(1)[0][0]

    def _contrastive_loss(self, tiles: Tiles, reports: Sequence[Report]) -> Tensor:
        """Two cases are drawn together the more of their reports they share."""
        points = functional.normalize(self.project(slide_embedding(tiles)))
        others = ~torch.eye(len(points), dtype=torch.bool, device=points.device)
        closeness = (points @ points.T / _TEMPERATURE)[others].view(len(points), -1).log_softmax(dim=1)
        labels = torch.stack([classes.numbers(reports, points.device) for classes in self.likenesses])
        alike = (labels[:, :, None] == labels[:, None])[:, others].view(len(labels), len(points), -1)
        return -((alike * closeness).sum(dim=2) / alike.sum(dim=2).clamp(min=1)).mean()


def _named(value: Hashable) -> str:
    return str(value[-1] if isinstance(value, tuple) else value)
