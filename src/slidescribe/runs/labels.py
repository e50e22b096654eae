"""A model that learns from drafts learns its own mistakes, so drafts are kept out of its labels."""

from pathlib import Path

from slidescribe.cases.ids import fold, name_some
from slidescribe.cases.sheet import Columns
from slidescribe.cases.tables import read_table
from slidescribe.errors import SlidescribeError
from slidescribe.reports.parsing import UNCERTAIN, WITHHELD
from slidescribe.runs.records import REVIEW_COLUMN, UNREVIEWED
from slidescribe.runs.reviews import Verdict
from slidescribe.runs.run import DRAFTS, REPORTS, is_run

_CURE = "Check them with `slidescribe review`, and train on what `slidescribe export --reviewed` writes."


def refuse_drafts_as_labels(path: Path, columns: Columns) -> None:
    """Refuse a run, its own files, and any copy or export in which an unreviewed draft can be told."""
    if is_run(path) or _is_of_a_run(path):
        raise SlidescribeError(f"{path} holds a model's drafts, which are no labels. {_CURE}")
    rows = read_table(path, (columns.id, columns.report))
    if drafts := [row[fold(columns.id)] for row in rows if _is_draft(row, fold(columns.report))]:
        raise SlidescribeError(f"{path} holds a model's drafts, which are no labels: {name_some(drafts)}. {_CURE}")


def unreviewed_ids(path: Path, columns: Columns) -> set[str]:
    """In a reports file that can be told to hold drafts, the cases that no reviewer decided."""
    rows = read_table(path, (columns.id, columns.report))
    if not _is_of_a_run(path) and not any(_is_draft(row, fold(columns.report)) for row in rows):
        return set()
    return {row[fold(columns.id)].strip() for row in rows if fold(row.get(REVIEW_COLUMN, "")) not in tuple(Verdict)}


def _is_of_a_run(path: Path) -> bool:
    return is_run(path.parent) and path.name in (REPORTS, DRAFTS)


def _is_draft(row: dict[str, str], report_column: str) -> bool:
    """A doubtful draft gives its whole file away: the confident ones beside it look like true reports."""
    review, text = fold(row.get(REVIEW_COLUMN, "")), row[report_column]
    return review == UNREVIEWED or (review != Verdict.REJECTED and (UNCERTAIN in text or text.startswith(WITHHELD)))
