"""Telling drafts from people's reports in a file. A model that learns from drafts learns its own mistakes."""

from dataclasses import replace
from pathlib import Path

from slidescribe.cases.entries import Columns, Entry, read_report_rows, reports_in
from slidescribe.cases.ids import fold, name_some
from slidescribe.cases.spreadsheet import unguarded
from slidescribe.cases.tables import MAX_TABLE_BYTES
from slidescribe.errors import SlidescribeError
from slidescribe.files import read_text
from slidescribe.reports.parsing import is_a_doubtful_draft
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.folder import BEST_GUESS_GAP, LISTED, REVIEW_COLUMN, UNREVIEWED, is_part_of_a_run, is_run
from slidescribe.runs.records import Record, records_of
from slidescribe.runs.reviews import Verdict

_BEST_GUESS = f'"id":{BEST_GUESS_GAP}"'
_CURE = "Check them with `slidescribe review`, and train on what `slidescribe export --reviewed` writes."


def read_true_reports(path: Path, columns: Columns) -> list[Entry]:
    """True reports. Refuse a run, its own files, and any copy or export in which an unreviewed draft can be told."""
    if is_run(path) or is_part_of_a_run(path) or _holds_best_guesses(path):
        raise SlidescribeError(f"{path} holds a model's drafts, which are no labels. {_CURE}")
    rows = read_report_rows(path, columns)
    if drafts := [row[fold(columns.id)] for row in rows if _is_draft(row, fold(columns.report))]:
        raise SlidescribeError(f"{path} holds a model's drafts, which are no labels: {name_some(drafts)}. {_CURE}")
    return reports_in(rows, path, columns)


def read_marked_reports(path: Path, vocabulary: Vocabulary, columns: Columns) -> list[Record]:
    """Read a file of reports as records. Drafts among them keep their mark, cautions, slides and model."""
    rows = read_report_rows(path, columns)
    records = records_of(reports_in(rows, path, columns), vocabulary)
    has_drafts = (
        is_part_of_a_run(path) or _holds_best_guesses(path) or any(_is_draft(row, fold(columns.report)) for row in rows)
    )
    if not has_drafts and not any(fold(row.get(REVIEW_COLUMN, "")) in tuple(Verdict) for row in rows):
        return records
    named = (row for row in rows if unguarded(row[fold(columns.id)]).strip())
    return [_marked(record, row, has_drafts) for record, row in zip(records, named, strict=True)]


def _marked(record: Record, row: dict[str, str], among_drafts: bool) -> Record:
    return replace(
        record,
        is_copied_draft=among_drafts and fold(row.get(REVIEW_COLUMN, "")) not in tuple(Verdict),
        trained_on=fold(row.get("trained_on", "")) == "true",
        warnings=tuple(filter(None, [row.get("warnings", "").strip()])),
        slides=tuple(filter(None, unguarded(row.get("slides", "")).split(LISTED))),
        model=unguarded(row.get("model", "")) or None,
    )


def _holds_best_guesses(path: Path) -> bool:
    if path.suffix.lower() != ".json" or not path.is_file() or path.stat().st_size > MAX_TABLE_BYTES:
        return False
    return _BEST_GUESS in read_text(path)


def _is_draft(row: dict[str, str], report_column: str) -> bool:
    """Whether a row is marked as unreviewed, or has the remark of an uncertain or withheld draft."""
    review, text = fold(row.get(REVIEW_COLUMN, "")), row[report_column]
    return review == UNREVIEWED or (review != Verdict.REJECTED and is_a_doubtful_draft(text))
