import pytest

from slidescribe.cases.entries import Columns, read_case_table, read_reports, with_aliased_columns


@pytest.mark.parametrize(
    ("headings", "patient", "site"),
    [
        ("Patient ID,Hospital", "x", "y"),
        ("Patient name,MRN", "y", None),
        ("case_id,Biopsy site", "x", None),
        ("Patient age,site_id", None, "y"),
        ("patient_id,patient", "y", None),
    ],
)
def test_other_headings_stand_in_for_patient_and_site(tmp_path, headings, patient, site):
    (tmp_path / "r.csv").write_text(f"id,report,{headings}\na,text,x,y\n")
    [entry], _ = with_aliased_columns(read_reports(tmp_path / "r.csv"), [])
    assert (entry.patient, entry.site) == (patient, site)


def test_none_counts_beside_a_true_column_or_as_the_id(tmp_path):
    (tmp_path / "r.csv").write_text("case_id,report,Patient name\na,text,Ann\n")
    (tmp_path / "c.csv").write_text("id,patient\na,7\n")
    reports = read_reports(tmp_path / "r.csv", Columns(id="case_id"))
    [entry], [row] = with_aliased_columns(reports, read_case_table(tmp_path / "c.csv"))
    assert (entry.patient, row.patient) == (None, "7")
    assert [value for _, value in entry.aliased] == ["Ann"]
