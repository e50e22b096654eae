"""An accession's summary claims no more than its parts' own texts."""

import pytest

from slidescribe.cases.entries import Entry
from slidescribe.reports.render import render_withheld
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.accessions import by_accession
from slidescribe.runs.records import records_of

BENIGN, CANCER = "No tumor present", "Acinar adenocarcinoma, Gleason 3+4"


def summary(*found, organ="Prostate"):
    texts = (one if one.startswith("No draft") else f"{organ}, biopsy; {one}" for one in found)
    rows = [Entry(part, report=text, accession="S24-1", part=part) for part, text in zip("ABC", texts, strict=False)]
    return by_accession(records_of(rows, load_vocabulary()))[0].summary.splitlines()


@pytest.mark.parametrize(
    ("found", "lines"),
    [
        ("Insufficient for diagnosis", ["Prostate: no carcinoma in A."]),
        ("Intraductal carcinoma", ["Prostate: no carcinoma in A.", "Gravest: intraductal carcinoma, in B."]),
        ("Lymphoma", ["Prostate: no carcinoma in A.", "Gravest: malignant lymphoma, in B."]),
        ("Suspicious for carcinoma", ["Prostate: possibly carcinoma in B."]),
        ("Benign tissue. Vorloma maligna seen.", ["Uncertain: B."]),
        ("Favor no tumor present\nNote) Uncertain draft.", ["Uncertain: B."]),
        (render_withheld("rejected", "A reviewer rejected it."), ["Prostate: no carcinoma in A.", "No diagnosis: B."]),
    ],
)
def test_only_a_plainly_negative_core_is_called_free_of_carcinoma(found, lines):
    assert summary(BENIGN, found) == lines


def test_a_withheld_core_is_not_counted_as_negative():
    first, *_, last = summary(CANCER, BENIGN, render_withheld("inadequate", "It is blurred."))
    assert (first, last) == ("Prostate: carcinoma in 1 of 2 parts with a diagnosis here (A).", "No diagnosis: C.")


def test_a_grade_that_contradicts_its_patterns_is_uncertain():
    assert summary(BENIGN, "Adenocarcinoma, Gleason 4+4=8, grade group 1")[1].endswith("in B, uncertain.")


def test_a_precursor_is_named_only_where_there_is_no_carcinoma():
    assert summary(BENIGN, "High-grade PIN")[-1].startswith("Gravest: high")
    assert not any(line.startswith("Gravest") for line in summary(CANCER, "High-grade PIN"))


def test_high_grade_dysplasia_comes_first():
    found = (f"Tubular adenoma with {grade} grade dysplasia" for grade in ("low", "high"))
    assert summary(*found, organ="Colon") == [
        "Gravest: tubular adenoma with high-grade dysplasia, in B; tubular adenoma, in A."
    ]
