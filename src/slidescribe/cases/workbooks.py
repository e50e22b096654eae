"""Read a workbook's sheets in memory that grows with their cells, however far apart those lie."""

import io
import re
import zipfile
import zlib
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path

import python_calamine as calamine

from slidescribe.errors import SlidescribeError

Grid = list[list[str]]

_SMALL_AREA = 2**20
_LAST_ROW = 2**20
_TAG = rb"<(?:\w+:)?"
_ROW_NUMBER = re.compile(rb"""row\s[^>]*?\br=["'](\d+)""")
_ADDRESSED = re.compile(_TAG + rb"""(?:c|row|mergeCell)(?=\s)[^>]*?\s(?:r|ref)=["'](?P<range>[A-Z\d:]+)[^>]*>""")
_ADDRESS = re.compile(rb"([A-Z]*)(\d+)")


def read_sheets(path: Path) -> dict[str, Grid]:
    """The visible sheets as text, by name. Rows keep their numbers, but empty columns may be left out."""
    try:
        source, row_numbers = _without_gaps(path) or (path, range(1, _LAST_ROW + 1))
        with calamine.CalamineWorkbook.from_object(source) as book:
            shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == calamine.SheetVisibleEnum.Visible]
            return {name: _grid(book.get_sheet_by_name(name, load_merged_cells=True), row_numbers) for name in shown}
    except (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise SlidescribeError(f"{path} cannot be read ({error}). Save it again as xlsx, with no password.") from None


def cell_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)


def _grid(sheet: calamine.CalamineSheet, row_numbers: Sequence[int]) -> Grid:
    if sheet.start is None:
        return []
    margin = [""] * sheet.start[1]
    filled = ((number, row) for number, row in enumerate(sheet.iter_rows()) if row.count("") < len(row))
    rows = {number: margin + list(map(cell_text, row)) for number, row in filled}
    # A patient or case written once beside several slides belongs to each of them.
    for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
        for number in range(top + 1, bottom + 1):
            if top in rows and number in rows:
                rows[number][left : left + 1] = rows[top][left : left + 1]
    grid: Grid = [[]] * row_numbers[max(rows, default=0)]
    for number, cells in rows.items():
        grid[row_numbers[number] - 1] = cells
    return grid


def _without_gaps(path: Path) -> tuple[io.BytesIO, list[int]] | None:
    """A copy of a sparse xlsx without its empty rows and columns, and the rows' old numbers. None for other files.

    Calamine allocates the whole rectangle around a sheet's cells: 500 GB for one in the last row and column.
    """
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as book:
        parts = [name for name in book.namelist() if "worksheets/" in name and name.endswith(".xml")]
        if not any(_may_be_sparse(book.read(name)) for name in parts):
            return None
        sheets = {name: book.read(name) for name in parts}
        used = {name: _used_addresses(xml) for name, xml in sheets.items()}
        rows = sorted({1}.union(*(rows for rows, _ in used.values())))
        with zipfile.ZipFile(copy := io.BytesIO(), "w") as compact:
            for name in book.namelist():
                xml = _renumbered(sheets[name], rows, used[name][1]) if name in sheets else book.read(name)
                compact.writestr(name, xml)
    copy.seek(0)
    return copy, rows


def _may_be_sparse(xml: bytes) -> bool:
    letters = 3 if re.search(rb"r=.[A-Z]{3}\d", xml) else 2 if re.search(rb"r=.[A-Z]{2}\d", xml) else 1
    return bool(max(map(int, _ROW_NUMBER.findall(xml)), default=_LAST_ROW) * 26**letters > max(_SMALL_AREA, len(xml)))


def _used_addresses(xml: bytes) -> tuple[set[int], list[int]]:
    """The rows and columns that have a value or a corner of a merged range."""
    rows, columns = set(), set()
    for tag in _ADDRESSED.finditer(xml):
        if b":" in tag["range"] or not tag[0].endswith(b"/>"):
            for letters, digits in _ADDRESS.findall(tag["range"]):
                rows.add(int(digits))
                columns.add(_column_number(letters))
    # A row or a cell that states no address follows the one before, so room is kept for those.
    for element, numbers in ((b"row", rows), (b"c", columns)):
        if re.search(_TAG + element + rb"(?=[\s/>])(?![^>]*\sr=)", xml):
            numbers.update(range(1, _LAST_ROW + 1 if numbers is rows else max(columns, default=0)))
    return rows, sorted(columns - {0})


def _renumbered(xml: bytes, rows: Sequence[int], columns: Sequence[int]) -> bytes:
    def address(old: re.Match[bytes]) -> bytes:
        column = bisect_left(columns, _column_number(old[1])) + 1 if old[1] else 0
        return b"%s%d" % (_column_letters(column), bisect_left(rows, int(old[2])) + 1)

    def tag(old: re.Match[bytes]) -> bytes:
        (start, end), (first, last) = old.span(), old.span("range")
        return xml[start:first] + _ADDRESS.sub(address, old["range"]) + xml[last:end]

    return _ADDRESSED.sub(tag, xml)


def _column_number(letters: bytes) -> int:
    return 26 * _column_number(letters[:-1]) + letters[-1] - ord("A") + 1 if letters else 0


def _column_letters(number: int) -> bytes:
    return _column_letters((number - 1) // 26) + bytes([ord("A") + (number - 1) % 26]) if number else b""
