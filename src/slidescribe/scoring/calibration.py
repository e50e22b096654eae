"""Calibration error and selective accuracy: how often drafts are right at each confidence."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

BINS = 10
THRESHOLDS = (0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class DraftOutcome:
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
class SelectiveAccuracy:
    """A subset's size, its share of all cases, and how often its best guesses are exact."""

    cases: int
    coverage: float
    exact: float
    missed_cancers: int


@dataclass(frozen=True)
class CalibrationMetrics:
    expected_error: float | None
    """The mean gap between confidence and accuracy, over `bins`."""
    brier: float | None
    bins: tuple[ConfidenceBin, ...]
    by_threshold: dict[float, SelectiveAccuracy]
    """Accuracy against coverage: the drafts with at least each confidence."""
    by_status: dict[str, SelectiveAccuracy]

    @property
    def selections(self) -> dict[str, SelectiveAccuracy]:
        """Both of the last two, by a label that says what was kept."""
        labelled = {f"confidence {least:g} or more": kept for least, kept in self.by_threshold.items()}
        return labelled | {f"status {status}": kept for status, kept in self.by_status.items()}


def measure_calibration(drafts: Sequence[DraftOutcome]) -> CalibrationMetrics:
    stated = [(draft.confidence, draft) for draft in drafts if draft.confidence is not None]
    bins = _bins([(confidence, draft.exact) for confidence, draft in stated])
    above = {least: [draft for confidence, draft in stated if confidence >= least] for least in THRESHOLDS}
    by_status = defaultdict(list)
    for draft in drafts:
        by_status[draft.status].append(draft)
    return CalibrationMetrics(
        expected_error=sum(b.cases * abs(b.confidence - b.exact) for b in bins) / len(stated) if stated else None,
        brier=fmean((confidence - draft.exact) ** 2 for confidence, draft in stated) if stated else None,
        bins=bins,
        by_threshold={least: _selective_accuracy(kept, len(drafts)) for least, kept in above.items() if kept},
        by_status={status: _selective_accuracy(kept, len(drafts)) for status, kept in sorted(by_status.items())},
    )


def _bins(outcomes: Sequence[tuple[float, bool]]) -> tuple[ConfidenceBin, ...]:
    members = defaultdict(list)
    for confidence, exact in outcomes:
        members[min(int(confidence * BINS), BINS - 1)].append((confidence, exact))
    return tuple(
        ConfidenceBin(index / BINS, (index + 1) / BINS, len(rows), *map(fmean, zip(*rows, strict=True)))
        for index, rows in sorted(members.items())
    )


def _selective_accuracy(kept: Sequence[DraftOutcome], total: int) -> SelectiveAccuracy:
    exact, missed_cancers = fmean(draft.exact for draft in kept), sum(draft.missed_cancer for draft in kept)
    return SelectiveAccuracy(len(kept), len(kept) / total, exact, missed_cancers)
