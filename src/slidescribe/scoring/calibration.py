"""Whether a model's confidence can be believed, and what is gained by keeping only its surest drafts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

BINS = 10
THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class Guess:
    """One case. A case with no draft, or a draft with no best guess, has no confidence."""

    status: str
    confidence: float | None
    exact: bool
    missed_cancer: bool


@dataclass(frozen=True)
class ConfidenceBin:
    low: float
    high: float
    cases: int
    confidence: float
    exact: float


@dataclass(frozen=True)
class Selection:
    """Some of the cases: how many, their share of all, and how often their best guess is wholly right."""

    cases: int
    coverage: float
    exact: float
    missed_cancers: int


@dataclass(frozen=True)
class Calibration:
    expected_error: float | None
    """The mean gap between confidence and accuracy, over `bins`."""
    brier: float | None
    bins: tuple[ConfidenceBin, ...]
    by_threshold: dict[float, Selection]
    """Accuracy against coverage: the drafts with at least each confidence."""
    by_status: dict[str, Selection]


def measure_calibration(guesses: Sequence[Guess]) -> Calibration:
    stated = [(guess.confidence, guess) for guess in guesses if guess.confidence is not None]
    bins = _bins([(confidence, guess.exact) for confidence, guess in stated])
    above = {least: [guess for confidence, guess in stated if confidence >= least] for least in THRESHOLDS}
    by_status = defaultdict(list)
    for guess in guesses:
        by_status[guess.status].append(guess)
    return Calibration(
        expected_error=sum(b.cases * abs(b.confidence - b.exact) for b in bins) / len(stated) if stated else None,
        brier=fmean((confidence - guess.exact) ** 2 for confidence, guess in stated) if stated else None,
        bins=bins,
        by_threshold={least: _selection(kept, len(guesses)) for least, kept in above.items() if kept},
        by_status={status: _selection(kept, len(guesses)) for status, kept in sorted(by_status.items())},
    )


def _bins(outcomes: Sequence[tuple[float, bool]]) -> tuple[ConfidenceBin, ...]:
    members = defaultdict(list)
    for confidence, exact in outcomes:
        members[min(int(confidence * BINS), BINS - 1)].append((confidence, exact))
    return tuple(
        ConfidenceBin(index / BINS, (index + 1) / BINS, len(rows), *map(fmean, zip(*rows, strict=True)))
        for index, rows in sorted(members.items())
    )


def _selection(kept: Sequence[Guess], total: int) -> Selection:
    exact, missed_cancers = fmean(guess.exact for guess in kept), sum(guess.missed_cancer for guess in kept)
    return Selection(len(kept), len(kept) / total, exact, missed_cancers)
