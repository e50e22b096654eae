"""The ROC curve of drafts' probability of cancer, in situ or invasive, and the area under it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from slidescribe.reports.vocabulary import Severity
from slidescribe.scoring.case_score import CaseScore
from slidescribe.scoring.intervals import Bootstrap, Estimate, Floats, estimate


@dataclass(frozen=True)
class Roc:
    """The drafts that state a probability and are not withheld, the likeliest cancer first."""

    rows: list[int]
    """Their positions among all cases."""
    is_cancer: NDArray[np.bool_]
    thresholds: Floats
    """The distinct probabilities."""
    starts: NDArray[np.intp]
    """Where the drafts with each of those begin."""
    patients: int
    """Of the smaller class."""

    @classmethod
    def of(cls, cases: Sequence[CaseScore]) -> Self | None:
        """None unless those drafts have references both with and without cancer."""
        drafts = []
        for row, case in enumerate(cases):
            draft, truth = case.pair.draft, case.comparison.reference.reaches(Severity.IN_SITU)
            if draft and not draft.is_withheld and draft.cancer_probability is not None and truth is not None:
                drafts.append((-draft.cancer_probability, row, truth))
        patients = min(len({cases[row].pair.patient for _, row, t in drafts if t is side}) for side in (True, False))
        if not patients:
            return None
        negated, rows, is_cancer = zip(*sorted(drafts), strict=True)
        distinct, starts = np.unique(negated, return_index=True)
        return cls(list(rows), np.array(is_cancer), -distinct, starts, patients)

    def curve(self) -> tuple[Floats, Floats]:
        """The sensitivity and the specificity of calling cancer from each threshold up."""
        cancers, others = (side[:, 0].cumsum() for side in self._by_threshold(np.ones((len(self.rows), 1))))
        return cancers / cancers[-1], 1 - others / others[-1]

    def area(self, bootstrap: Bootstrap) -> Estimate:
        [value] = self._areas(np.ones((len(self.rows), 1)))
        draws = np.concatenate([self._areas(weights) for weights in bootstrap.weights(self.rows)])
        # An area of 1 is as sure as that many independent pairs of a cancer and another case, all in the right order.
        return estimate(float(value), draws, self.patients, len(self.rows), is_share=True)

    def _by_threshold(self, weights: Floats) -> tuple[Floats, Floats]:
        cancers = np.add.reduceat(weights * self.is_cancer[:, None], self.starts)
        return cancers, np.add.reduceat(weights, self.starts) - cancers

    def _areas(self, weights: Floats) -> Floats:
        """For each column of weights, the share of pairs in which the cancer ranks higher. A tie counts half."""
        cancers, others = self._by_threshold(weights)
        in_order = (others * (cancers.cumsum(axis=0) - cancers / 2)).sum(axis=0)
        with np.errstate(invalid="ignore"):
            return np.asarray(in_order / (cancers.sum(axis=0) * others.sum(axis=0)))
