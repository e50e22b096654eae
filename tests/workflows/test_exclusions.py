from pathlib import Path

import pandas as pd
import pytest

import slidescribe
from slidescribe import SlidescribeError
from slidescribe.cases.case import Source
from slidescribe.cases.entries import Entry, read_reports
from slidescribe.cases.join import join_cases
from slidescribe.cases.patients import check_patients, patient_key
from slidescribe.workflows.steps.tables import Tables

BARCODE = "TCGA-AB-0001-01Z"
SOURCES = [Source(f"{name}.svs", Path("scans", name[0], f"{name}.svs")) for name in ("a1", "a2", "b1", "7", BARCODE)]
TABLE = f"id,report,patient,MRN\na1,x,007,55\na2,x,7,\nb1,x,8,66\n7,x,9,77\n{BARCODE},x,10,88\ngone1,x,11,99\n"


@pytest.fixture
def join(tmp_path):
    def run(listed=None, table=TABLE):
        (tmp_path / "reports.csv").write_text(table)
        (tmp_path / "out.csv").write_text(listed or "")
        entries = read_reports(tmp_path / "reports.csv")
        return Tables(exclude=listed and tmp_path / "out.csv").join_reports(SOURCES, {tmp_path: entries})[tmp_path]

    return run


@pytest.mark.parametrize(
    ("listed", "expected"),
    [
        ("patient\n7.0", "a1 a2"),
        ("Patient ID\n8", "b1"),
        ("id\n7", "7"),
        ("id\n8", "b1"),
        ("id,patient\na1,7\n,8", "a1 b1"),
        ("55", "a1 a2"),
        ("TCGA-AB-0001", BARCODE),
        ("withdrawn,why\n/mnt/scans/a1.svs,asked\nC:\\scans\\B1.SVS,asked", "a1 b1"),
        ("features/a2.npz", "a2"),
        ("scans/a/", "a1 a2"),
        ("gone1\n11", ""),
        ("patient,reason\n7,asked", "a1 a2"),
        ("no,MRN,visits\n9,66,10", "b1"),
        ("no;File name\n8;a1.svs", "a1"),
        ("Withdrawn in 2024\n\npatient\n8", "b1"),
        ("a1\npatient\n8", "a1 b1"),
        ("# since 2024\nb1", "b1"),
    ],
)
def test_a_line_may_name_a_slide_a_path_or_a_patient(join, caplog, listed, expected):
    assert [id.removesuffix(".svs") for id in join(listed).excluded] == expected.split()
    assert "match no input" not in caplog.text


@pytest.mark.parametrize(
    ("listed", "cause"),
    [
        ("a1\nP-0042", "P-0042, unlike any"),
        ("7", "both a slide and another"),
        ("patient\n1.23457E+11", "unlike any"),
        ("b1 # asked", "unlike any"),
        ("a1 b1", "unlike any"),
        ("a1\nb-01", "b-01, unlike any"),
        ("a1\n#8", "#8, unlike any"),
    ],
)
def test_a_line_that_cannot_be_placed_stops_training(join, listed, cause):
    with pytest.raises(SlidescribeError, match=cause):
        join(listed)


@pytest.mark.parametrize(("listed", "named"), [("a1\na9", "a9"), ("a1, a9, 2024-01-05", "a9."), ("a1\n#REF!", "#REF!")])
def test_a_line_that_matches_nothing_is_named(join, caplog, listed, named):
    assert join(listed).excluded == ("a1.svs",)
    assert f"match no input, row or patient: {named}" in caplog.text


def test_a_lone_name_that_matches_nothing_is_not_passed_over_as_a_heading(join, caplog):
    assert not join("Anne Lee").excluded
    assert "'Anne Lee' is taken as a heading" in caplog.text


def test_a_patient_in_memory_is_never_taken_for_another_patients_slide():
    reports = [{"id": id, "report": "Lung, biopsy; No tumor present", "patient": p} for id, p in (("a", 7), ("7", 9))]

    def scored(exclude):
        return [row["id"] for row in slidescribe.score(reports, reports, exclude=exclude)[0].rows()]

    assert scored(pd.Series([7], name="MRN")) == scored({"patient": [7]}) == ["7"]
    with pytest.raises(SlidescribeError, match="both a slide and another patient"):
        scored([7])


def test_two_tables_may_write_one_patients_number_differently():
    [case] = join_cases(SOURCES[:1], [Entry("a1", report="x", patient="007")], [Entry("a1", patient="7.0")]).cases
    assert patient_key(case.patient) == "7"


@pytest.mark.parametrize("heading", ["patient", "MRN"])
def test_a_patient_named_on_their_first_row_only_has_the_rows_below(join, caplog, heading):
    cases = join(table=f"id,report,{heading}\na1,x,P1\na2,x,\nb1,x,unknown\n7,x,\n").cases
    assert [case.patient for case in cases[:4]] == ["P1", "P1", "b1.svs", "7.svs"]
    assert "taken as the patient above them: a2" in caplog.text


def test_an_empty_cell_is_nobody_in_a_table_that_repeats_its_patients(join, caplog):
    cases = join(table="id,report,patient\na1,x,P1\na2,x,P1\nb1,x,\n").listed
    check_patients(cases)
    assert [case.patient for case in cases] == ["P1", "P1", "b1.svs"]
    assert "no patient, so each counts as one: b1.svs" in caplog.text


def test_a_patients_number_is_one_however_a_spreadsheet_wrote_it(join):
    assert {patient_key(cell) for cell in ("001234", "1234", "1234.0", "1,234", "1 234", "'01234", "1234,00")} == {
        "1234"
    }
    assert len({patient_key(cell) for cell in ("1.1", "1.10", "11", "1-1", "1.000", "1", "1000")}) == 7
    with pytest.raises(SlidescribeError, match="rounded"):
        check_patients(join(table="id,report,patient\na1,x,1.23457E+11\n").listed)
