import json

import openpyxl
import pytest

from slidescribe.cases.entries import Columns, Entry, read_case_table, read_reports
from slidescribe.cases.exclusions import read_ids
from slidescribe.cases.tables import read_table
from slidescribe.errors import SlidescribeError

TEXT = "Prostate, biopsy;\n  Gleason\N{RIGHT SINGLE QUOTATION MARK}s score 6 (3+3)"
EXPECTED = [Entry("007", patient="Zoë", report=TEXT), Entry("b.svs", report="No tumor")]
CLEAN = f'id,patient,report\n007,Zoë,"{TEXT}"\nb.svs,,No tumor\n'


def saved(tmp_path, content, name="table.csv", encoding="utf-8"):
    (path := tmp_path / name).write_bytes(content.encode(encoding))
    return path


def workbook(tmp_path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path := tmp_path / "table.xlsx")
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        f'id;patient;report\r\n007;Zoë;"{TEXT}"\r\nb.svs;N/A;No tumor\r\n',
        f'id\tpatient\treport\n007\tZoë\t"{TEXT}"\nb.svs\t\tNo tumor',
        f'Biopsies, spring\n\n ID ,Patient,REPORT,\n007 , Zoë,"{TEXT}",\n,,,\n\nb.svs,,No tumor,\n',
        "sep=,\n" + CLEAN + "id,patient,report\n",
    ],
)
def test_text_tables_as_people_save_them(tmp_path, content, encoding):
    assert read_reports(saved(tmp_path, content, encoding=encoding)) == EXPECTED


def test_json(tmp_path):
    records = [{"ID": "007", "patient": "Zoë", "report": TEXT}, {"id": "b.svs", "report": "No tumor", "tags": [1]}]
    assert read_reports(saved(tmp_path, json.dumps(records), "r.JSON", "utf-8-sig")) == EXPECTED


def test_a_workbook_with_a_title_and_a_sheet_of_notes(tmp_path):
    rows = [["Biopsies"], [], ["id", "patient", "report"], ["007", "Zoë", TEXT], ["b.svs", None, "No tumor"]]
    assert read_reports(workbook(tmp_path, notes=[["Ask the lab"]], data=rows)) == EXPECTED


def test_numbers_and_merged_cells_in_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["id", "patient", "mpp"], [1, 40, 0.25], [2, None, None]]:
        book.active.append(row)
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "cases.xlsx")
    assert read_case_table(tmp_path / "cases.xlsx") == [Entry("1", patient="40", mpp="0.25"), Entry("2", patient="40")]


def test_two_sheets_that_fit_are_not_guessed_between(tmp_path):
    rows = [["id", "report"], ["a", "No tumor"]]
    with pytest.raises(SlidescribeError, match="old, new"):
        read_reports(workbook(tmp_path, old=rows, new=rows))


def test_other_column_names(tmp_path):
    columns = Columns("slide", "diagnosis")
    assert read_reports(saved(tmp_path, "Slide,Diagnosis\na,No tumor\n"), columns) == [Entry("a", report="No tumor")]
    for header in ("slide", "id"):
        assert read_case_table(saved(tmp_path, f"{header},site\na,X\n"), columns) == [Entry("a", site="X")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", "slide,text\na,b\n", "no column 'id' or 'report'.*--id-column"),
        ("t.csv", "id,text\na,b\n", r"no column 'report'.*your own with --report-column\.$"),
        ("t.json", '["Colon, biopsy; Lipoma"]', "list of objects"),
        ("t.csv", "", "is empty"),
        ("t.csv", "id,report\na.svs,x\nA,y\n", "duplicate ids: A"),
        ("t.csv", "id,report\na,Lung, biopsy\n", "Row 2 .* more cells"),
        ("t.csv", 'id,report\na,"Lung\nb,Colon\n', "Row 2 .* quote"),
        ("t.csv", "id,report,report\na,x,y\n", "two columns"),
        ("t.csv", "id,report\n,Lung\n", "has no id"),
        ("t.json", '[{"id": "a",\n"report": }]', "line 2"),
        ("t.json", '{"a": "Lung"}', "list of objects"),
        ("t.json", '[{"id": "a", "report": ["Lung"]}]', "entry 1 is not text"),
        ("t.json", "[" * 100_000, "nested too deeply"),
        ("t.xlsx", "not a workbook", "cannot be read"),
    ],
    ids=lambda value: value[:24],
)
def test_what_cannot_be_read_is_named(tmp_path, name, content, cause):
    with pytest.raises(SlidescribeError, match=cause):
        read_reports(saved(tmp_path, content, name))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("ids.txt", "a.tiff\r\n\r\nb\r\n"),
        ("ids.txt", "a, b"),
        ("ids.csv", "id,replaced by\na,c\nb,d\n"),
        ("ids.json", '["a", "b.svs"]'),
    ],
)
def test_lists_of_ids(tmp_path, name, content):
    assert read_ids(saved(tmp_path, content, name)) == {"a", "b"}


@pytest.mark.parametrize("content", ["id,slide\n3,1\n4,2\n", "slide;patient\n1;3\n2;4\n", "id,why\n1,3\n2,4\n", "1\n2"])
def test_a_list_of_ids_goes_by_the_named_column(tmp_path, content):
    assert read_ids(saved(tmp_path, content, "ids.csv"), Columns(id="Slide")) == {"1", "2"}


def test_no_option_is_suggested_for_a_column_whose_name_is_fixed(tmp_path):
    with pytest.raises(SlidescribeError, match=r"no column 'overrule', only 'id'\. Head a column with that name\.$"):
        read_table(saved(tmp_path, "id\na\n"), ("id", "overrule"))


def test_the_organisers_list_of_withdrawn_slides(shared_data):
    withdrawn = read_ids(shared_data / "reg" / "corrupted_ids.csv")
    assert len({id for id in withdrawn if id.startswith("pit_")}) == 1002
