"""Read predictions, and pair each with its reference."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from slidescribe.cases.entries import USUAL_COLUMNS, Columns, Entry, read_reports
from slidescribe.cases.ids import match_key, name_some
from slidescribe.cases.join import Cohort
from slidescribe.cases.memory_tables import held_rows
from slidescribe.errors import SlidescribeError
from slidescribe.reports.parsing import MAX_CHARACTERS
from slidescribe.reports.vocabulary import Vocabulary

if TYPE_CHECKING:
    from slidescribe.runs.draft import Draft


@dataclass(frozen=True)
class Pair:
    """One case to score. A draft is scored by its best guess, and no prediction as the empty text."""

    reference: str
    prediction: "str | Draft | None"
    patient: str
    id: str = ""
    site: str | None = None

    @property
    def draft(self) -> "Draft | None":
        return None if isinstance(self.prediction, str) else self.prediction

    @property
    def is_withheld(self) -> bool:
        return bool(self.draft and self.draft.is_withheld)

    @property
    def predicted_text(self) -> str:
        if isinstance(self.prediction, str):
            return self.prediction
        return (self.prediction and self.prediction.best_guess) or ""


@dataclass(frozen=True)
class Predictions:
    """One system's answers, from a table or a run."""

    path: Path
    by_id: Mapping[str, "str | Draft"]
    slides: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The slides of each case of a run, since the references may go by those."""
    vocabulary: Vocabulary | None = None


def read_predictions(path: Path, columns: Columns = USUAL_COLUMNS) -> Predictions:
    if (rows := held_rows(path)) and all(hasattr(row, "best_guess") for row in rows):
        return Predictions(path, {draft.id: draft for draft in rows})
    if not path.is_dir():
        return Predictions(path, {entry.id: entry.report or "" for entry in _read_with_either_columns(path, columns)})
    from slidescribe.runs.run import read_run

    run = read_run(path)
    slides = {id: [source.id for source in case.sources] for id, case in run.cases.items()}
    return Predictions(path, {draft.id: draft for draft in run.drafts}, slides, run.vocabulary)


def _read_with_either_columns(path: Path, columns: Columns) -> list[Entry]:
    """References in a laboratory's own columns are often scored against a submission in REG's."""
    try:
        return read_reports(path, columns)
    except SlidescribeError:
        if columns != USUAL_COLUMNS:
            with suppress(SlidescribeError):
                return read_reports(path)
        raise


def overlong(reports: Mapping[str, "str | Draft | None"]) -> list[str]:
    """The ids of the texts that are too long to read."""
    return [id for id, text in reports.items() if isinstance(text, str) and len(text) > MAX_CHARACTERS]


def pair_up(cohort: Cohort, predictions: Predictions) -> tuple[list[Pair], list[str]]:
    """A pair for each case that has a reference, and the ids of the predictions that match no row at all.

    A prediction that is too long counts as the empty text.
    """
    ids = {match_key(slide): id for id, slides in predictions.slides.items() for slide in slides}
    ids |= {match_key(id): id for id in predictions.by_id}
    by_id = {**predictions.by_id, **dict.fromkeys(overlong(predictions.by_id), "")}
    pairs, known = [], {ids.get(match_key(id)) for id in cohort.excluded}
    for case in cohort.cases:
        keys = map(match_key, {case.id, *(source.id for source in case.sources)})
        answered = sorted({ids[key] for key in keys if key in ids})
        known.update(answered)
        if case.report:
            answers: Sequence[str | Draft | None] = [by_id[id] for id in answered] or [None]
            first, *others = (Pair(case.report, answer, case.patient, case.id, case.site) for answer in answers)
            if any(other.predicted_text != first.predicted_text for other in others):
                raise SlidescribeError(
                    f"{predictions.path} has different reports for {name_some(answered)}, which are one case, "
                    f"{case.id}. Give one report a case."
                )
            pairs.append(first)
    return pairs, [id for id in predictions.by_id if id not in known]
