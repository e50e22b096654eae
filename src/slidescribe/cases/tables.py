"""Tables as people save them: JSON, delimited text and workbooks."""

import csv
import io
import json
import logging
import math
from collections.abc import Mapping, Sequence
from itertools import islice, product
from pathlib import Path
from typing import Any

from slidescribe.cases.column_aliases import addendum_columns, with_usual_names
from slidescribe.cases.ids import fold, name_some
from slidescribe.cases.memory_tables import held_rows
from slidescribe.cases.workbooks import Grid, cell_text, read_sheets
from slidescribe.errors import SlidescribeError
from slidescribe.files import read_text

log = logging.getLogger(__name__)

WORKBOOK_SUFFIXES = frozenset({".xls", ".xlsb", ".xlsm", ".xlsx"})
MAX_TABLE_BYTES = 512 * 2**20
MAX_ROWS_ABOVE_HEADER = 30
_CHAIN = "chain-of-thought"
_FINAL_QUESTION = "what is the final pathology report"
_DELIMITERS = ",;\t|"
_LONGEST_HEADING = 300
_MOST_LETTERS_IN_A_FLAG = len("false")


def read_table(
    path: Path, required: Sequence[str], optional: Sequence[str] = (), chosen_by: Sequence[str] = ()
) -> list[dict[str, str]]:
    """The rows that are not empty, by folded column name. The header is the first row with all `required` names.

    `chosen_by` is the setting that renames each of those, where users have one.
    """
    grid = read_grid(path, required)
    top = _header_row(grid, required)
    if top is None:
        raise _missing_columns(path, grid, required, chosen_by)
    header = with_usual_names([fold(name) for name in grid[top]], map(fold, (*required, *optional)))
    taken = [f"{own.strip()!r} as the {name}" for own, name in zip(grid[top], header, strict=True) if name != fold(own)]
    if taken and len(required) > 1:
        log.info("Taking the column %s.", ", and ".join(taken))
    if twice := [name for name in (*required, *optional) if header.count(fold(name)) > 1]:
        raise SlidescribeError(f"{path} has two columns named {twice[0]!r}. Rename or remove one.")
    width = max(column for column, name in enumerate(header, start=1) if name)
    rows = []
    for number, cells in enumerate(grid[top + 1 :], start=top + 2):
        if not cells:
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise SlidescribeError(
                f"Row {number} of {path} has more cells than the header has names. "
                "Name every column, and put text that holds the separator in double quotes."
            )
        if any(cell.strip() for cell in cells) and cells != grid[top]:
            rows.append(dict.fromkeys(header, "") | dict(zip(header, cells, strict=False)))
    if "report" in header and "report" not in map(fold, grid[top]):
        _join_addenda(rows, addendum_columns(header))
    return rows


def _join_addenda(rows: Sequence[dict[str, str]], columns: Mapping[str, str]) -> None:
    """A diagnosis may have been overturned in the column beside it. A cell such as "Y" or a date is no text."""
    for name, heading in columns.items():
        log.info("Reading the column %r with each report.", name)
        for row in rows:
            if row["report"].strip() and sum(map(str.isalpha, row[name])) > _MOST_LETTERS_IN_A_FLAG:
                row["report"] += f"\n\n{heading}:\n{row[name]}"


def read_grid(path: Path, expected: Sequence[str] = ()) -> Grid:
    """Every cell as text. The `expected` column names pick the sheet or the delimiter."""
    if (rows := held_rows(path)) is not None:
        return _records_grid(list(map(_as_record, rows)), path, expected)
    if not path.is_file():
        cause = "is a folder" if path.is_dir() else "does not exist"
        raise SlidescribeError(f"{path} {cause}. Give a JSON, CSV, TSV or xlsx file.")
    if path.stat().st_size > MAX_TABLE_BYTES:
        raise SlidescribeError(f"{path} is over {MAX_TABLE_BYTES >> 20} MB, the limit for a table. Split it.")
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _workbook_grid(path, expected)
    if path.suffix.lower() == ".jsonl":
        raise SlidescribeError(f"{path} is JSON Lines. For a run, give its folder. Otherwise give a JSON list.")
    if path.suffix.lower() == ".json":
        return _json_grid(path, expected)
    return _delimited_grid(path, expected)


def _header_row(grid: Grid, names: Sequence[str]) -> int | None:
    wanted = {fold(name) for name in names}
    rows = enumerate(grid[: MAX_ROWS_ABOVE_HEADER + 1])
    return next((number for number, cells in rows if wanted <= _as_headings(cells, names)), None)


def _as_headings(cells: Sequence[str], names: Sequence[str]) -> set[str]:
    """Return a row's cells as column names. Long cells are skipped: a whole report is slow to fold."""
    headings = [fold(cell) for cell in cells if len(cell.strip()) <= _LONGEST_HEADING]
    return set(with_usual_names(headings, map(fold, names)))


def _likely_header(grid: Grid, names: Sequence[str]) -> list[str]:
    filled = ([cell for cell in cells if cell.strip()] for cells in grid[:MAX_ROWS_ABOVE_HEADER])
    return max(filled, key=lambda cells: _likeness_to_a_header(cells, names), default=[])


def _likeness_to_a_header(cells: Sequence[str], names: Sequence[str]) -> tuple[int, int, int]:
    """Rank a row as the header: by the known names in it, then by having several cells and no digits."""
    named = len(set(map(fold, names)) & _as_headings(cells, names))
    return named, min(len(cells), 2), 0 if any(map(str.isdigit, "".join(cells))) else len(cells)


def _missing_columns(path: Path, grid: Grid, required: Sequence[str], chosen_by: Sequence[str]) -> SlidescribeError:
    likely_header = _likely_header(grid, required)
    if not likely_header:
        return SlidescribeError(f"{path} is empty. It needs the columns {', '.join(required)}.")
    missing = [name for name in required if fold(name) not in _as_headings(likely_header, required)]
    found = name_some(repr(cell[:40]) for cell in likely_header)
    cure = "Head a column with that name" if len(missing) == 1 else "Head the columns with those names"
    if settings := [setting for name, setting in zip(required, chosen_by, strict=False) if name in missing]:
        cure += f", or give your own with {' and '.join(settings)}"
    return SlidescribeError(f"{path} has no column {' or '.join(map(repr, missing))}, only {found}. {cure}.")


def _json_grid(path: Path, expected: Sequence[str]) -> Grid:
    try:
        records = json.loads(read_text(path), parse_int=str, parse_float=str, parse_constant=lambda name: None)
    except json.JSONDecodeError as error:
        raise SlidescribeError(f"{path} is not valid JSON. Mend line {error.lineno}: {error.msg}.") from None
    except RecursionError:
        raise SlidescribeError(f"{path} is nested too deeply. It must be a plain list of objects.") from None
    return _records_grid(records, path, expected)


def _as_record(row: Any) -> object:
    """Convert a row in memory to what JSON would give: numbers become text, and NaN becomes None."""

    def text(value: object) -> object:
        if isinstance(value, float) and not math.isfinite(value):
            return None
        return value if value is None or isinstance(value, list | dict) else cell_text(value)

    row = row.as_row() if hasattr(row, "as_row") else row
    return {str(name): text(value) for name, value in row.items()} if isinstance(row, Mapping) else text(row) or ""


def _records_grid(records: Any, path: Path, expected: Sequence[str]) -> Grid:
    is_one_column = isinstance(records, list) and all(isinstance(record, str) for record in records)
    if is_one_column and (len(expected) <= 1 or not records):
        return [[record] for record in records] or [list(expected)]
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise SlidescribeError(f'{path} must hold a list of objects, such as [{{"id": "a.svs", "report": "..."}}].')
    folded = {name: fold(name) for name in {name for record in records for name in record}}
    records = [{folded[name]: value for name, value in record.items()} for record in records]
    if "report" in map(fold, expected) and _CHAIN in folded.values() and "report" not in folded.values():
        records = list(map(_annotation_as_row, records))
    for (number, record), name in product(enumerate(records, start=1), map(fold, expected)):
        if not isinstance(record.get(name), str | None):
            raise SlidescribeError(f"In {path}, the {name!r} of entry {number} is not text. Put it in quotes.")
    header = list(dict.fromkeys(name for record in records for name in record))
    return [header, *([cell_text(record.get(name)) for name in header] for record in records)]


def _delimited_grid(path: Path, expected: Sequence[str]) -> Grid:
    lines = io.StringIO(read_text(path), newline="")
    # The csv module's own limit would refuse a whole table for one long cell.
    csv.field_size_limit(MAX_TABLE_BYTES)

    def fit(delimiter: str) -> tuple[int, ...]:
        top = list(islice(csv.reader(lines, delimiter=delimiter), MAX_ROWS_ABOVE_HEADER + 1))
        lines.seek(0)
        header = _header_row(top, expected)
        if header is None:
            return False, *_likeness_to_a_header(_likely_header(top, expected), expected)
        return True, len(top[header])

    # Strict, because an unclosed quote would swallow all the rows below it.
    reader = csv.reader(lines, delimiter=max(_DELIMITERS, key=fit), skipinitialspace=True, strict=True)
    grid: Grid = []
    try:
        grid.extend(reader)
    except csv.Error as error:
        raise SlidescribeError(f"Row {len(grid) + 1} of {path} has a stray double quote ({error}). Mend it.") from None
    return grid


def _workbook_grid(path: Path, expected: Sequence[str]) -> Grid:
    grids = read_sheets(path)
    fitting = [name for name, grid in grids.items() if _header_row(grid, expected) is not None]
    if len(fitting) > 1:
        raise SlidescribeError(f"{path} has several sheets that fit: {name_some(fitting)}. Hide all but one.")
    return grids[fitting[0]] if fitting else max(grids.values(), key=len, default=[])


def _annotation_as_row(annotation: dict[str, Any]) -> dict[str, Any]:
    """Take the report from REG 2026's chain of questions. The organ is dropped, since it is an answer too."""
    chain = annotation.get(_CHAIN)
    steps = [step for step in chain if isinstance(step, dict)] if isinstance(chain, list) else []
    answers = [step.get("answer") for step in steps if fold(str(step.get("question"))).rstrip("? ") == _FINAL_QUESTION]
    text = next((answer for answer in reversed(answers) if answer and isinstance(answer, str)), "")
    others = {name: value for name, value in annotation.items() if name not in (_CHAIN, "organ")}
    # The file writes a line break as a backslash and an n.
    return others | {"report": text.replace("\\n", "\n")}
