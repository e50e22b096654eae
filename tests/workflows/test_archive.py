"""A laboratory's export and its slides' own names, through every command and with no option."""

import csv
import json
import logging
import shutil

import pytest
from fhir.resources.R4B.bundle import Bundle

import slidescribe
from slidescribe.runs.reviews import Reviews, Ruling, Verdict
from slidescribe.runs.run import read_run

HEADER = "Prostate, needle core biopsy"
FOUND = [
    "Benign prostatic tissue",
    "Prostatic adenocarcinoma, Gleason score 3+3=6 (Grade Group 1)",
    "Prostatic adenocarcinoma, Gleason score 4+4=8 (Grade Group 4)",
]


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def write_archive(folder, numbers, draw_features, name="{accession}_{letter}1_L{level}.h5"):
    rows = []
    for number in numbers:
        accession, parts = f"S24-{number:05}", []
        for index, letter in enumerate("ABC"):
            kind = (number + index) % 3
            parts.append(f"{letter}. {HEADER}:\n- {FOUND[kind]}.")
            for level in (1, 2) if letter == "A" else (1,):
                file = name.format(accession=accession, letter=letter, number=index + 1, level=level)
                draw_features(folder / file, kind, 100 * number + 10 * index + level)
        text = "Patient: Marmaduke Oxenfoord\nFINAL DIAGNOSIS:\n" + "\n".join(parts) + "\nSigned by Dr Quillfeather"
        rows.append([accession, 9000 + number, text])
    with folder.with_suffix(".csv").open("w", newline="") as file:
        csv.writer(file).writerows([["Accession", "MRN", "Final Diagnosis"], *rows])
    return folder, folder.with_suffix(".csv")


@pytest.fixture(scope="module")
def archive(tmp_path_factory, draw_features):
    folder = tmp_path_factory.mktemp("archive")
    slides, export = write_archive(folder / "slides", range(1, 41), draw_features)
    write_archive(folder / "new", range(102, 104), draw_features)
    draw_features(slides / "S24-00001_A1_p63.h5", 2)
    draw_features(slides / "S24-00002_D1_L1.h5", 2, 1)
    draw_features(slides / "S24-00999_A1_L1.h5", 2, 2)
    (slides / "S24-00003_B1_L1.h5").unlink()
    with export.open("a") as file:
        file.write("S24-00500,9500,Colon: Tubular adenoma\n")
    return folder


@pytest.fixture(scope="module")
def trained(archive, cli):
    result = cli("train", archive / "slides", archive / "slides.csv", "-o", archive / "model")
    assert result.returncode == 0, result.stderr
    return " ".join(result.stderr.split())


@pytest.fixture
def run(archive, trained, tmp_path):
    slidescribe.report(archive / "new", archive / "model", tmp_path / "run")
    return tmp_path / "run"


def accept(run, *parts):
    stored = read_run(run)
    for draft in (draft for draft in stored.drafts if draft.accession == "S24-00102" and draft.part in parts):
        text = draft.report if draft.status == "confident" else draft.best_guess
        Reviews(run).add(Ruling(Verdict.ACCEPTED, text, "Dr Lee"), draft, stored.model.fingerprint, None)


def test_train_shows_matches_and_lists_what_has_no_partner(archive, trained):
    assert "S24-00001_A1_L1, S24-00001_A1_L2 -> S24-00001, part A: Prostate" in trained
    assert "Labels: 119 read, 1 held back" in trained
    assert {(row["kind"], row["id"]) for row in rows_of(archive / "model-private" / "unmatched.csv")} == {
        ("inputs with no report", "S24-00999_A1_L1"),
        ("reports with no input", "S24-00500"),
        ("parts with no slide", "S24-00003_B"),
        ("slides of a part that the report lacks", "S24-00002_D1_L1"),
        ("slides of another stain than H&E", "S24-00001_A1_p63"),
    }
    shared = b"".join(path.read_bytes() for path in (archive / "model").rglob("*") if path.is_file())
    assert not any(word in shared for word in (b"Oxenfoord", b"Quillfeather", b"S24-"))


def test_the_label_sheet_can_be_given_back(archive, trained, tmp_path):
    sheet = archive / "model-private" / "labels.csv"
    again = slidescribe.train(archive / "slides", sheet, tmp_path / "model", recipe="constant")
    facts = ("id", "report", "case", "patient", "accession", "part")
    before, after = ([[row[name] for name in facts] for row in rows_of(path)] for path in (sheet, again.label_sheet))
    assert before == after


def test_report_groups_new_slides_and_writes_as_the_laboratory_does(archive, run):
    drafts = read_run(run).drafts
    assert [(draft.id, draft.accession, draft.part, draft.slides) for draft in drafts[:2]] == [
        ("S24-00102_A", "S24-00102", "A", ("S24-00102_A1_L1", "S24-00102_A1_L2")),
        ("S24-00102_B", "S24-00102", "B", ("S24-00102_B1_L1",)),
    ]
    assert drafts[1].report.startswith("PROSTATE, NEEDLE CORE BIOPSY:") and "Gleason score 3+3=6" in drafts[1].report
    assert "Gleason's score 6" in drafts[1].best_guess
    british = slidescribe.report(archive / "new", archive / "model", style="rcpath")
    assert british[1].report.startswith("Prostate, ") and british[1].fields == drafts[1].fields


def test_score_takes_the_export_as_references_for_a_run_and_for_its_submission(archive, run, tmp_path):
    slidescribe.export(run, tmp_path / "submission.json", to="submission")
    assert "Gleason's score" in (tmp_path / "submission.json").read_text()
    for scores in slidescribe.score(archive / "new.csv", [run, tmp_path / "submission.json"]):
        assert (scores.cases, scores.means["exact"].value, scores.means["rouge"].value) == (6, 1, pytest.approx(1))


def test_exports_hold_an_accession_whole(run, tmp_path):
    slidescribe.export(run, tmp_path / "all.csv", to="csv")
    first = rows_of(tmp_path / "all.csv")[0]
    assert (first["accession"], first["part"], first["slides"]) == (
        "S24-00102",
        "A",
        "S24-00102_A1_L1; S24-00102_A1_L2",
    )
    assert first["summary"].splitlines()[:2] == [
        "Prostate: carcinoma in 2 of 3 parts (B and C).",
        "Highest grade group: 4 (Gleason 4+4), in C.",
    ]


def test_fhir_has_a_report_an_accession_that_is_final_when_all_its_parts_are(run, tmp_path):
    def exported(**options):
        slidescribe.export(run, tmp_path / "out.json", to="fhir", overwrite=True, **options)
        Bundle.model_validate_json((tmp_path / "out.json").read_text())
        return [entry["resource"] for entry in json.loads((tmp_path / "out.json").read_text())["entry"]]

    drafted, other = exported()
    specimens = [one for one in drafted["contained"] if one["resourceType"] == "Specimen"]
    assert [one["identifier"][0]["value"] for one in specimens] == ["A", "B", "C"]
    assert [one["identifier"][0]["value"] for one in (drafted, other)] == ["S24-00102", "S24-00103"]
    accept(run, "A")
    [partial] = exported(reviewed=True)
    assert partial["status"] == "partial" and "Not included here: B and C." in partial["conclusion"]
    assert "no carcinoma in A." in partial["conclusion"] and "Gleason" not in partial["conclusion"]
    accept(run, "B", "C")
    final = exported()[0]
    assert (drafted["status"], final["status"]) == ("preliminary", "final")
    assert final["id"] != drafted["id"] and final["meta"]["lastUpdated"] == final["issued"]


def test_reviewed_parts_are_added_to_training_and_an_accession_is_withdrawn_whole(archive, run, tmp_path):
    accept(run, "A", "C")
    slidescribe.export(run, tmp_path / "reviewed.csv", to="csv", reviewed=True)
    training = slidescribe.train(
        [archive / "slides", archive / "new"],
        archive / "slides.csv",
        tmp_path / "model",
        add_reports=tmp_path / "reviewed.csv",
        exclude=["s24-4", "9005"],
        recipe="constant",
    )
    ids = {row["id"] for row in rows_of(training.label_sheet) if row["status"] == "read"}
    assert {"S24-00102_A", "S24-00102_C", "S24-00006_A"} <= ids and len(ids) == 119 + 2 - 6


def test_compare_keeps_an_accession_on_one_side(archive, tmp_path):
    export = [
        {"Accession": row["Accession"], "Diagnosis": row["Final Diagnosis"]} for row in rows_of(archive / "slides.csv")
    ]
    slidescribe.compare(archive / "slides", export, tmp_path / "out", recipes=["constant"])
    tested = [id.partition("_")[0] for id in {row["id"] for row in rows_of(tmp_path / "out" / "by_case.csv")}]
    assert len(set(tested)) == 8 and len(tested) >= 8 * 3 - 1


def test_report_remembers_how_training_read_the_names(tmp_path, draw_features, caplog):
    scheme, pattern = "{accession}_{number}.h5", "{accession}_{part}"
    slides, export = write_archive(tmp_path / "slides", range(1, 5), draw_features, scheme)
    model = slidescribe.train(slides, export, tmp_path / "model", naming=pattern, recipe="constant")
    assert [draft.part for draft in slidescribe.report(slides, model)[:3]] == ["1", "2", "3"]
    shutil.rmtree(tmp_path / "model-private")
    with caplog.at_level(logging.WARNING):
        assert {draft.part for draft in slidescribe.report(slides, model)} == {None}
    assert "may or may not give a part are drafted alone (12)" in caplog.text
