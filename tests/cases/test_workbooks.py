import datetime
import re
import subprocess
import sys
import zipfile

import openpyxl
import pytest

from slidescribe import SlidescribeError
from slidescribe.cases.tables import read_table

ROWS = [{"id": "a", "patient": "40", "date": "2020-03-04"}, {"id": "b", "patient": "40", "date": ""}]
# The limit is on the address space, so that a failure cannot take the machine's memory.
READ_IN_LITTLE_MEMORY = """
import resource, sys
from pathlib import Path
from slidescribe.cases.tables import read_grid
taken = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (taken + 2**27,) * 2)
print([cell for row in read_grid(Path(sys.argv[1]), ["id"]) for cell in row if cell.startswith("stray")])
"""


def write_book(path, *strays, text="stray", corner=(3, 2)):
    book, (top, left) = openpyxl.Workbook(), corner
    for down, row in enumerate([["id", "patient", "date"], ["a", 40, datetime.date(2020, 3, 4)], ["b"]]):
        for across, value in enumerate(row):
            book.active.cell(top + down, left + across, value)
    book.active.merge_cells(start_row=top + 1, end_row=top + 2, start_column=left + 1, end_column=left + 1)
    for address in strays:
        book.active[address] = text
    book.create_sheet("Notes")["C7"] = "nothing"
    book.save(path)
    return path


def named(rows):
    return [{name: cell for name, cell in row.items() if name} for row in rows]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
@pytest.mark.parametrize("strays", [["H1048576"], ["XFD1048576"], ["XFD2", "B5000"]])
def test_a_stray_cell_costs_little_memory(tmp_path, strays):
    command = [sys.executable, "-c", READ_IN_LITTLE_MEMORY, write_book(tmp_path / "a.xlsx", *strays)]
    assert subprocess.run(command, capture_output=True, text=True).stdout.strip() == str(["stray"] * len(strays))


@pytest.mark.parametrize("corner", [(1, 1), (3, 2), (2, 800)])
@pytest.mark.parametrize("strays", [[], ["AZ90000"]])
def test_a_far_blank_changes_no_value_and_no_merged_cell(tmp_path, corner, strays):
    assert named(read_table(write_book(tmp_path / "a.xlsx", *strays, text=" ", corner=corner), ["id"])) == ROWS


def test_a_far_cell_is_named_by_its_own_row(tmp_path):
    with pytest.raises(SlidescribeError, match="Row 90000 of"):
        read_table(write_book(tmp_path / "a.xlsx", "Z90000"), ["id"])


@pytest.mark.parametrize("implied", [rb'(?<=<c) r="[CD]\d"', rb'(?<=<row) r="[45]"|(?<=<c) r="[CD]\d"'])
def test_cells_that_leave_their_address_implied_stay_in_place(tmp_path, implied):
    full = write_book(tmp_path / "full.xlsx", "F50000", text=" ")
    with zipfile.ZipFile(full) as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as short:
        for name in source.namelist():
            short.writestr(name, re.sub(implied, b"", source.read(name)))
    assert named(read_table(tmp_path / "a.xlsx", ["id"])) == ROWS
