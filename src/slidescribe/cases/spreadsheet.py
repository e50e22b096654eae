"""Writing tables that people will open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

from slidescribe.files import writing_file

_FORMULA_STARTS = ("=", "+", "-", "@")
_CELL_LIMIT = 32_767
_CUT = " [cut: too long for a spreadsheet]"


def _as_text(cell: object) -> object:
    # Spreadsheets skip leading white space before they look for a formula. Numbers are left as numbers.
    if isinstance(cell, str) and cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def unguarded(cell: str) -> str:
    """The text without the apostrophe that `write_csv` put before it."""
    return cell[1:] if cell.startswith("'") and _as_text(cell[1:]) == cell else cell


def cut_to_a_cell(text: str) -> str:
    """Excel spills a longer cell into the rows below. It counts in UTF-16, and the formula guard's apostrophe too."""
    units = text.encode("utf-16-le", "replace")
    if len(units) < 2 * _CELL_LIMIT:
        return text
    return units[: 2 * (_CELL_LIMIT - 1 - len(_CUT))].decode("utf-16-le", "ignore") + _CUT


def write_csv(path: Path, headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write None as an empty cell, and put an apostrophe before text that a spreadsheet would run as a formula."""
    # Without the byte order mark, Excel reads UTF-8 as the local code page.
    with (
        writing_file(path) as partial,
        partial.open("w", encoding="utf-8-sig", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(_as_text, headers))
        writer.writerows(map(_as_text, row) for row in rows)
