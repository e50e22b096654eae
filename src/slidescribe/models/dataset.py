"""The training examples: each case with its label and mean tile. Cases that are unfit are listed with the reason."""

import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from slidescribe.errors import SlidescribeError
from slidescribe.features.bag import Bag, Provenance
from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.features.compatibility import commonest_kind, require_compatible
from slidescribe.progress import track
from slidescribe.reports.labels import read_labels
from slidescribe.reports.report import Finding, Report
from slidescribe.reports.styles.loading import with_usage_of
from slidescribe.reports.vocabulary import Vocabulary

_MOST_SIZE_RATIO = 8
_TILES_SIZED = 64
_FEWEST_OF_A_KIND = 0.01
_SMALLEST_RELATIVE_SPREAD = 0.05


@dataclass(frozen=True)
class FeatureKind:
    provenance: Provenance
    width: int


@dataclass(frozen=True, eq=False)
class Example:
    bags: CaseBags
    report: Report
    """Its label: the fields that were understood, and no other text."""
    mean_tile: Mapping[str, NDArray[np.float32]]
    tile_counts: Mapping[str, int]
    """Both by feature source."""
    magnitude: float
    has_one_row_a_slide: bool
    """Both of its main features."""
    layout_checksum: int
    """Of its tiles' coordinates."""
    identities: tuple[str, ...] = ()


class CohortSummary(BaseModel, frozen=True):
    """What a shared model knows of its training cases: totals, as on its card."""

    diagnoses: list[tuple[Report, int]]
    """Each organ, procedure and first finding, with its number of cases, commonest first."""
    one_row_share: float
    """The share of the cases that have one vector a slide."""

    @classmethod
    def of(cls, labels: Iterable[Report], one_row_share: float) -> Self:
        counts = Counter(Report(r.organ, r.procedure, (Finding(r.findings[0].term),)) for r in labels)
        return cls(diagnoses=sorted(counts.items(), key=lambda i: (-i[1], repr(i[0]))), one_row_share=one_row_share)

    @classmethod
    def of_examples(cls, examples: Sequence[Example]) -> Self:
        return cls.of((e.report for e in examples), float(np.mean([e.has_one_row_a_slide for e in examples])))

    def other_kind(self, bag: Bag) -> str | None:
        """Why these features are of another kind than those of training. By distance, a mean tile looks ordinary."""
        is_one_row = bag.has_one_row_a_slide
        if (self.one_row_share if is_one_row else 1 - self.one_row_share) >= _FEWEST_OF_A_KIND:
            return None
        given, known = ("one vector", "tiles") if is_one_row else ("tiles", "one vector")
        return f"Its features are {given}, and the model was trained on {known} for each slide."


@dataclass(frozen=True)
class Dataset:
    examples: list[Example]
    vocabulary: Vocabulary
    kinds: dict[str, FeatureKind]
    left_out: list[tuple[str, str]]
    """Each case's id, and why."""
    unreadable: list[str]
    """Those of them whose features are at fault, not their reports."""


def prepare(cases: Sequence[CaseBags], base: Vocabulary, kinds: Mapping[str, FeatureKind] | None = None) -> Dataset:
    """Learn the templates and read every case once, so that a bad file is found before training begins."""
    cases = sorted(cases, key=lambda bags: bags.case.id)
    texts = [bags.case.report or "" for bags in cases]
    labels, vocabulary = read_labels(texts, base), with_usage_of(base, texts)
    kinds = dict(kinds or _commonest_kinds(cases))

    examples, left_out, unreadable = [], [], []
    for bags, label in track(zip(cases, labels, strict=True), "Reading the training cases", len(cases)):
        if label.report is None:
            left_out.append((bags.case.id, label.reason))
            continue
        try:
            examples.append(_example(bags, label.report, read_bags(bags, kinds)))
        except SlidescribeError as error:
            left_out.append((bags.case.id, str(error)))
            unreadable.append(bags.case.id)

    usual = float(np.median([example.magnitude for example in examples] or 1))
    misfits = {example: why for example in examples if (why := odd_magnitude(example.magnitude, usual))}
    unreadable += [example.bags.case.id for example in misfits]
    left_out += [(example.bags.case.id, why) for example, why in misfits.items()]
    examples = [example for example in examples if example not in misfits]
    if not examples:
        first = f" {left_out[0][0]}, for one: {left_out[0][1]}" if left_out else " Give slides with their reports."
        raise SlidescribeError(f"No case is fit to train on.{first}")
    return Dataset(examples, vocabulary, kinds, sorted(left_out), unreadable)


def read_bags(bags: CaseBags, kinds: Mapping[str, FeatureKind]) -> dict[str, Bag]:
    """Raises CaseError for features that are missing, damaged or of another kind."""
    for name, kind in kinds.items():
        for file in bags.files.get(name, ()):
            require_compatible(kind.provenance, kind.width, file)
    return {name: bags.bag(name) for name in kinds}


def slide_identities(bags: CaseBags) -> tuple[str, ...]:
    return tuple(file.identity for file in bags.files[MAIN] if file.tiles)


def mean_tile(bag: Bag) -> NDArray[np.float32]:
    mean: NDArray[np.float32] = bag.features.mean(axis=0)
    return mean


def safe_spread(rows: np.ndarray) -> np.ndarray:
    """Each column's standard deviation, with a floor, so that a feature that never varied cannot drown the rest."""
    spread = rows.std(axis=0, dtype=np.float64)
    floored: np.ndarray = np.maximum(spread, _SMALLEST_RELATIVE_SPREAD * spread.mean() or 1.0)
    return floored.astype(np.float32)


def magnitude_of(features: NDArray[np.float32]) -> float:
    return float(np.sqrt(np.square(features[:: 1 + len(features) // _TILES_SIZED], dtype=np.float64).mean()))


def odd_magnitude(magnitude: float, usual: float) -> str | None:
    """Why features of this size cannot be from the same encoder, if they cannot."""
    if usual / _MOST_SIZE_RATIO <= magnitude <= usual * _MOST_SIZE_RATIO:
        return None
    return (
        f"Its features have a typical size of {magnitude:.2g}, and the training cases' of {usual:.2g}. "
        "Make them again, with the same encoder and normalisation."
    )


def _example(bags: CaseBags, label: Report, read: Mapping[str, Bag]) -> Example:
    coords = read[MAIN].coords
    return Example(
        bags,
        label,
        mean_tile={name: mean_tile(bag) for name, bag in read.items()},
        tile_counts={name: len(bag.features) for name, bag in read.items()},
        magnitude=magnitude_of(read[MAIN].features),
        has_one_row_a_slide=read[MAIN].has_one_row_a_slide,
        layout_checksum=0 if coords is None else zlib.crc32(coords.tobytes()),
        identities=slide_identities(bags),
    )


def _commonest_kinds(cases: Sequence[CaseBags]) -> Iterator[tuple[str, FeatureKind]]:
    for name in dict.fromkeys([MAIN, *sorted({name for bags in cases for name in bags.files})]):
        kind = commonest_kind(file for bags in cases for file in bags.files.get(name, ()))
        if kind is None:
            raise SlidescribeError(f"No training case has tiles among its {name} features. Check the input.")
        yield name, FeatureKind(*kind)
