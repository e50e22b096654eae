"""An index of the training cases, which finds similar ones and those that were trained on.

Each row is about one patient, so it is stored in the model's private folder, and a model drafts without it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter
from safetensors.numpy import load_file, save

from slidescribe.cases.ids import fold
from slidescribe.features.bag import Bag
from slidescribe.features.case_bags import MAIN
from slidescribe.models.beside_torch import Product
from slidescribe.models.dataset import Example, mean_tile, safe_spread
from slidescribe.models.folder import INDEX, LABELS, NAME_LISTS
from slidescribe.reports.report import Report

_NEIGHBOURS = 5
_SAME_CASE_DISTANCE = 0.03
_FEWEST_PATIENTS_OF_A_SITE = 10
"""At a site that gave fewer, a model does no better than at a new one."""
_REPORTS, _NAMES = TypeAdapter(list[Report]), TypeAdapter(list[str])


@dataclass(frozen=True)
class Neighbourhood:
    similar: tuple[tuple[Report, float], ...] = ()
    """The nearest training cases' labels and similarities, nearest first. Unrelated cases have about 0."""
    trained_on: bool = False


@dataclass(frozen=True)
class NeighbourIndex:
    labels: list[Report]
    """Distinct."""
    identities: frozenset[str]
    """Of the training slides."""
    label_numbers: NDArray[np.int32]
    tile_counts: NDArray[np.int32]
    one_row_a_slide: NDArray[np.bool_]
    points: NDArray[np.float32]
    """Each case's mean tile, standardised."""
    centre: NDArray[np.float32]
    spread: NDArray[np.float32]
    sites: frozenset[str] = frozenset()
    """The names of those that gave enough patients to count as known, folded."""
    adapted_on: frozenset[str] = frozenset()
    """The identities of the slides that it was adapted on."""

    @classmethod
    def of(cls, examples: Sequence[Example]) -> Self:
        # In an order of their own, so that a case cannot be named from its place among sorted ids.
        examples = sorted(examples, key=lambda example: example.mean_tile[MAIN][:4].tolist())
        numbers = {label: n for n, label in enumerate(dict.fromkeys(example.report for example in examples))}
        means = np.stack([example.mean_tile[MAIN] for example in examples])
        centre, spread = means.mean(axis=0), safe_spread(means) * (2 * means.shape[1]) ** 0.5
        return cls(
            labels=list(numbers),
            identities=frozenset(identity for example in examples for identity in example.identities),
            label_numbers=np.array([numbers[example.report] for example in examples], np.int32),
            tile_counts=np.array([example.tile_counts[MAIN] for example in examples], np.int32),
            one_row_a_slide=np.array([example.has_one_row_a_slide for example in examples]),
            points=(means - centre) / spread,
            centre=centre,
            spread=spread,
            sites=_known_sites(examples),
        )

    def knows_site(self, site: str | None) -> bool:
        return site is not None and fold(site) in self.sites

    def search(self, bag: Bag, identities: Sequence[str] = (), product: Product = np.matmul) -> Neighbourhood:
        """A case was trained on if one of its slides was, or if its features are all but those of a training case."""
        point = (mean_tile(bag) - self.centre) / self.spread
        distances = np.sqrt(np.maximum(self._squares - 2 * product(self.points, point) + point @ point, 0))
        count = min(_NEIGHBOURS, len(distances))
        nearest = np.argpartition(distances, count - 1)[:count]
        nearest = nearest[distances[nearest].argsort()]
        is_copy = ((distances < _SAME_CASE_DISTANCE) & (self.tile_counts == len(bag.features))).any()
        return Neighbourhood(
            similar=tuple((self.labels[self.label_numbers[n]], max(0.0, 1 - float(distances[n]))) for n in nearest),
            trained_on=bool(is_copy) or any(one in self.identities or one in self.adapted_on for one in identities),
        )

    def save(self, folder: Path) -> None:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        (folder / LABELS).write_bytes(_REPORTS.dump_json(arrays.pop("labels"), exclude_defaults=True))
        for name, file in NAME_LISTS.items():
            (folder / file).write_bytes(_NAMES.dump_json(sorted(arrays.pop(name))))
        (folder / INDEX).write_bytes(save(arrays))

    @classmethod
    def load(cls, folder: Path) -> Self:
        stored: dict[str, Any] = {  # Format 1 has none.
            name: frozenset(_NAMES.validate_json((folder / file).read_bytes()) if (folder / file).exists() else ())
            for name, file in NAME_LISTS.items()
        }
        stored |= load_file(folder / INDEX)
        return cls(_REPORTS.validate_json((folder / LABELS).read_bytes()), **stored)

    @cached_property
    def _squares(self) -> NDArray[np.float32]:
        squares: NDArray[np.float32] = np.einsum("ij,ij->i", self.points, self.points)
        return squares


def _known_sites(examples: Sequence[Example]) -> frozenset[str]:
    cases = (example.bags.case for example in examples)
    patients = Counter(site for site, _ in {(fold(case.site), case.patient) for case in cases if case.site})
    return frozenset(site for site, count in patients.items() if count >= _FEWEST_PATIENTS_OF_A_SITE)
