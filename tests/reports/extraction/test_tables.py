"""A table with a row a specimen, however its columns are set apart."""

import pytest

from slidescribe.reports.labels import label_of_specimen
from slidescribe.reports.parsing import parse

ROWS = [("A", "Colon, sigmoid", "Biopsy", "Tubular adenoma"), ("B", "Stomach", "Biopsy", "Chronic gastritis")]
TITLES = ("Part", "Site", "Procedure", "Diagnosis")


def labels(text, vocabulary):
    specimens = parse(text, vocabulary).specimens
    return [(one.part, label_of_specimen(one, vocabulary).report) for one in specimens]


@pytest.mark.parametrize("titles", [[], [TITLES]], ids=["bare", "titled"])
@pytest.mark.parametrize("row", ["{:6}{:18}{:12}{}", "{}\t{}\t{}\t{}", "{} | {} | {} | {}", "| {} | {} | {} | {} |"])
def test_each_row_is_a_specimen(vocabulary, fields, row, titles):
    text = "\n".join(row.format(*cells) for cells in [*titles, *ROWS])
    assert labels(text, vocabulary) == [(part, fields(f"{site}, biopsy: {found}")) for part, site, _, found in ROWS]


def test_a_prostates_cores_keep_their_own_grades(vocabulary):
    text = (
        "Prostate, needle biopsies:\n"
        "Site         Diagnosis        Gleason   Cores\n"
        "Left apex    Adenocarcinoma   3+4=7     1/2\n"
        "Left base    Benign           -         0/2\n"
        "Right apex   Adenocarcinoma   3+3=6     1/2"
    )
    read = [(label.organ, label.findings[0].get("grade_group")) for _, label in labels(text, vocabulary)]
    assert read == [("Prostate", 2), ("Prostate", None), ("Prostate", 1)]


@pytest.mark.parametrize(
    "text",
    [
        "Site     Clinical    Final\nColon    Carcinoma   Adenoma\nRectum   Adenoma     Lipoma",
        "Site     Previous diagnosis\nColon    Carcinoma\nRectum   Adenoma",
    ],
)
def test_a_table_whose_diagnosis_column_is_unclear_is_left_as_it_is(vocabulary, text):
    assert parse(text, vocabulary).text == text
