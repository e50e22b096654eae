"""A vocabulary that version 0.1 stored opens whole. `format_1/make.py` wrote it, with what it read then."""

import json
from pathlib import Path

import pytest

from slidescribe.reports.labels import read_label
from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render
from slidescribe.reports.report import Finding, Report
from slidescribe.reports.vocabulary import Severity, Vocabulary, load_vocabulary

FOLDER = Path(__file__).with_name("format_1")
STORED = (FOLDER / "vocabulary.json").read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def upgraded():
    return Vocabulary.from_json(STORED)


@pytest.mark.parametrize("section", ["organ", "procedure", "term", "attribute", "rule", "habits"])
def test_it_keeps_every_row_and_gains_none(upgraded, section):
    stored = json.loads(STORED)
    next(row for row in stored["term"] if row["name"] == "tumor")["placeholder"] = True
    assert json.loads(upgraded.to_json())[section] == stored[section]


def test_a_bare_tumor_is_still_no_diagnosis(upgraded):
    assert read_label("Colon, biopsy; Tumor", upgraded).cause == "no diagnosis"


def test_it_is_stored_again_in_todays_format(upgraded):
    assert (json.loads(STORED)["version"], json.loads(upgraded.to_json())["version"]) == (1, 2)
    assert Vocabulary.from_json(upgraded.to_json()).rows == upgraded.rows


@pytest.mark.parametrize("then", json.loads((FOLDER / "read.json").read_bytes()), ids=lambda then: then["text"])
def test_it_reads_and_writes_as_it_did(upgraded, then):
    report = parse(then["text"], upgraded).report
    assert report == Report(then["organ"], "biopsy", tuple(Finding(**finding) for finding in then["findings"]))
    assert render(report, upgraded) == then["rendered"]


def test_it_gains_todays_grammar(upgraded):
    text = "Clinical history: ccRCC.\nDiagnosis:\nLeft kidney, biopsy: Vorlic nodule, mimicking carcinoma."
    assert read_label(text, upgraded).report == Report("Kidney", "biopsy", (Finding("vorlic nodule"),))
    assert upgraded.term("vorlic nodule").severity is Severity.BENIGN


def test_a_users_file_of_that_time_still_loads():
    [finding] = parse("Renal biopsy: ccRCC, nucleolar grade 2", load_vocabulary(FOLDER / "ours.toml")).report.findings
    assert finding == Finding("clear cell renal cell carcinoma", (("nucleolar_grade", 2),))
