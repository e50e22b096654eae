"""What the challenge's methods share: standardised tiles, the stages of training, and writing token by token."""

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from slidescribe.models.dataset import Example
from slidescribe.models.nn.decoding import ConstrainedDecoder, NextTokenLogits
from slidescribe.models.nn.heads import ReportClass
from slidescribe.models.nn.language_model import LanguageModelFiles
from slidescribe.models.nn.loop import Schedule, optimise
from slidescribe.models.nn.mil import Tiles
from slidescribe.models.nn.standardising import Standardiser
from slidescribe.models.nn.transformer import MOST_TILES
from slidescribe.models.nn.weights import StoredNetwork
from slidescribe.models.recipe import Prediction, Query, TrainingData
from slidescribe.models.tile_store import usual_tile_count
from slidescribe.reports.render import render
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Vocabulary

Objective = Callable[[Tiles, Sequence[Report]], Tensor]

_HIDDEN_STEP, _WIDEST_HIDDEN = 32, 512
_TUNED_AT_HIDDEN = 96
_FEWEST_STEPS = 80


class NetworkConfig(BaseModel):
    widths: dict[str, int]
    tile_counts: dict[str, int]
    """How many tiles of each source a training step draws from a case."""
    entries: list[ReportClass]
    """Commonest first."""
    design: int = 1
    """Which of its recipe's networks it is. A model goes on drafting with the one that it was trained with."""
    text_width: int | None = None
    """Of the text embeddings that are stored with the weights, if any."""


@dataclass(frozen=True)
class NetworkSetup:
    config: NetworkConfig
    vocabulary: Vocabulary
    device: str
    language_model: LanguageModelFiles | None

    @property
    def entries(self) -> list[ReportClass]:
        return self.config.entries

    @property
    def widths(self) -> list[int]:
        return list(self.config.widths.values())

    @property
    def hidden(self) -> int:
        """Half the features' width, up to the 512 that the teams used on features of 1,024 and more."""
        return min(_WIDEST_HIDDEN, _HIDDEN_STEP * math.ceil(max(self.widths) / 2 / _HIDDEN_STEP))


@dataclass(frozen=True)
class TrainingStage:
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

    def schedule(self, data: TrainingData, setup: NetworkSetup) -> Schedule:
        steps = math.ceil(self.length * len(data.examples) ** 0.5 * len(setup.entries) ** 0.25)
        learning_rate = self.learning_rate * (_TUNED_AT_HIDDEN / setup.hidden) ** 0.5
        return Schedule(self.name, max(steps, _FEWEST_STEPS), self.batch_size, learning_rate, self.weight_decay)


class NetworkRecipe(StoredNetwork):
    CONFIG = NetworkConfig
    DESIGN: ClassVar[int] = 1

    def __init__(self, setup: NetworkSetup) -> None:
        super().__init__()
        self.setup, self.config = setup, setup.config
        self._standardise = {source: Standardiser(width) for source, width in setup.config.widths.items()}
        self.standardisers = nn.ModuleList(self._standardise.values())

    @abstractmethod
    def learn(self, data: TrainingData) -> None: ...

    @abstractmethod
    def predict(self, query: Query) -> Prediction: ...

    @classmethod
    def fit(cls, data: TrainingData) -> Self:
        counts = Counter(example.report for example in data.examples).most_common()
        config = NetworkConfig(
            widths=data.widths,
            tile_counts={source: usual_tile_count(data.examples, source) for source in data.widths},
            entries=[ReportClass(report=report, text=render(report, data.vocabulary), cases=n) for report, n in counts],
            design=cls.DESIGN,
        )
        language_model = LanguageModelFiles.named(data.language_model) if data.language_model else None
        recipe = cls(NetworkSetup(config, data.vocabulary, data.device, language_model))
        for source, standardiser in recipe._standardise.items():
            standardiser.fit(data, source)
        recipe.to(data.device).learn(data)
        return recipe.eval()

    @classmethod
    def build(cls, config: NetworkConfig, folder: Path, vocabulary: Vocabulary, device: str) -> Self:
        return cls(NetworkSetup(config, vocabulary, device, LanguageModelFiles.kept_in(folder)))

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.setup.language_model:
            self.setup.language_model.keep_in(folder)

    def fit_stage(
        self, data: TrainingData, stage: TrainingStage, objective: Objective, part: nn.Module | None = None
    ) -> None:
        """Train the whole network, or only `part` of it."""

        def loss(batch: Sequence[Example], rng: np.random.Generator) -> Tensor:
            tiles = self.mean_tiles(batch) if stage.pooled else self._drawn(data, batch, rng, stage.most_tiles)
            return objective(tiles, [example.report for example in batch])

        optimise(self if part is None else part, loss, data, stage.schedule(data, self.setup))

    def mean_tiles(self, examples: Sequence[Example]) -> Tiles:
        return self._standardised(lambda source: np.stack([e.mean_tile[source] for e in examples])[:, None])

    def tiles_of(self, query: Query, most: int | None = None) -> Tiles:
        """One case's tiles. With `most`, evenly spaced ones, and repeated as in training where they are few."""

        def taken(source: str) -> np.ndarray:
            tiles = query.bags[source].features
            if most is None:
                return tiles[None]
            count = min(most, max(len(tiles), self.setup.config.tile_counts[source]))
            return tiles[None, np.arange(count) * len(tiles) // count]

        return self._standardised(taken)

    def _drawn(self, data: TrainingData, batch: Sequence[Example], rng: np.random.Generator, most: int | None) -> Tiles:
        counts = {source: min(count, most or count) for source, count in self.setup.config.tile_counts.items()}
        return self._standardised(lambda source: data.tiles.sample(batch, counts[source], rng, source).tiles.numpy())

    def _standardised(self, tiles: Callable[[str], np.ndarray]) -> Tiles:
        return [
            standardise(torch.from_numpy(tiles(source)).to(self.setup.device))
            for source, standardise in self._standardise.items()
        ]


def slide_embedding(tiles: Tiles) -> Tensor:
    """(cases, all widths): each source's mean tile, which for a slide encoder's features is their one row."""
    return torch.cat([source.mean(dim=1) for source in tiles], dim=1)


class TextGenerator(NetworkRecipe):
    STAGE: ClassVar[TrainingStage]
    decoder: ConstrainedDecoder[Any]
    write: NextTokenLogits

    @abstractmethod
    def encode(self, tiles: Tiles) -> Tensor:
        """The context that `write` is given."""

    def learn(self, data: TrainingData) -> None:
        self.fit_stage(
            data, self.STAGE, lambda tiles, reports: self.decoder.loss(self.write, self.encode(tiles), reports)
        )

    def predict(self, query: Query) -> Prediction:
        tiles = self.tiles_of(query, None if self.STAGE.pooled else self.STAGE.most_tiles or MOST_TILES)
        return Prediction(self.decoder.search(self.write, self.encode(tiles)))
