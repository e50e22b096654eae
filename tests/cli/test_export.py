import csv
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from fhir.resources.R4B.bundle import Bundle

import slidescribe
from slidescribe.cases.case import Case, Source
from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render_uncertain, render_withheld
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.draft import Draft, Evidence
from slidescribe.runs.reviews import Reviews, Ruling, Verdict
from slidescribe.runs.run import ModelRef, RunOutput, RunSetup, read_run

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
    return RunOutput(tmp_path / "run").write(setup, [(draft, None) for draft in drafts]).folder


@pytest.fixture
def exported(tmp_path):
    def export(source, to, **options):
        if isinstance(source, dict):
            (tmp_path / "in.json").write_text(json.dumps([{"id": id, "report": text} for id, text in source.items()]))
            source = tmp_path / "in.json"
        slidescribe.export(source, tmp_path / "out", to=to, overwrite=True, **options)
        with (tmp_path / "out").open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file)) if to == "csv" else file.read() if to == "html" else json.load(file)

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


def test_no_specimen_is_lost_or_given_to_another_organ(exported):
    texts = {"a": "A. Colon, biopsy: Tubular adenoma. B. Stomach, biopsy: Adenocarcinoma."}
    [row] = exported(texts, "json")
    parts = [(one["part"], one["organ"], one["findings"][0]["term"]) for one in row["specimens"]]
    assert parts == [("A", "Colon", "tubular adenoma"), ("B", "Stomach", "adenocarcinoma")]
    assert (row["organ"], row["severity"]) == ("Stomach", "malignant")

    [row] = exported(texts, "csv")
    assert (row["gravest_part"], row["organ"], row["diagnoses"]) == ("B", "Stomach", "adenocarcinoma")
    assert row["other_specimens"] == "A: Colon, biopsy; Tubular adenoma"
    assert texts["a"] in exported(texts, "html")

    [entry] = Bundle.model_validate(exported(texts, "fhir")).entry
    report, within = entry.resource, {f"#{one.id}": one for one in entry.resource.contained}
    results = [within[result.reference] for result in report.result]
    coded = [(within[r.specimen.reference].collection.bodySite.text, r.valueCodeableConcept.text) for r in results]
    assert coded == [("Stomach", "adenocarcinoma"), ("Colon", "tubular adenoma")]
    assert (
        within[report.specimen[0].reference].collection.bodySite.text,
        *(c.text for c in report.conclusionCode),
    ) == coded[0]


def test_severity_follows_the_reading(exported):
    texts = {"a": "Skin, biopsy; Nothing to suggest malignancy", "b": "Skin, biopsy; Malignant melanoma, not ulcerated"}
    assert [row["severity"] for row in exported(texts, "csv")] == ["non-neoplastic", "malignant"]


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
    with pytest.raises(slidescribe.SlidescribeError, match="another name"):
        slidescribe.export(run, run / "reviews.sqlite", to="json")


@pytest.mark.parametrize("name", ["reviews.sqlite", "Reviews.SQLite", "drafts.jsonl"])
def test_nor_is_it_written_over_from_another_source(reviewed, name):
    with pytest.raises(slidescribe.SlidescribeError, match="another name"):
        slidescribe.export(reviewed / "reports.json", reviewed / name, to="json")


@pytest.mark.parametrize("to", ["json", "geojson"])
def test_nothing_is_written_into_a_model(run, tmp_path, to):
    model = shutil.copytree(Path(__file__).parents[1] / "stored" / "0.1" / "model", tmp_path / "model")
    with pytest.raises(slidescribe.SlidescribeError, match="model folder"):
        slidescribe.export(run, model / "out", to=to)


def test_an_unknown_format_lists_the_known_ones(run, tmp_path):
    with pytest.raises(slidescribe.SlidescribeError, match="submission, json, csv, fhir"):
        slidescribe.export(run, tmp_path / "out", to="pdf")


@pytest.fixture
def reviewed(run):
    """The sure draft is rejected, the unsure one corrected, and the odd one corrected and then reopened."""
    sure, unsure, odd, _ = read_run(run).drafts
    reviews = Reviews(run)
    reviews.add(Ruling(Verdict.REJECTED, None, "Dr Ito", "=Wrong slide"), sure, "0", None)
    reviews.add(Ruling(Verdict.CORRECTED, CANCER, "<b>Dr Ito</b>"), unsure, "0", None)
    reviews.add(Ruling(Verdict.CORRECTED, CANCER, "Dr Ito"), odd, "0", None)
    reviews.add(Ruling(Verdict.REOPENED, None, "Dr Ito"), odd, "0", 3)
    return run


def test_reviewed_keeps_only_what_a_reviewer_stands_by(cli, reviewed, exported, tmp_path):
    cli("export", reviewed, "--reviewed", "--to", "submission", "-o", tmp_path / "out.json")
    assert json.loads((tmp_path / "out.json").read_text()) == [{"id": "unsure", "report": CANCER}]
    (row,) = exported(reviewed, "csv", reviewed=True)
    assert (row["report"], row["review"], row["diagnoses"]) == (CANCER, "corrected", "adenocarcinoma")
    (entry,) = Bundle.model_validate(exported(reviewed, "fhir", reviewed=True)).entry
    assert (entry.resource.status, entry.resource.performer) == ("final", None)
    assert entry.resource.resultsInterpreter[0].display == "<b>Dr Ito</b>"


def test_without_it_drafts_stay_marked_and_a_rejected_one_gives_no_diagnosis(reviewed, exported):
    rows = exported(reviewed, "csv")
    assert [row["review"] for row in rows] == ["rejected", "corrected", "unreviewed draft", "unreviewed draft"]
    assert (rows[0]["diagnoses"], rows[0]["comment"]) == ("", "'=Wrong slide")
    assert "carcinoma" not in str(rows[0])
    statuses = [entry.resource.status for entry in Bundle.model_validate(exported(reviewed, "fhir")).entry]
    assert statuses == ["cancelled", "final", "preliminary", "preliminary"]
    assert [row["report"] for row in exported(reviewed, "submission")] == [CANCER, ADENOMA, ADENOMA, ""]


def test_the_printable_page_stamps_each_case_and_keeps_text_as_text(reviewed, exported):
    page = exported(reviewed, "html")
    assert stamps_on(page) == ["Rejected", "Reviewed", "Draft, not reviewed", "Draft, not reviewed"]
    assert "&lt;b&gt;Dr Ito" in page
    assert "<script" not in exported({"<script>": "<script>"}, "html")


def stamps_on(page):
    return re.findall(r'class="stamp[^>]*>([^<]*)', page)


@pytest.mark.parametrize("name", ["run/reports.json", "copy.json", "all.csv"])
def test_drafts_stay_marked_when_they_are_exported_from_a_file(run, exported, tmp_path, name):
    shutil.copy(run / "reports.json", tmp_path / "copy.json")
    slidescribe.export(run, tmp_path / "all.csv", to="csv")
    assert stamps_on(exported(tmp_path / name, "html")) == ["Draft, not reviewed"] * 4
    assert [row["review"] for row in exported(tmp_path / name, "json")] == ["unreviewed draft"] * 4
    assert "machine draft" in exported(tmp_path / name, "fhir")["entry"][0]["resource"]["performer"][0]["display"]


def test_a_persons_report_is_not_marked_as_a_draft(reviewed, exported, tmp_path):
    slidescribe.export(reviewed, tmp_path / "all.json", to="json")
    assert ["review" in row for row in exported(tmp_path / "all.json", "json")] == [False, False, True, True]
    assert stamps_on(exported({"a": CANCER}, "html")) == []


def mark(run, id):
    opened, marks = read_run(run), {"trained_on": True, "warnings": ("Half is damaged.", "Scant.")}
    drafts = [(d.model_copy(update=marks) if d.id == id else d, opened.evidence(d.id)) for d in opened.drafts]
    RunOutput(run).write(opened, drafts)


@pytest.mark.parametrize("name", ["run", "all.json", "all.csv"])
def test_warnings_and_having_been_trained_on_go_with_a_draft(run, exported, tmp_path, caplog, name):
    mark(run, "sure")
    for to in ("json", "csv"):
        slidescribe.export(run, tmp_path / f"all.{to}", to=to)
    source = tmp_path / name
    assert [row["warnings"] for row in exported(source, "csv")] == ["Half is damaged. Scant.", "", "", ""]
    assert exported(source, "json")[0]["trained_on"] is True
    conclusions = str([entry.resource.conclusion for entry in Bundle.model_validate(exported(source, "fhir")).entry])
    for text in (exported(source, "html"), conclusions):
        assert [text.count(caution) for caution in ("The model was trained on this case.", "Scant.")] == [1, 1]
    exported(source, "submission")
    assert "trained on 1 of these cases" in caplog.text


def test_a_reviewed_report_keeps_the_slides_warnings_alone(reviewed, exported, tmp_path):
    mark(reviewed, "unsure")
    slidescribe.export(reviewed, tmp_path / "signed.json", to="json", reviewed=True)
    for bundle in (exported(reviewed, "fhir", reviewed=True), exported(tmp_path / "signed.json", "fhir")):
        assert bundle["entry"][0]["resource"]["conclusion"].startswith(f"{CANCER}\n\nWarning: Half is damaged.")


def test_fhir_tells_of_a_contradiction_and_has_no_empty_list(exported, tmp_path):
    [entry] = exported({"a": "Prostate, biopsy; Adenocarcinoma, Gleason 4+4, grade group 2"}, "fhir")["entry"]
    assert "the grade group is 4" in entry["resource"]["conclusion"]
    (empty := tmp_path / "empty.csv").write_text("id,report\n")
    assert exported(empty, "fhir") == {"resourceType": "Bundle", "type": "collection"}
    assert exported(empty, "json") == []


def test_reviewed_needs_a_run_with_reviews(run, exported):
    for source, cause in ((run, "slidescribe review"), (run / "reports.json", "needs a run")):
        with pytest.raises(slidescribe.SlidescribeError, match=cause):
            exported(source, "json", reviewed=True)


@pytest.mark.parametrize("to", ["json", "csv"])
def test_train_takes_no_drafts_for_labels(reviewed, tmp_path, to):
    np.save(tmp_path / "odd.npy", np.ones((2, 4), np.float32))
    slidescribe.export(reviewed, tmp_path / f"all.{to}", to=to)
    copy = shutil.copy(reviewed / "reports.json", tmp_path)
    for drafts in (reviewed, reviewed / "reports.json", reviewed / "drafts.jsonl", tmp_path / f"all.{to}", copy):
        with pytest.raises(slidescribe.SlidescribeError, match="no labels"):
            slidescribe.train(tmp_path / "odd.npy", drafts, tmp_path / "model")


def run_with_evidence(folder, slide_ids):
    draft = Draft(id="case", status="uncertain", report="")
    boxes_px = np.array([[0, 0, 448], [448, 896, 448], [10, 20, 224]])
    support, counted = {"adenoma": np.float32([0.25, 1, 0.5])}, {"tumor_volume": np.array([False, True, False])}
    case = Case("case", tuple(Source(id, Path(id)) for id in slide_ids), "case")
    setup = RunSetup(ModelRef(name="m", recipe="default", fingerprint="0"), load_vocabulary(), {"case": case}, {})
    return RunOutput(folder).write(setup, [(draft, Evidence(np.int32([0, 0, 1]), boxes_px, support, counted))]).folder


def test_geojson_is_a_file_a_slide_in_the_form_that_qupath_reads(tmp_path):
    slidescribe.export(run_with_evidence(tmp_path / "run", ["a.svs", "../b.svs"]), tmp_path / "out", to="geojson")
    other, first = sorted((tmp_path / "out").glob("[!.]*"))
    assert (first.name, len(json.loads(other.read_text())["features"])) == ("a.svs.evidence.geojson", 1)
    plain, counted = json.loads(first.read_text())["features"]
    assert "classification" not in plain["properties"]
    assert counted == {
        "type": "Feature",
        "geometry": {
            "type": "Polygon",
            "coordinates": [[[448, 896], [896, 896], [896, 1344], [448, 1344], [448, 896]]],
        },
        "properties": {
            "objectType": "tile",
            "measurements": {"Support for adenoma (uncertain draft)": 1, "Counted in tumor volume": 1},
            "classification": {"name": "Counted in tumor volume", "color": [0, 170, 110]},
        },
    }


def test_geojson_carries_the_cautions_and_says_when_the_draft_was_overruled(tmp_path):
    def first_tile():
        slidescribe.export(run, tmp_path / "out", to="geojson")
        return json.loads((tmp_path / "out" / "a.svs.evidence.geojson").read_text())["features"][0]["properties"]

    mark(run := run_with_evidence(tmp_path / "run", ["a.svs", "b.svs"]), "case")
    assert first_tile()["metadata"] == {"Warning": "The model was trained on this case. Half is damaged. Scant."}
    Reviews(run).add(Ruling(Verdict.REJECTED, None, "Dr Ito"), read_run(run).drafts[0], "0", None)
    assert "Support for adenoma (overruled draft)" in first_tile()["measurements"]


def test_geojson_keeps_a_long_name_and_has_no_file_for_a_slide_without_tiles(tmp_path):
    barcode = "TCGA-AA-0000-01Z-00-DX1.00000000-1111-2222-3333-444455556666.svs"
    run = run_with_evidence(tmp_path / "run", [barcode, "\N{HANGUL SYLLABLE GA}" * 84, "blank.svs"])
    slidescribe.export(run, tmp_path / "out", to="geojson")
    whole, _ = sorted((tmp_path / "out").glob("[!.]*"))
    assert whole.name == f"{barcode}.evidence.geojson"


def test_geojson_counts_from_the_corner_that_qupath_crops_a_slide_to(tmp_path):
    run, slide = run_with_evidence(tmp_path / "run", ["a.scn", "b.svs"]), tmp_path / "slides" / "a.scn"
    with pytest.raises(slidescribe.SlidescribeError, match="--slides"):
        slidescribe.export(run, tmp_path / "out", to="geojson")

    # A Leica slide whose scanned area starts 400 and 800 pixels into the glass.
    description = """<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
      <collection sizeX="1000000" sizeY="1000000"><image>
        <pixels sizeX="512" sizeY="512"><dimension sizeX="512" sizeY="512" r="0" ifd="0"/></pixels>
        <view sizeX="256000" sizeY="256000" offsetX="200000" offsetY="400000"/>
        <scanSettings><illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings>
        <objectiveSettings><objective>20</objective></objectiveSettings></scanSettings>
      </image></collection></scn>"""
    slide.parent.mkdir()
    tifffile.imwrite(slide, np.zeros((512, 512, 3), np.uint8), tile=(256, 256), description=description, metadata=None)
    slidescribe.export(run, tmp_path / "out", to="geojson", slides=slide.parent)
    tiles = json.loads((tmp_path / "out" / "a.scn.evidence.geojson").read_text())["features"]
    assert tiles[1]["geometry"]["coordinates"][0][0] == [48, 96]


def test_geojson_says_when_there_is_no_evidence_or_no_folder(run, tmp_path):
    for output, cause in (("out", "place on a slide"), ("out.geojson", "a folder")):
        with pytest.raises(slidescribe.SlidescribeError, match=cause):
            slidescribe.export(run, tmp_path / output, to="geojson")


OWN_FILES = {
    "csv": "id,report,organ,procedure\na,Adenoma,Colon,biopsy\n",
    "json": '[\n{"id": "a", "report": "Adenoma"}\n]\n',
    "submission": '[\n{"id": "a", "report": "Adenoma"}\n]\n',
    "fhir": '{"resourceType": "Bundle", "type": "collection", "entry": [{"fullUrl": "urn:uuid:1"}]}',
    "html": '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<p>Adenoma',
    "geojson": '{"type":"FeatureCollection","features":[{"properties":{"objectType":"annotation"}}]}',
}


@pytest.mark.parametrize("to", OWN_FILES)
def test_an_earlier_export_is_replaced_but_somebodys_own_file_only_when_asked(tmp_path, to):
    run, own = run_with_evidence(tmp_path / "run", ["a.svs", "b.svs"]), tmp_path / "a.svs.evidence.geojson"
    output, own = (tmp_path, own) if to == "geojson" else (tmp_path / "own",) * 2
    own.write_text(OWN_FILES[to])
    with pytest.raises(slidescribe.SlidescribeError, match="--overwrite"):
        slidescribe.export(run, output, to=to)
    assert (own.read_text(), set(tmp_path.glob("[!.]*"))) == (OWN_FILES[to], {run, own})

    slidescribe.export(run, output, to=to, overwrite=True)
    slidescribe.export(run, output, to=to)
    earlier = own.read_bytes()
    Reviews(run).add(Ruling(Verdict.CORRECTED, CANCER, "Dr Ito"), read_run(run).drafts[0], "0", None)
    if to == "submission":
        with pytest.raises(slidescribe.SlidescribeError, match="--overwrite"):
            slidescribe.export(run, output, to=to, reviewed=True)
    slidescribe.export(run, output, to=to, reviewed=True, overwrite=to == "submission")
    assert own.read_bytes() != earlier


@pytest.mark.parametrize(("to", "name"), [("csv", "out.XLSX"), ("json", "out.csv"), ("html", "out.pdf")])
def test_another_formats_suffix_is_refused(run, tmp_path, to, name):
    with pytest.raises(slidescribe.SlidescribeError, match=rf"ends in \.{to}"):
        slidescribe.export(run, tmp_path / name, to=to)


def test_what_export_and_lint_return_is_short_in_a_notebook(tmp_path):
    (source := tmp_path / "in.json").write_text(json.dumps([{"id": n, "report": "Adenoma"} for n in range(100)]))
    for records in (slidescribe.lint(source), slidescribe.export(source, tmp_path / "out.csv", to="csv")):
        assert repr(records).startswith("<Records: 100, 100 with problems\n  Record('0', 'Adenoma', problems=['miss")
        assert len(repr(records)) < 400
