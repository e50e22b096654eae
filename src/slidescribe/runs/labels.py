"""A model that learns from drafts learns its own mistakes, so drafts are kept out of its labels."""

from pathlib import Path

from slidescribe.cases.ids import fold, name_some
from slidescribe.cases.sheet import Columns
from slidescribe.cases.tables import read_table
from slidescribe.errors import SlidescribeError
from slidescribe.runs.records import REVIEW_COLUMN, UNREVIEWED
from slidescribe.runs.run import DRAFTS, REPORTS, is_run

_CURE = "Check them with `slidescribe review`, and train on what `slidescribe export --reviewed` writes."


def refuse_drafts_as_labels(path: Path, columns: Columns) -> None:
    """Refuse a run, its own files, and an export of it that still holds unreviewed drafts."""
    if is_run(path) or (is_run(path.parent) and path.name in (REPORTS, DRAFTS)):
        raise SlidescribeError(f"{path} holds a model's drafts, which are no labels. {_CURE}")
    rows = read_table(path, (columns.id, columns.report))
    if drafts := [row[fold(columns.id)] for row in rows if fold(row.get(REVIEW_COLUMN, "")) == UNREVIEWED]:
        raise SlidescribeError(f"{path} holds a model's drafts, which are no labels: {name_some(drafts)}. {_CURE}")
