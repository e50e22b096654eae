import pytest

from slidescribe.cases.tables import read_table
from slidescribe.errors import SlidescribeError

DIAGNOSIS = "Prostate, right base, needle biopsy: Adenocarcinoma, Gleason 3+4=7"


@pytest.mark.parametrize(
    "content",
    [
        f"Export LIS 2026\nSlide;Name;Diagnosis\nS1;Anna Brown;{DIAGNOSIS}\n",
        f"Biopsies, spring\nSlide\tName\tDiagnosis\nS1\tAnna Brown\t{DIAGNOSIS}\n",
        f"Slide,Name,Diagnosis\nS1,Anna Brown,{DIAGNOSIS}\n",
        ",Slide,Name,Diagnosis\n0,S1,Anna Brown,Adenoma\n",
    ],
)
def test_a_missing_column_is_told_with_the_header_and_no_patients_row(tmp_path, content):
    (path := tmp_path / "table.csv").write_text(content)
    with pytest.raises(SlidescribeError, match=r"only 'Slide', 'Name', 'Diagnosis'\."):
        read_table(path, ("id", "report"))
