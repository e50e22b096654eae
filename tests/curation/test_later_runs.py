"""What one run was told must hold in the next, until a person says otherwise."""

import csv
import json
import os

import numpy as np
import pytest

import slidescribe
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.workflows import curate as workflow

ADENOMA = "Colon, biopsy;\n  Tubular adenoma"


def crop(lab, slide, piece):
    geometry = {"type": "Polygon", "coordinates": [[[0, 0], [768, 0], [768, 768], [0, 768]]]}
    (crops := lab.folder / "crops").mkdir()
    feature = {"type": "Feature", "properties": {"name": piece}, "geometry": geometry}
    (crops / f"{slide}.geojson").write_text(json.dumps(feature))
    return crops


def test_a_case_named_like_its_patient_stays_with_that_patient(lab):
    lab.add("a.tiff", case="1007", patient="1007")
    lab.add("b.tiff", case="1007b", patient="1007")
    assert len({(member.patient, member.split) for member in lab.curate(test_share=0.5).members.values()}) == 1


def test_a_site_outlasts_its_row_and_its_leading_zero(lab):
    lab.add("TCGA-AA-0001-01.tiff", site="North")
    lab.add("TCGA-BB-0002-01.tiff", site="07")
    before = lab.curate(hold_out=["07"]).members
    lab.rows = {}
    lab.add("new.tiff", site="7")
    after = dict(lab.curate().members)
    new = after.pop("new.tiff")
    assert after == before
    assert (new.split, new.site) == ("phase2", before["TCGA-BB-0002-01.tiff"].site)


def test_a_case_takes_a_correction_and_can_be_parted(lab):
    lab.add("a.tiff", case="C")
    lab.add("b.tiff", case="C")
    case = lab.curate(test_share=0).members["a.tiff"].case
    lab.rows = {"C": {"report": ADENOMA}}
    lab.curate()
    assert lab.training_reports() == {case: ADENOMA}
    lab.rows = {"b": {"report": "Colon, biopsy; Polyp", "case": "b"}}
    a, b = (lab.curate().members[id].name for id in ("a.tiff", "b.tiff"))
    assert lab.training_reports() == {a: ADENOMA, b: "Colon, biopsy;\n  Polyp"}


def test_a_slide_cropped_later_keeps_its_patient_site_and_scale(lab):
    lab.add("a.tiff", patient="Ann", site="North", mpp="0.55")
    whole = lab.curate().members["a.tiff"]
    lab.rows = {"a_A": {"report": ADENOMA}}
    piece = lab.curate(crops=crop(lab, "a", "A")).members["a.tiff/A"]
    assert (piece.patient, piece.site, piece.export.mpp) == (whole.patient, whole.site, 0.55)


def test_a_withdrawal_takes_every_name_and_tells_of_a_wrong_one(lab, caplog):
    lab.add("a.tiff", report="")
    lab.rows["a_A"] = {"report": ADENOMA}
    lab.add("b.tiff", case="C")
    lab.add("c.tiff", case="C")
    lab.add("d.tiff")
    case = lab.curate(crops=crop(lab, "a", "A")).members["b.tiff"].case
    (withdrawn := lab.folder / "withdrawn.txt").write_text(f"a_A\n{case}\ndd.tiff")
    assert set(lab.curate(exclude=withdrawn).members) == {"d.tiff"}
    assert "exclude nothing now: dd." in caplog.text
    lab.fill_in("exclusions.csv", [{"id": "a_A", "overrule": "keep"}])
    assert set(lab.curate().members) == {"a.tiff/A", "d.tiff"}
    assert "takes back the withdrawal of a.tiff/A" in caplog.text


def test_a_patient_is_withdrawn_by_either_name_and_for_good(lab, caplog):
    for name, patient in (("1", "007"), ("2", "007"), ("3", "Ann"), ("4", "1")):
        lab.add(f"{name}.tiff", patient=patient)
    (withdrawn := lab.folder / "withdrawn.txt").write_text(f"7\n{lab.curate().members['3.tiff'].patient}")
    assert set(lab.curate(exclude=withdrawn).members) == {"4.tiff"}
    assert "exclude nothing" not in caplog.text
    lab.add("5.tiff", patient="007")
    assert set(lab.curate().members) == {"4.tiff"}
    withdrawn.write_text("1")
    with pytest.raises(slidescribe.SlidescribeError, match="both a patient and another patient's slide"):
        lab.curate(exclude=withdrawn)


def test_a_case_id_withdraws_its_slides_and_the_others_of_their_barcodes(lab):
    for name, case_id in (("TCGA-A1-0001-01Z", "P1"), ("TCGA-A1-0001-02Z", "P2"), ("local", "P1"), ("other", "P3")):
        lab.add(f"{name}.tiff", case_id=case_id)
    (withdrawn := lab.folder / "withdrawn.txt").write_text("P1")
    assert set(lab.curate(exclude=withdrawn).members) == {"other.tiff"}


@pytest.mark.parametrize("setting", [{"seed": 2}, {"test_share": 0.2}])
def test_a_setting_that_moves_nobody_says_so(lab, caplog, setting):
    lab.add("a.tiff")
    for same in ({"seed": 1}, {"seed": 1, "test_share": 0.1}, {}):
        lab.curate(**same)
    assert "started again" not in caplog.text
    lab.curate(**setting)
    assert "started again" in caplog.text


def test_late_patients_and_changed_references_are_told_of(lab, caplog):
    lab.add("a.tiff")
    lab.add("b.tiff")
    tested, name = next((id, m.name) for id, m in lab.curate(test_share=0.5).members.items() if m.split == "phase1")
    lab.curate()
    assert "has changed" not in caplog.text
    lab.rows[tested]["report"] = ADENOMA
    lab.curate()
    assert f"phase1.json has changed: corrected {name}" in caplog.text
    lab.rows = {id: row | {"patient": "Ann"} for id, row in lab.rows.items()}
    lab.curate()
    assert f"removed {name}" in caplog.text
    assert f"{tested}. A cohort that has not been shared can be started again" in caplog.text


@pytest.mark.parametrize("with_table", [False, True])
def test_scores_go_by_the_patients_and_sites_that_came_later(lab, with_table):
    for name, patient in zip("abcde", "AAABC", strict=True):
        lab.add(f"{name}.tiff", patient=patient, case="C" if name in "ab" else name)
    lab.curate(test_share=0.6)
    lab.rows = {id: row | {"site": "North"} for id, row in lab.rows.items()}
    tested = [member for member in lab.curate().members.values() if member.split == "phase1"]
    reference, cases = lab.private / "references" / "phase1.json", lab.cohort / "cases.csv" if with_table else None
    [scores] = slidescribe.score(reference, reference, cases=cases)
    assert {(c.pair.id, c.pair.patient, c.pair.site) for c in scores.per_case} == {
        (m.case, m.patient, "02") for m in tested
    }

    write_csv(lab.folder / "ours.csv", ["id", "report"], {(member.case, ADENOMA) for member in tested})
    (config := lab.folder / "challenge.toml").write_text(
        ('cases = "cohort/cases.csv"\n' if with_table else "") + 'metric = "clinical"\ntraining = "cohort/train.json"\n'
        'teams.Us.One = "ours.csv"\n'
        'phases.One = { weight = 1, reference = "cohort-private/references/phase1.json" }'
    )
    slidescribe.leaderboard(config, lab.folder / "board")
    with (lab.folder / "board" / "by_case.csv").open(encoding="utf-8-sig", newline="") as file:
        assert {row["site"] for row in csv.DictReader(file)} == {"02"}


def test_an_untouched_copy_undoes_no_correction(lab, caplog):
    lab.add("a.tiff", report="Colon, biopsy; Schleimhautpolyp")
    [asked] = lab.curate().questions
    write_csv(copy := lab.folder / "answered.csv", ["question", "answer"], [[asked.code, "polyp"]])
    lab.curate(answers=copy)
    lab.fill_in("questions.csv", [{"question": asked.code, "answer": "tubular adenoma"}])
    for _ in range(2):
        assert lab.curate(answers=copy).members["a.tiff"].report == ADENOMA
    assert "from 'polyp' to 'tubular adenoma'" in caplog.text


def test_an_overrule_counts_in_a_copy_that_is_older_than_the_sheet(lab):
    lab.add("blank.tiff", np.full((600, 600, 3), 240, np.uint8))
    lab.curate()
    lab.fill_in("exclusions.txt", [{"id": "blank.tiff", "overrule": "Keep."}])
    os.utime(lab.private / "exclusions.txt", (1e9, 1e9))
    lab.fill_in("exclusions.csv", lab.sheet("exclusions.csv"))
    assert set(lab.curate().members) == {"blank.tiff"}


def test_sheets_that_are_saved_during_a_run_are_not_written_over(lab, monkeypatch, caplog):
    lab.add("a.tiff", report="Colon, biopsy; Schleimhautpolyp")
    lab.add("b.tiff")
    [asked] = lab.curate().questions

    def publish_while_people_work(*arguments, publish=workflow.publish):
        lab.fill_in("questions.csv", [{"question": asked.code, "answer": "tubular adenoma"}])
        lab.fill_in("exclusions.csv", [{"id": "b.tiff", "overrule": "exclude"}])
        publish(*arguments)

    with monkeypatch.context() as patched:
        patched.setattr(workflow, "publish", publish_while_people_work)
        lab.curate()
    assert {id: member.report for id, member in lab.curate().members.items()} == {"a.tiff": ADENOMA}
    assert caplog.text.count("was saved during this run") == 2
