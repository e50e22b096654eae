"""What a model says about one case: a line of `drafts.jsonl`, and the tiles behind it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, SerializerFunctionWrapHandler, field_serializer

from slidescribe.files import readable
from slidescribe.reports.hedging import hedged
from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render, render_withheld
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.results import Row, html_table
from slidescribe.runs.folder import REVIEW_COLUMN, UNREVIEWED

PLAUSIBLE_CANCER = 0.05
"""From this probability up, cancer must be allowed for."""


class Status(StrEnum):
    CONFIDENT = "confident"
    UNCERTAIN = "uncertain"
    OUT_OF_SCOPE = "out_of_scope"
    INADEQUATE = "inadequate"
    FAILED = "failed"


class Alternative(BaseModel, frozen=True):
    report: str
    probability: float
    """On the scale of `Draft.fields_confidence`: measured quantities do not count."""
    terms: tuple[str, ...] = ()
    """Its findings, as `Evidence.support` names their heat maps."""
    note: str | None = None
    """Why it is not the best guess, where it is the likelier report."""


class SimilarCase(BaseModel, frozen=True):
    """A training case, known by its report alone: a model holds no ids."""

    report: str
    similarity: float


class Measurement(BaseModel, frozen=True):
    """A quantity of one finding, measured on the tiles, in the attribute's own unit."""

    finding: str
    attribute: str
    value: float
    low: float
    high: float


class FieldProbability(BaseModel, frozen=True):
    """The probability that one field of the best guess is right."""

    field: str
    """`organ`, `diagnosis`, or the name of a grade or type, such as `grade_group`."""
    label: str
    value: str
    """Both as a person reads them."""
    probability: float
    finding: str | None = None
    """For a grade or type, the term that it belongs to. It is right only if that is."""


class SlideProbability(BaseModel, frozen=True):
    """What one slide of a case says when it is drafted alone."""

    slide: str
    cancer_probability: float | None
    """None where the slide is out of scope."""
    positive: bool
    """Whether its own best guess is a cancer."""


class Draft(BaseModel, frozen=True):
    id: str
    status: Status
    report: str
    """The text as shown. Only a confident draft's reads as a plain diagnosis."""
    best_guess: str | None = None
    confidence: float | None = None
    """The probability that `best_guess` is wholly right."""
    fields_confidence: float | None = None
    """The same, leaving aside its measured quantities, which have intervals."""
    reason: str | None = None
    fields: Report | None = None
    """Those of the best guess."""
    cancer_probability: float | None = None
    field_probabilities: tuple[FieldProbability, ...] = ()
    slide_probabilities: tuple[SlideProbability, ...] = ()
    """Only in a case of several slides, for those that have tiles."""
    measurements: tuple[Measurement, ...] = ()
    alternatives: tuple[Alternative, ...] = ()
    similar_cases: tuple[SimilarCase, ...] = ()
    trained_on: bool = False
    warnings: tuple[str, ...] = ()
    shifted: bool = False
    """Whether its tissue looks unlike that of the laboratories that the model was calibrated for."""
    batch_warning: str | None = None
    """Where the cases that were drafted together look like another laboratory's: that, and what to do."""
    accession: str | None = None
    part: str | None = None
    slides: tuple[str, ...] = ()
    """The file names of the case's slides."""
    tissue: str | None = None
    """A digest of the content of the case's slides. A decision stands only while it stays the same."""

    @field_serializer("fields", mode="wrap")
    def _without_details(self, fields: Report | None, serialise: SerializerFunctionWrapHandler) -> Any:
        """A model states none, so the stored form has no key for them."""
        return fields and {name: value for name, value in serialise(fields).items() if name != "details"}

    def __repr_args__(self) -> list[tuple[str, object]]:
        return [(name, getattr(self, name)) for name in ("id", "status", "confidence", "report")]

    def as_row(self) -> Row:
        """Its column `review` keeps a table of drafts from being taken for true reports."""
        plain = {name: value for name, value in self if isinstance(value, str | float | bool | None)}
        return {
            **{name: value for name, value in plain.items() if name not in ("fields", "tissue")},
            "status": self.status.value,
            "organ": self.fields and self.fields.organ,
            "warnings": " ".join(self.warnings),
            "slides": "; ".join(self.slides),
            REVIEW_COLUMN: UNREVIEWED,
        }

    def _repr_html_(self) -> str:
        row = self.as_row()
        return html_table(
            [{name: row[name] for name in ("id", "status", "confidence", "report", "reason", "warnings")}]
        )

    @classmethod
    def unread(cls, id: str, status: Status, reason: str) -> Self:
        """For a case that failed or is inadequate, which no model has seen."""
        reason = readable(reason)  # It may quote a path.
        return cls(id=id, status=status, report=render_withheld(status, reason), reason=reason)

    def made_uncertain(self, reason: str, vocabulary: Vocabulary) -> Self:
        """Put its diagnosis in doubt. An uncertain draft may have doubted only its organ or a quantity so far."""
        if self.is_withheld or not self.fields:
            return self
        report = hedged(self.fields, [], vocabulary)
        if self.status is Status.UNCERTAIN:
            shown = parse(self.report, vocabulary).report
            if shown.findings != self.fields.findings:
                return self
            report = replace(report, doubt=shown.doubt)
        text = render(report, vocabulary)
        return self.model_copy(update={"status": Status.UNCERTAIN, "report": text, "reason": reason})

    @property
    def is_withheld(self) -> bool:
        """Such a draft gives no diagnosis. It may still have a best guess, which is for a submission alone."""
        return self.status not in (Status.CONFIDENT, Status.UNCERTAIN)


@dataclass(frozen=True)
class Evidence:
    """Tile scores of one case: a row a tile, its slides one after another."""

    slide_index: NDArray[np.int32]
    """Which of the case's slides each tile is from."""
    boxes_px: NDArray[np.int64] | None
    """(N, 3): left, top and side in level-0 pixels, where the features say."""
    support: Mapping[str, NDArray[np.float32]]
    """By term: how much each tile speaks for it, from 0 to 1 on one scale for all cases.

    The best guess's findings come first, then those of its alternatives and of any plausible cancer.
    """
    counted: Mapping[str, NDArray[np.bool_]]
    """By measured attribute: the tiles that were counted."""
    is_relative: bool = True
    """Whether `support` is instead scaled to the case's top tile, as attention and runs of format 1 are."""
