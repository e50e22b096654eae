import csv
import json

import pytest
from fhir.resources.R4B.bundle import Bundle

import slidescribe
from slidescribe.cases.case import Case
from slidescribe.reports.parsing import parse
from slidescribe.reports.rendering import render_uncertain, render_withheld
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.draft import Draft
from slidescribe.runs.run import ModelRef, RunSetup, write_run

CANCER = "Colon, biopsy;\n  Adenocarcinoma, well differentiated"
ADENOMA = "Colon, biopsy;\n  Tubular adenoma"


@pytest.fixture
def run(tmp_path):
    vocabulary = load_vocabulary()
    cancer, adenoma = (parse(text, vocabulary).report for text in (CANCER, ADENOMA))
    hedged = render_uncertain(adenoma, [cancer], vocabulary)
    drafts = [
        Draft(id="sure", status="confident", report=CANCER, best_guess=CANCER, fields=cancer, confidence=0.97),
        Draft(id="unsure", status="uncertain", report=hedged, best_guess=ADENOMA, fields=adenoma, confidence=0.5),
        Draft(
            id="odd",
            status="out_of_scope",
            report=render_withheld("out_of_scope", "Odd."),
            best_guess=ADENOMA,
            fields=adenoma,
        ),
        Draft(id="lost", status="failed", report=render_withheld("failed", "Cut short."), reason="Cut short."),
    ]
    cases = {draft.id: Case(draft.id, (), draft.id) for draft in drafts}
    setup = RunSetup(ModelRef(name="m", recipe="default", fingerprint="0"), vocabulary, cases, {})
    return write_run(tmp_path / "run", setup, [(draft, None) for draft in drafts]).folder


@pytest.fixture
def exported(tmp_path):
    def export(source, to):
        if isinstance(source, dict):
            (tmp_path / "in.json").write_text(json.dumps([{"id": id, "report": text} for id, text in source.items()]))
            source = tmp_path / "in.json"
        slidescribe.export(source, to, tmp_path / "out")
        with (tmp_path / "out").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file)) if to == "csv" else json.load(file)

    return export


def test_a_submission_has_best_guesses_and_warns_where_there_is_none(cli, run, tmp_path):
    result = cli("export", run, "--to", "submission", "-o", tmp_path / "out.json")
    texts = {"sure": CANCER, "unsure": ADENOMA, "odd": ADENOMA, "lost": ""}
    assert json.loads((tmp_path / "out.json").read_text()) == [{"id": id, "report": t} for id, t in texts.items()]
    assert "empty text" in result.stderr
    assert "lost" in result.stderr


@pytest.mark.parametrize("source", ["", "reports.json"])
def test_elsewhere_only_a_confident_draft_is_a_plain_diagnosis(run, exported, source):
    diagnoses = [[finding["term"] for finding in row["findings"]] for row in exported(run / source, "json")]
    assert diagnoses == [["adenocarcinoma"], ["favor tubular adenoma"], [], []]
    assert [row["diagnoses"] for row in exported(run / source, "csv")] == [
        "adenocarcinoma",
        "favor tubular adenoma",
        "",
        "",
    ]
    resources = [entry["resource"] for entry in exported(run / source, "fhir")["entry"]]
    assert ["conclusionCode" in resource for resource in resources] == [True, False, False, False]
    assert "Cannot exclude adenocarcinoma" in resources[1]["conclusion"]


def test_a_table_has_a_column_for_each_value_and_the_drafts_status(run, exported):
    sure, unsure, *_ = exported(run, "csv")
    assert (sure["status"], sure["confidence"], sure["differentiation"]) == ("confident", "0.97", "well")
    assert (sure["severity"], sure["topography"], sure["morphology"]) == ("malignant", "C18.9", "8140/3")
    assert (unsure["status"], unsure["morphology"]) == ("uncertain", "")


def test_fhir_is_valid_preliminary_and_coded(run, exported):
    reports = [entry.resource for entry in Bundle.model_validate(exported(run, "fhir")).entry]
    assert {report.status for report in reports} == {"preliminary"}
    assert (reports[0].identifier[0].value, reports[0].conclusion) == ("sure", CANCER)
    assert reports[0].conclusionCode[0].coding[0].code == "8140/3"
    assert reports[0].contained[0].collection.bodySite.coding[0].code == "C18.9"


def test_fhir_stays_valid_for_odd_reports_and_codes_no_negation(exported):
    texts = {
        "a b/é.svs": "",
        "b": "Colon, biopsy; No evidence of adenocarcinoma",
        "c": "Suspicious for DCIS",
        "d": "\x00",
    }
    reports = [entry.resource for entry in Bundle.model_validate(exported(texts, "fhir")).entry]
    assert [report.conclusionCode for report in reports] == [None] * len(texts)


def test_text_that_starts_like_a_formula_stays_text(exported):
    (row,) = exported({"=1+1": "@SUM(A1)"}, "csv")
    assert (row["id"], row["report"], row["unrecognised"]) == ("'=1+1", "'@SUM(A1)", "'@SUM(A1)")


def test_a_run_is_never_written_over(cli, run):
    before = (run / "reports.json").read_text()
    assert "another name" in cli("export", run, "--to", "submission", "-o", run / "reports.json", code=2).stderr
    assert (run / "reports.json").read_text() == before


def test_an_unknown_format_lists_the_known_ones(run, tmp_path):
    with pytest.raises(slidescribe.SlidescribeError, match="submission, json, csv, fhir"):
        slidescribe.export(run, "pdf", tmp_path / "out")
