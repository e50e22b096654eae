import csv
import hashlib
import json
import re
import shutil
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from distributed import LocalCluster

import slidescribe
from slidescribe import SlidescribeError
from slidescribe.slides.phantoms import draw_biopsy, write_slide

CARCINOMA = "Lung, biopsy;\n  Small cell carcinoma"


def causes(result):
    return {exclusion.id: exclusion.cause for exclusion in result.exclusions}


def places(result):
    return {id: (member.name, member.split, member.patient, member.site) for id, member in result.members.items()}


def test_from_slides_to_a_leaderboard(phantoms, tiny_encoder, lab, caplog):
    for number, one in enumerate(json.loads(phantoms.train_reports.read_text())[:33]):
        text = f"Patient: Zephyrine, MRN 7710445\n{one['report'].replace(', ', ', left, ', 1)}"
        lab.rows[one["id"]] = {"report": text, "patient": f"Quill {number // 2}", "site": f"Infirmary {number // 28}"}
    lab.slides = phantoms.train
    result = lab.curate(test_share=0.2, hold_out=["infirmary 1"])

    assert list(causes(result).values()) == ["no report"] * 11
    assert not re.search(rb"Zephyrine|7710445|Quill|Infirmary|PHANTOM|left,", lab.shared_bytes())
    names = [result.members[id].name for id in sorted(result.members)]
    assert names != sorted(names)
    assert all(re.fullmatch(r"PIT_0[12]_\d{5}_01\.tiff", name) for name in names)
    assert len({path.stat().st_mtime_ns for path in lab.cohort.rglob("*.tiff")}) == 1
    key = lab.sheet("key.csv")
    assert len({(row["original patient"], row["patient"], row["split"]) for row in key}) == 17
    assert all((row["split"] == "phase2") == (row["original site"] == "Infirmary 1") for row in key)
    assert set(lab.training_reports()) == {path.name for path in (lab.cohort / "train").iterdir()}
    for digest, path in map(str.split, (lab.cohort / "checksums.sha256").read_text().splitlines()):
        assert hashlib.sha256((lab.cohort / path).read_bytes()).hexdigest() == digest
    public, private = ((folder / "DATA_CARD.md").read_text("utf-8") for folder in (lab.cohort, lab.private))
    assert "| slides | 22 | 6 | 5 | 33 |" in public
    assert "| no report | 11 |" in public
    assert "| diagnosis | train | all |" in public
    assert "| diagnosis | train | phase1 | phase2 | all |" in private

    with caplog.at_level("INFO"):
        slidescribe.train(
            lab.cohort / "train", lab.cohort / "train.json", lab.folder / "model", encoder=str(tiny_encoder)
        )
    assert "Cases: 22. Patients: 11," in caplog.text
    slidescribe.report(lab.cohort / "phase2", lab.folder / "model", lab.folder / "run", encoder=str(tiny_encoder))
    (config := lab.folder / "challenge.toml").write_text(
        'metric = "clinical"\nteams.Us.Two = "run"\n'
        'phases.Two = { weight = 1, reference = "cohort-private/references/phase2.json" }'
    )
    slidescribe.leaderboard(config, lab.folder / "board")
    with (lab.folder / "board" / "by_case.csv").open(encoding="utf-8-sig", newline="") as file:
        assert len(list(csv.DictReader(file))) == 5


def test_exclusions_have_reasons_and_people_have_the_last_word(lab, cli):
    good = lab.add("good.tiff", patient="A")
    lab.add("twin.tiff", patient="B")
    shutil.copy(good, lab.slides / "twin.tiff")
    lab.add("blank.tiff", np.full((600, 600, 3), 240, np.uint8))
    lab.add("cut.tiff").write_bytes(good.read_bytes()[:9000])
    lab.add("unreported.tiff", report="")
    lab.add("=odd.tiff", report="Colon, biopsy; Schleimhautpolyp")
    lab.add("odd2.tiff", report="Colon, bx: SCHLEIMHAUTPOLYP.")
    lab.add("hedged.tiff", report="Colon, biopsy; Possible adenocarcinoma")
    lab.rows["lost.tiff"] = {"report": CARCINOMA}
    lab.write_table()
    printed = cli("curate", lab.slides, lab.table, "-o", lab.cohort, "--test-share", 0, "--workers", 1, code=1)
    assert "cut short" in printed.stdout
    assert "To overrule" in printed.stderr
    exclusions = lab.sheet("exclusions.csv")
    assert {row["id"]: row["cause"] for row in exclusions if row["reason"]} == {
        "twin.tiff": "copy",
        "blank.tiff": "inadequate",
        "cut.tiff": "failed",
        "unreported.tiff": "no report",
        "lost.tiff": "no slide",
        **dict.fromkeys(["'=odd.tiff", "odd2.tiff", "hedged.tiff"], "waiting for a pathologist"),
    }
    [first_name] = lab.training_reports()

    phrase, hedge = lab.sheet("questions.csv")
    assert (phrase["slides"], hedge["kind"]) == ("2", "equivocal")
    book = openpyxl.Workbook()
    for row in (
        ["Question", "Answer", "Comment"],
        [phrase["question"], "polyp", "German"],
        [hedge["question"], "Exclude"],
    ):
        book.active.append(row)
    book.save(lab.private / "questions.xlsx")
    words = {"blank.tiff": "Keep", "twin.tiff": "keep", "cut.tiff": "exclude"}
    lab.fill_in("exclusions.csv", [row | {"overrule": words.get(row["id"], "")} for row in exclusions])
    result = lab.curate()
    assert set(result.members) == {"good.tiff", "twin.tiff", "blank.tiff", "=odd.tiff", "odd2.tiff"}
    assert result.members["good.tiff"].name == first_name
    assert result.members["good.tiff"].patient == result.members["twin.tiff"].patient
    assert lab.training_reports()[result.members["odd2.tiff"].name] == "Colon, biopsy;\n  Polyp"
    assert causes(result)["hedged.tiff"] == "excluded by a pathologist"
    assert "German" in {row["comment"] for row in lab.sheet("questions.csv")}

    # Answers and withdrawals outlast the files that they came in.
    (withdrawn := lab.folder / "withdrawn.txt").write_text(first_name)
    lab.curate(exclude=withdrawn)
    for sheet in ("questions.csv", "questions.xlsx", "exclusions.csv"):
        (lab.private / sheet).unlink()
    assert set(lab.curate().members) == set(result.members) - {"good.tiff"}
    assert first_name.encode() not in lab.shared_bytes()
    lab.fill_in("exclusions.csv", [{"id": "good", "overrule": ""}, {"id": "blank", "overrule": ""}])
    assert set(lab.curate().members) == set(result.members) - {"good.tiff", "blank.tiff"}

    for row, cause in (
        ({"id": "god.tiff", "overrule": "exclude"}, "no slide of"),
        ({"id": "odd2", "overrule": "x"}, "Write keep"),
    ):
        lab.fill_in("exclusions.csv", [row])
        with pytest.raises(SlidescribeError, match=cause):
            lab.curate()


def test_later_batches_move_nothing_and_leak_nothing(lab):
    for number in range(4):
        lab.add(f"a{number}.tiff", patient=f"A{number}", site="North")
    before = places(lab.curate(test_share=0.5))
    trained, tested = (next(id for id in before if before[id][1] == split) for split in ("train", "phase1"))
    written = {path: path.stat().st_mtime_ns for path in lab.cohort.rglob("*.tiff")}

    earlier_rows, lab.rows = lab.rows, {}
    lab.slides.rename(lab.folder / "archive")
    lab.add("same patient.tiff", patient=earlier_rows[tested]["patient"].lower(), site="North")
    lab.add("abroad.tiff", patient="B", site="South")
    lab.add("referred.tiff", patient=earlier_rows[trained]["patient"], site="South")
    shutil.copy(lab.folder / "archive" / tested, lab.add("again.tiff", patient="C", site="North"))
    result = lab.curate(hold_out=["South"])
    after = places(result)
    assert before.items() <= after.items()
    assert written == {path: path.stat().st_mtime_ns for path in written}
    assert after["same patient.tiff"][1:] == before[tested][1:]
    assert after["abroad.tiff"][1] == "phase2"
    assert causes(result) == {"referred.tiff": "would leak between splits", "again.tiff": "copy"}
    with pytest.raises(SlidescribeError, match="already has slides in other splits"):
        lab.curate(hold_out=["North"])

    lab.rows[tested] = earlier_rows[trained]
    assert causes(lab.curate(overwrite=True))[tested] == "would leak between splits"
    assert not (lab.cohort / "phase1" / before[tested][0]).exists()

    lab.add(trained, draw_biopsy(size_px=(448, 448), seed=99).pixels)
    with pytest.raises(SlidescribeError, match="another slide by the name"):
        lab.curate()
    assert places(lab.curate(overwrite=True))[trained] == before[trained]


def test_pieces_and_cases(lab):
    def outline(name, left):
        ring = [[left, 0], [left + 768, 0], [left + 768, 768], [left, 768], [left, 0]]
        return {"type": "Feature", "properties": {"name": name}, "geometry": {"type": "Polygon", "coordinates": [ring]}}

    specimens = [draw_biopsy(look, (448, 448)).pixels for look in ("adenoma", "small cells", "alveoli")]
    lab.add("S1.tiff", np.hstack(specimens), report="", patient="Ann", site="North")
    lab.add("S2.tiff")
    lab.rows |= {"S1.tiff/Zephyrine": {"report": "Colon, biopsy; Tubular adenoma"}, "s1_b": {"report": CARCINOMA}}
    for name in ("T1.tiff", "T2.tiff"):
        lab.add(name, case="Quill-7", site="North")
    lab.add("U1.tiff", case="U")
    lab.add("U2.tiff", np.full((600, 600, 3), 240, np.uint8), case="U")
    (crops := lab.folder / "crops").mkdir()
    (crops / "S1.geojson").write_text(json.dumps([outline("Zephyrine", 0), outline("B", 768), outline("C", 1536)]))
    (crops / "S2.geojson").write_text("{")
    result = lab.curate(crops=crops, test_share=0)

    assert causes(result) == {
        "S1.tiff/C": "no report",
        "S2.tiff": "failed",
        "U1.tiff": "incomplete case",
        "U2.tiff": "inadequate",
    }
    first, second, one, other = (result.members[id] for id in ("S1.tiff/Zephyrine", "S1.tiff/B", "T1.tiff", "T2.tiff"))
    assert (first.name[:-7], first.patient, first.site) == (second.name[:-7], second.patient, one.site)
    assert lab.training_reports()[second.name] == CARCINOMA
    assert set(lab.training_reports()) == {first.name, second.name, one.case}
    assert one.case == other.case
    assert not re.search(rb"Zephyrine|Quill", lab.shared_bytes())

    # With the outlines gone, no slide comes in whole.
    shutil.rmtree(crops)
    assert places(lab.curate()) == places(result)

    # A slide that is cropped later leaves the cohort, and its pieces stay in its split.
    crops.mkdir()
    (crops / "S1.geojson").write_text(json.dumps([outline("D", 0)]))
    lab.rows = {"S1 D": {"report": CARCINOMA}}
    assert lab.curate(test_share=0.9).members["S1.tiff/D"].split == "train"
    assert first.name.encode() not in lab.shared_bytes()


def test_one_scan_with_two_diagnoses_waits_for_a_person(lab):
    shutil.copy(lab.add("a.tiff"), lab.add("b.tiff", report=CARCINOMA))
    assert causes(lab.curate()) == {"a.tiff": "copy", "b.tiff": "copy"}
    lab.fill_in("exclusions.csv", [{"id": "b.tiff", "overrule": "keep"}])
    for _ in range(2):
        assert set(lab.curate().members) == {"b.tiff"}


def test_slides_with_one_report_of_several_specimens_are_asked_about_one_by_one(lab):
    for name in ("a.tiff", "b.tiff"):
        lab.add(name, report="A. Colon, biopsy: Tubular adenoma\nB. Lung, biopsy: Small cell carcinoma")
    lab.curate()
    lab.fill_in(
        "questions.csv", [row | {"answer": CARCINOMA} for row in lab.sheet("questions.csv") if "b." in row["ids"]]
    )
    result = lab.curate()
    assert {id: member.report for id, member in result.members.items()} == {"b.tiff": CARCINOMA}
    assert repr(result) == f"Curation({str(lab.cohort)!r}, train=1, exclusions=1, questions=1)"


def test_long_reports_stop_nothing_and_fit_a_spreadsheets_cells(lab, caplog):
    gross = "\nGross description: " + "Firm and white. " * 2500
    lab.add("long.tiff", report=f"A. Colon, colectomy: Adenocarcinoma\nB. Lymph node, biopsy: No tumor present{gross}")
    lab.add("endless.tiff", report=CARCINOMA + gross * 6)
    with caplog.at_level("INFO"):
        result = lab.curate(test_share=0)
    assert result.members["long.tiff"].report == "Colon, colectomy;\n  Adenocarcinoma"
    assert "take their main tumor: 1." in caplog.text
    assert ["over the limit" in exclusion.reason for exclusion in result.exclusions] == [True]
    assert max(len(cell) for name in ("questions.csv", "key.csv") for cell in lab.sheet(name)[0].values()) <= 32_767
    lab.fill_in("questions.csv", [lab.sheet("questions.csv")[0] | {"answer": CARCINOMA}])
    assert lab.curate().members["endless.tiff"].report == CARCINOMA
    assert "train.json has changed: added" in caplog.text


def test_a_hospitals_own_headings_give_patients_and_sites(lab):
    for name, patient, hospital in (("a", "1", "Bonn"), ("b", "1", "Bonn"), ("c", "2", "Ulm")):
        lab.add(f"{name}.tiff", **{"Patient ID": patient, "Hospital": hospital})
    a, b, c = (member for _, member in sorted(lab.curate(hold_out="Ulm").members.items()))
    assert a.patient == b.patient != c.patient
    assert c.split == "phase2"


@pytest.mark.parametrize("site", ["Koln", "KOELN", "Kö ln", "Klön", ""])
def test_a_slide_that_may_be_from_a_held_out_site_stops_the_run(lab, site):
    lab.add("a.tiff", site="Köln")
    lab.add("b.tiff", site=site)
    with pytest.raises(SlidescribeError, match=f"also has '{site}'" if site else "no site.*b.tiff"):
        lab.curate(hold_out="Köln")
    assert not lab.cohort.exists()


def test_an_outline_of_no_slide_stops_the_run(lab):
    lab.add("S1.tiff")
    (crops := lab.folder / "crops").mkdir()
    (crops / "S1 crop.geojson").write_text("[]")
    with pytest.raises(SlidescribeError, match=r"shared whole: S1 crop\.geojson"):
        lab.curate(crops=crops)
    assert not lab.cohort.exists()


def test_keep_is_offered_only_where_it_helps(lab, cli):
    lab.add("a.tiff", report="Colon, biopsy; Schleimhautpolyp")
    lab.write_table()
    assert "overrule" not in cli("curate", lab.slides, lab.table, "-o", lab.cohort, "--workers", 1).stderr


def test_a_scale_is_asked_for_and_then_holds(lab):
    write_slide(lab.add("a.tiff"), draw_biopsy(size_px=(448, 448)).pixels, mpp=None)
    assert "--mpp" in lab.curate().exclusions[0].reason
    assert lab.curate(mpp=0.46).members["a.tiff"].export.mpp == 0.46
    assert lab.curate(mpp=0.25).members["a.tiff"].export.mpp == 0.46
    lab.rows["a.tiff"]["mpp"] = "0,55"
    assert lab.curate().members["a.tiff"].export.mpp == 0.55


def test_a_cluster_makes_the_same_copies(lab):
    lab.add("a.tiff")
    lab.add("b.tiff")
    lab.add("cut.tiff").write_bytes(b"II*")
    here = lab.curate()
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        there = slidescribe.curate(lab.slides, lab.table, lab.folder / "other", scheduler=cluster.scheduler_address)
    assert causes(there) == {"cut.tiff": "failed"}
    assert set(there.members) == {"a.tiff", "b.tiff"}
    for id, member in there.members.items():
        copy = lab.folder / "other" / member.split / member.name
        assert hashlib.sha256(copy.read_bytes()).hexdigest() == here.members[id].export.sha256


def test_what_would_leak_or_lose_files_is_refused(lab):
    lab.add("a.tiff", site="North")
    model = shutil.copytree(Path(__file__).parents[1] / "stored" / "0.1" / "model", lab.folder / "model")
    for options, cause in (
        ({"private": lab.cohort / "key"}, "one in the other"),
        ({"private": lab.folder / "Cohort" / "key"}, "one in the other"),
        ({"private": model / "key"}, "model folder"),
        ({"crops": lab.folder / "none"}, "not a folder"),
        ({"hold_out": ["Nord"]}, "The sites are North"),
        ({"hold_out": ["North"]}, "nothing to train on"),
        ({"test_share": 10}, "such as 0.1"),
    ):
        with pytest.raises(SlidescribeError, match=cause):
            lab.curate(**options)
    with pytest.raises(SlidescribeError, match="already holds other files"):
        slidescribe.curate(lab.slides, lab.table, lab.slides)
    lab.cohort.mkdir()
    (lab.cohort / "DATA_CARD.md").touch()
    with pytest.raises(SlidescribeError, match="not its private folder"):
        lab.curate()
