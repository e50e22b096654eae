import csv

import pytest

from slidescribe.cases.spreadsheet import write_csv


def read_back(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.reader(file))


@pytest.mark.parametrize("text", ["=1+1", "+ margin", "- Type: Solid", "@ward", "\t=1+1", "\r\n =1+1"])
def test_text_that_starts_like_a_formula_stays_text(tmp_path, text):
    write_csv(tmp_path / "t.csv", [text], [[text]])
    assert read_back(tmp_path / "t.csv") == [[f"'{text}"], [f"'{text}"]]


def test_other_cells_are_unchanged(tmp_path):
    write_csv(tmp_path / "t.csv", "abcd", [[-1.5, None, 'Rectum, "é";\n  3+4', 0]])
    assert read_back(tmp_path / "t.csv")[1] == ["-1.5", "", 'Rectum, "é";\n  3+4', "0"]
