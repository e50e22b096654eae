"""What a method must do: fit, save, load and predict.

Folds, grading rules, calibration, out-of-distribution detection and the draft are the same for all recipes.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self, runtime_checkable

from slidescribe.features.bag import Bag
from slidescribe.models.dataset import Example
from slidescribe.models.measuring import TileScores, TileShares
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Vocabulary

if TYPE_CHECKING:
    from slidescribe.models.tile_store import TileStore


@dataclass(frozen=True)
class TrainingData:
    """All that one member of a model may learn from. PyTorch's generator is seeded before `fit` is called."""

    examples: Sequence[Example]
    tiles: "TileStore"
    vocabulary: Vocabulary
    seed: int
    device: str = "cpu"
    language_model: str | None = None
    checkpoints: Path | None = None
    """A folder for this member, data and settings alone."""

    @property
    def widths(self) -> dict[str, int]:
        """By feature source, the main one first."""
        return {name: len(mean) for name, mean in self.examples[0].mean_tile.items()}


@dataclass(frozen=True)
class Query:
    bags: Mapping[str, Bag]
    """By feature source."""
    organ: str | None = None
    procedure: str | None = None
    """Where given, these occur in training. A recipe may ignore them: its candidates are then filtered."""
    similar: Sequence[tuple[Report, float]] = ()
    """Only for a model that was calibrated with their votes: the nearest training cases' labels and similarities."""

    def allows(self, report: Report) -> bool:
        return self.organ in (None, report.organ) and self.procedure in (None, report.procedure)


@dataclass(frozen=True)
class Candidate:
    report: Report | str
    """Text is parsed. A quantity whose value is `outline.MEASURED` is filled in from the prediction's `shares`."""
    probability: float
    """The recipe's own belief, before calibration. A prediction's add up to at most 1."""


@dataclass(frozen=True)
class Prediction:
    candidates: Sequence[Candidate]
    """Several where possible: they become an uncertain draft's alternatives."""
    support: Callable[[str | None, str], TileScores] | None = None
    """How much each tile speaks for an organ's term. Called only for the findings that are shown."""
    shares: Callable[[], Mapping[str, TileShares]] = dict
    """By attribute. Called only where a report states a quantity."""
    is_support_relative: bool = True
    """False where `support` is a probability. Otherwise a case's top tile is shown as 1, however weak it is."""


class Recipe(Protocol):
    @classmethod
    def fit(cls, data: TrainingData) -> Self: ...

    def save(self, folder: Path) -> None:
        """Write safetensors and JSON into an empty folder: no pickle, and nothing about any one case."""

    @classmethod
    def load(cls, folder: Path, vocabulary: Vocabulary, device: str) -> Self:
        """The result predicts exactly as the one that was saved."""

    def predict(self, query: Query) -> Prediction:
        """Called without gradients. The same query gets the same answer."""


@runtime_checkable
class KeepsCases(Protocol):
    """A recipe that needs its training cases to predict. They are stored in the model's private folder."""

    def save_cases(self, folder: Path) -> None: ...

    def load_cases(self, folder: Path) -> None:
        """Called after `load`."""
