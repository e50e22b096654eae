"""What the challenge's methods share: standardised tiles, the length of training, saving and loading.

A method builds its network from a `Setup` alone, so that the same code serves fitting and loading.
"""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from slidescribe.models.cohort.examples import Example
from slidescribe.models.cohort.tile_store import usual_tile_count
from slidescribe.models.parts.loop import Schedule, optimise
from slidescribe.models.parts.standardising import Standardiser
from slidescribe.models.parts.text.pretrained import Pretrained
from slidescribe.models.parts.weights import load_weights, save_weights
from slidescribe.models.recipe import Lesson, Prediction, Query
from slidescribe.reports.render import render
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Vocabulary

Tiles = Sequence[Tensor]
"""Standardised, (cases, tiles, width) for each feature source, the main one first."""
Objective = Callable[[Tiles, Sequence[Report]], Tensor]

_SHAPE, _WEIGHTS = "shape.json", "weights.safetensors"
_HIDDEN_STEP, _WIDEST_HIDDEN = 32, 512
_TUNED_AT_HIDDEN = 96
_FEWEST_STEPS = 80


class Entry(BaseModel, frozen=True):
    """A distinct training report."""

    report: Report
    text: str
    """Rendered from the fields, never copied from a case: no word list made from it can hold a stray name."""
    cases: int


class Shape(BaseModel):
    widths: dict[str, int]
    tile_counts: dict[str, int]
    """How many tiles of each source a training step draws from a case."""
    entries: list[Entry]
    """Commonest first."""


@dataclass(frozen=True)
class Setup:
    shape: Shape
    vocabulary: Vocabulary
    device: str
    language_model: Pretrained | None

    @property
    def entries(self) -> list[Entry]:
        return self.shape.entries

    @property
    def widths(self) -> list[int]:
        return list(self.shape.widths.values())

    @property
    def hidden(self) -> int:
        """Half the features' width, up to the 512 that the teams used on features of 1,024 and more."""
        return min(_WIDEST_HIDDEN, _HIDDEN_STEP * math.ceil(max(self.widths) / 2 / _HIDDEN_STEP))


@dataclass(frozen=True)
class Course:
    """A stage of training, in terms that hold for cohorts and features of any size."""

    name: str
    length: float
    """Steps, over the square root of the cases and the fourth root of the distinct reports."""
    batch_size: int = 32
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    pooled: bool = False
    """Whether each source gives one tile, the case's mean."""
    most_tiles: int | None = None

    def schedule(self, lesson: Lesson, setup: Setup) -> Schedule:
        steps = math.ceil(self.length * len(lesson.examples) ** 0.5 * len(setup.entries) ** 0.25)
        learning_rate = self.learning_rate * (_TUNED_AT_HIDDEN / setup.hidden) ** 0.5
        return Schedule(self.name, max(steps, _FEWEST_STEPS), self.batch_size, learning_rate, self.weight_decay)


class Method(nn.Module, ABC):
    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self.setup = setup
        self._standardise = {source: Standardiser(width) for source, width in setup.shape.widths.items()}
        self.standardisers = nn.ModuleList(self._standardise.values())

    @abstractmethod
    def learn(self, lesson: Lesson) -> None: ...

    @abstractmethod
    def predict(self, query: Query) -> Prediction: ...

    @classmethod
    def fit(cls, lesson: Lesson) -> Self:
        counts = Counter(example.report for example in lesson.examples).most_common()
        shape = Shape(
            widths=lesson.widths,
            tile_counts={source: usual_tile_count(lesson.examples, source) for source in lesson.widths},
            entries=[Entry(report=report, text=render(report, lesson.vocabulary), cases=n) for report, n in counts],
        )
        language_model = Pretrained.named(lesson.language_model) if lesson.language_model else None
        method = cls(Setup(shape, lesson.vocabulary, lesson.device, language_model))
        for source, standardiser in method._standardise.items():
            standardiser.fit(lesson, source)
        method.to(lesson.device).learn(lesson)
        return method.eval()

    def save(self, folder: Path) -> None:
        (folder / _SHAPE).write_bytes(self.setup.shape.model_dump_json(exclude_defaults=True).encode())
        save_weights(self, folder / _WEIGHTS)
        if self.setup.language_model:
            self.setup.language_model.keep_in(folder)

    @classmethod
    def load(cls, folder: Path, vocabulary: Vocabulary, device: str) -> Self:
        shape = Shape.model_validate_json((folder / _SHAPE).read_bytes())
        method = cls(Setup(shape, vocabulary, device, Pretrained.kept_in(folder)))
        load_weights(method, folder / _WEIGHTS, device)
        return method

    def study(self, lesson: Lesson, course: Course, objective: Objective, part: nn.Module | None = None) -> None:
        """Train the whole network, or only `part` of it."""

        def loss(batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
            tiles = self.mean_tiles(batch) if course.pooled else self._drawn(lesson, batch, rng, course.most_tiles)
            return objective(tiles, [example.report for example in batch])

        optimise(self if part is None else part, loss, lesson, course.schedule(lesson, self.setup))

    def mean_tiles(self, examples: Sequence[Example]) -> Tiles:
        return self._standardised(lambda source: np.stack([e.mean_tile[source] for e in examples])[:, None])

    def tiles_of(self, query: Query, most: int | None = None) -> Tiles:
        """One case's tiles. With `most`, evenly spaced ones, and repeated as in training where they are few."""

        def taken(source: str) -> np.ndarray:
            tiles = query.bags[source].features
            if most is None:
                return tiles[None]
            count = min(most, max(len(tiles), self.setup.shape.tile_counts[source]))
            return tiles[None, np.arange(count) * len(tiles) // count]

        return self._standardised(taken)

    def _drawn(self, lesson: Lesson, batch: Sequence[Example], rng: np.random.Generator, most: int | None) -> Tiles:
        counts = {source: min(count, most or count) for source, count in self.setup.shape.tile_counts.items()}
        return self._standardised(lambda source: lesson.tiles.sample(batch, counts[source], rng, source).tiles.numpy())

    def _standardised(self, tiles: Callable[[str], np.ndarray]) -> Tiles:
        return [
            standardise(torch.from_numpy(tiles(source)).to(self.setup.device))
            for source, standardise in self._standardise.items()
        ]


def slide_embedding(tiles: Tiles) -> Tensor:
    """(cases, all widths): each source's mean tile, which for a slide encoder's features is their one row."""
    return torch.cat([source.mean(dim=1) for source in tiles], dim=1)
