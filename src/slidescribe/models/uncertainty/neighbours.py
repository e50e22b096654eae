"""An index of the training cases' mean tiles, which finds similar cases and those that were trained on."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from safetensors.numpy import load_file, save

from slidescribe.features.bag import Bag
from slidescribe.features.case_bags import MAIN
from slidescribe.models.dataset import Example, magnitude_of, mean_tile, odd_magnitude
from slidescribe.models.folder import LABELS, MEMORY
from slidescribe.models.nn.standardising import safe_spread
from slidescribe.models.tile_store import TileStore
from slidescribe.models.uncertainty.ood import MahalanobisDetector, product
from slidescribe.reports.report import Report

_NEIGHBOURS = 5
_SAME_CASE_DISTANCE = 0.03
_FEWEST_OF_A_KIND = 0.01
_REPORTS = TypeAdapter(list[Report])


@dataclass(frozen=True)
class Neighbourhood:
    novelty: float
    similar: tuple[tuple[Report, float], ...]
    """The nearest training cases' labels and similarities, nearest first. Unrelated cases have about 0."""
    trained_on: bool


@dataclass(frozen=True)
class NeighbourIndex:
    labels: list[Report]
    """Distinct."""
    label_numbers: NDArray[np.int32]
    tile_counts: NDArray[np.int32]
    one_row_a_slide: NDArray[np.bool_]
    points: NDArray[np.float32]
    centre: NDArray[np.float32]
    spread: NDArray[np.float32]
    scope: MahalanobisDetector

    @classmethod
    def of(cls, examples: Sequence[Example], tiles: TileStore) -> Self:
        # In an order of their own, so that a case cannot be named from its place among sorted ids.
        examples = sorted(examples, key=lambda example: example.mean_tile[MAIN][:4].tolist())
        numbers = {label: n for n, label in enumerate(dict.fromkeys(example.report for example in examples))}
        means = np.stack([example.mean_tile[MAIN] for example in examples])
        centre, spread = means.mean(axis=0), safe_spread(means) * (2 * means.shape[1]) ** 0.5
        label_numbers = np.array([numbers[example.report] for example in examples], np.int32)
        tile_counts = np.array([example.tile_counts[MAIN] for example in examples], np.int32)
        one_row = np.array([example.has_one_row_a_slide for example in examples])
        points = (means - centre) / spread
        return cls(
            list(numbers),
            label_numbers,
            tile_counts,
            one_row,
            points,
            centre,
            spread,
            MahalanobisDetector.of(examples, tiles),
        )

    def search(self, bag: Bag) -> Neighbourhood:
        point = (mean_tile(bag) - self.centre) / self.spread
        distances = np.sqrt(np.maximum(self._squares - 2 * product(self.points, point) + point @ point, 0))
        count = min(_NEIGHBOURS, len(distances))
        nearest = np.argpartition(distances, count - 1)[:count]
        nearest = nearest[distances[nearest].argsort()]
        return Neighbourhood(
            novelty=self.scope.novelty(bag.features),
            similar=tuple((self.labels[self.label_numbers[n]], max(0.0, 1 - float(distances[n]))) for n in nearest),
            trained_on=bool(((distances < _SAME_CASE_DISTANCE) & (self.tile_counts == len(bag.features))).any()),
        )

    def misfit(self, bag: Bag) -> str | None:
        """Why these features are of another kind than those of training. Novelty misses it: a mean looks ordinary."""
        is_one_row = bag.has_one_row_a_slide
        if (self._one_row_share if is_one_row else 1 - self._one_row_share) < _FEWEST_OF_A_KIND:
            given, known = ("one vector", "tiles") if is_one_row else ("tiles", "one vector")
            return f"Its features are {given}, and the model was trained on {known} for each slide."
        return odd_magnitude(magnitude_of(bag.features), self.scope.magnitude)

    def save(self, folder: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        arrays.pop("scope").save(folder)
        (folder / LABELS).write_bytes(_REPORTS.dump_json(arrays.pop("labels"), exclude_defaults=True))
        (folder / MEMORY).write_bytes(save(arrays))

    @classmethod
    def load(cls, folder: Path) -> Self:
        labels = _REPORTS.validate_json((folder / LABELS).read_bytes())
        return cls(labels, scope=MahalanobisDetector.load(folder), **load_file(folder / MEMORY))

    @cached_property
    def _squares(self) -> NDArray[np.float32]:
        squares: NDArray[np.float32] = np.einsum("ij,ij->i", self.points, self.points)
        return squares

    @cached_property
    def _one_row_share(self) -> float:
        return float(self.one_row_a_slide.mean())
