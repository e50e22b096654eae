"""A system's results by diagnosis, organ and site, and for cancer, each with its interval."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from slidescribe.reports.vocabulary import Severity
from slidescribe.scoring.case_score import CaseScore
from slidescribe.scoring.confusion import NO_DIAGNOSIS, WITHHELD, Diagnosis, diagnoses_of
from slidescribe.scoring.intervals import Bootstrap, Estimate, Total, estimate_ratio
from slidescribe.scoring.roc import Roc

CANCERS = {"invasive": Severity.MALIGNANT, "with_in_situ": Severity.IN_SITU}
Label = TypeVar("Label", bound=Hashable)


@dataclass(frozen=True)
class Detection:
    """How well one class is told from all others. A case with no answer is right on neither side.

    A measure is None where it would be over no case.
    """

    cases: int
    """Those whose reference is of the class."""
    withheld: int
    """Of those."""
    predicted: int
    sensitivity: Estimate | None
    specificity: Estimate | None
    ppv: Estimate | None
    npv: Estimate | None
    f1: Estimate | None


@dataclass(frozen=True)
class Subgroup:
    cases: int
    withheld: int
    means: Mapping[str, Estimate]
    """By metric, and for `diagnosis`: the share of the cases that were given the right one."""


@dataclass(frozen=True)
class Breakdowns:
    """The largest class or group comes first."""

    cancer: Mapping[str, Detection]
    auroc: Estimate | None
    """Of a run's probability of cancer, in situ or invasive, over the drafts that are not withheld."""
    by_diagnosis: Mapping[str, Detection]
    by_organ: Mapping[str, Subgroup]
    by_site: Mapping[str, Subgroup]


def break_down(cases: Sequence[CaseScore]) -> Breakdowns:
    bootstrap, roc = Bootstrap([case.pair.patient for case in cases]), Roc.of(cases)
    diagnoses = [diagnoses_of(case) for case in cases]
    metrics = {metric: np.array([case.metrics[metric] for case in cases], float) for metric in cases[0].metrics}
    metrics["diagnosis"] = np.array(
        [not case.pair.is_withheld and _is_right(case, *pair) for case, pair in zip(cases, diagnoses, strict=True)],
        float,
    )

    def subgroup(rows: Sequence[int]) -> Subgroup:
        count, means = bootstrap.total(rows), {}
        for name, values in metrics.items():
            if mean := estimate_ratio(bootstrap.total(rows, values[rows]), count, name in ("exact", "diagnosis")):
                means[name] = mean
        return Subgroup(len(rows), sum(cases[row].pair.is_withheld for row in rows), means)

    return Breakdowns(
        cancer={name: _cancer(cases, severity, bootstrap) for name, severity in CANCERS.items()},
        auroc=roc.area(bootstrap) if roc else None,
        by_diagnosis=_by_diagnosis(diagnoses, bootstrap),
        by_organ={organ: subgroup(rows) for organ, rows in _rows_by(case.organ for case in cases).items()},
        by_site={site: subgroup(rows) for site, rows in _rows_by(case.site for case in cases).items()},
    )


def _is_right(case: CaseScore, true: Diagnosis | str, said: Diagnosis | str) -> bool:
    """Words that were not understood must be the same words."""
    comparison = case.comparison
    return true == said != NO_DIAGNOSIS and comparison.reference.diagnosis == comparison.prediction.diagnosis


def _rows_by(labels: Iterable[Label]) -> dict[Label, list[int]]:
    rows = defaultdict(list)
    for row, label in enumerate(labels):
        rows[label].append(row)
    return dict(sorted(rows.items(), key=lambda item: (-len(item[1]), str(item[0]))))


def _by_diagnosis(
    pairs: Sequence[tuple[Diagnosis | str, Diagnosis | str]], bootstrap: Bootstrap
) -> dict[str, Detection]:
    true_rows, said_rows = (_rows_by(pair[side] for pair in pairs) for side in (0, 1))
    is_answered = [said not in (WITHHELD, NO_DIAGNOSIS) for _, said in pairs]
    table = _Contingency(bootstrap, range(len(pairs)), is_answered, [said == WITHHELD for _, said in pairs])
    return {
        str(diagnosis): table.detection(true_rows.get(diagnosis, []), said_rows.get(diagnosis, []))
        for diagnosis in true_rows | said_rows
        if isinstance(diagnosis, Diagnosis)
    }


def _cancer(cases: Sequence[CaseScore], severity: Severity, bootstrap: Bootstrap) -> Detection:
    """Over the cases whose reference says whether there is one."""
    truths, calls = [case.comparison.reference.reaches(severity) for case in cases], [c.calls(severity) for c in cases]
    rows = [row for row, truth in enumerate(truths) if truth is not None]
    table = _Contingency(bootstrap, rows, [call is not None for call in calls], [c.pair.is_withheld for c in cases])
    return table.detection([row for row in rows if truths[row]], [row for row in rows if calls[row]])


class _Contingency:
    """Counts negatives by subtraction, so that a class costs as much as its own cases."""

    def __init__(
        self, bootstrap: Bootstrap, rows: Sequence[int], is_answered: Sequence[bool], is_withheld: Sequence[bool]
    ) -> None:
        self._total, self._is_answered, self._is_withheld = bootstrap.total, is_answered, is_withheld
        self._all, self._all_answered = self._total(rows), self._answered(rows)

    def detection(self, true_rows: Sequence[int], said_rows: Sequence[int]) -> Detection:
        true, said, hits = map(self._total, (true_rows, said_rows, sorted({*true_rows} & {*said_rows})))
        true_negatives = self._all_answered - self._answered(true_rows) - (said - hits)
        return Detection(
            cases=len(true_rows),
            withheld=sum(self._is_withheld[row] for row in true_rows),
            predicted=len(said_rows),
            sensitivity=estimate_ratio(hits, true),
            specificity=estimate_ratio(true_negatives, self._all - true),
            ppv=estimate_ratio(hits, said),
            npv=estimate_ratio(true_negatives, self._all_answered - said),
            f1=_as_f1(estimate_ratio(hits, true + said - hits)),
        )

    def _answered(self, rows: Sequence[int]) -> Total:
        return self._total([row for row in rows if self._is_answered[row]])


def _as_f1(jaccard: Estimate | None) -> Estimate | None:
    """F1 rises with the Jaccard index, which is a share of cases and so has an interval even at 0 and 1."""

    def f1(share: float) -> float:
        return 2 * share / (1 + share)

    if jaccard is None:
        return None
    low, high = (bound and f1(bound) for bound in (jaccard.low, jaccard.high))
    return replace(jaccard, value=f1(jaccard.value), low=low, high=high)
