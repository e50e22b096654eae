"""Slides, sheets and cohorts are known by their content, and never by a name or a file time."""

import os
import shutil

import numpy as np
import pytest

import slidescribe
from slidescribe import SlidescribeError
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.slides.phantoms import draw_biopsy, write_slide

CARCINOMA = "Lung, biopsy;\n  Small cell carcinoma"
UNKNOWN = "Colon, biopsy; Schleimhautpolyp"
BLANK = np.full((600, 600, 3), 240, np.uint8)
OTHER_TISSUE = draw_biopsy(size_px=(448, 448), seed=99).pixels


def next_batch(lab):
    lab.slides, lab.rows = lab.folder / "batch 2", {}
    lab.add("new.tiff", patient="New", site="South")


def assert_refused(lab, cause):
    before = lab.shared_bytes(), (lab.private / "ledger.json").read_bytes()
    with pytest.raises(SlidescribeError, match=cause):
        lab.curate()
    assert before == (lab.shared_bytes(), (lab.private / "ledger.json").read_bytes())


def lose_file_times(lab):
    """Move everything as a plain copy would, which leaves the old sheets the newest."""
    for name in ("cohort", "cohort-private"):
        shutil.copytree(lab.folder / name, lab.folder / "moved" / name, copy_function=shutil.copyfile)
    lab.cohort, lab.private = lab.folder / "moved" / "cohort", lab.folder / "moved" / "cohort-private"
    for sheet in lab.private.glob("*.csv"):
        os.utime(sheet, (1e9, 1e9))


@pytest.mark.parametrize("in_the_same_folder", [False, True])
def test_another_sites_row_does_not_take_a_slide_of_its_name(lab, in_the_same_folder):
    lab.add("S1.tiff", patient="Ann", site="North")
    lab.curate()
    if not in_the_same_folder:
        next_batch(lab)
    lab.rows.pop("S1.tiff", None)
    lab.rows["S1"] = {"report": CARCINOMA, "patient": "Bo", "site": "South"}
    assert_refused(lab, r"S1.tiff \(its patient, site, report\)")
    assert lab.curate(overwrite=True).members["S1.tiff"].report == CARCINOMA


@pytest.mark.parametrize("first", ["", UNKNOWN, "Colon, biopsy; Polyp"])
def test_a_bare_row_does_not_change_a_slide_that_the_run_was_not_given(lab, first):
    lab.add("a.tiff")
    lab.add("S1.tiff", report=first)
    lab.curate()
    next_batch(lab)
    lab.rows["S1"] = {"report": CARCINOMA}
    assert_refused(lab, r"S1.tiff \(its report\)")


def test_the_same_patient_and_site_let_a_row_correct_an_archived_slide(lab):
    lab.add("S1.tiff", patient="007", site="North")
    lab.curate()
    next_batch(lab)
    lab.rows["S1"] = {"report": CARCINOMA, "patient": "7", "site": "north"}
    assert lab.curate().members["S1.tiff"].report == CARCINOMA


def test_another_sites_case_does_not_take_the_slides_of_its_name(lab):
    lab.add("a.tiff", case="C1", patient="Ann", site="North")
    lab.curate()
    next_batch(lab)
    lab.add("b.tiff", report=CARCINOMA, case="C1", patient="Bo", site="South")
    assert_refused(lab, r"a.tiff \(its patient, site, report\)")


@pytest.mark.parametrize("state", ["waiting", "inadequate", "withdrawn"])
def test_a_namesake_does_not_replace_a_slide_that_is_left_out(lab, state):
    lab.add("S1.tiff", BLANK if state == "inadequate" else None, report=UNKNOWN)
    lab.curate()
    if state == "withdrawn":
        lab.fill_in("exclusions.csv", [{"id": "S1", "overrule": "exclude"}])
        lab.curate()
    next_batch(lab)
    lab.add("S1.tiff", OTHER_TISSUE, report=UNKNOWN)
    assert_refused(lab, r"S1.tiff \(its file\)")


def test_a_broken_file_may_be_copied_again_but_only_with_its_row(lab):
    lab.add("S1.tiff").write_bytes(b"II*")
    lab.curate()
    next_batch(lab)
    lab.add("S1.tiff")
    row = lab.rows.pop("S1.tiff")
    assert_refused(lab, r"S1.tiff \(its file\)")
    lab.rows["S1.tiff"] = row
    assert "S1.tiff" in lab.curate().members


def test_a_file_that_took_an_earlier_slides_path_is_not_exported(lab):
    path = lab.add("S1.tiff", report="", patient="Ann", site="North")
    lab.add("a.tiff")
    lab.curate()
    write_slide(path, OTHER_TISSUE)
    next_batch(lab)
    lab.rows["S1"] = {"report": CARCINOMA, "patient": "Ann", "site": "North"}
    [exclusion] = lab.curate().exclusions
    assert "no longer the file" in exclusion.reason


def test_a_keep_is_not_passed_on_to_the_file_that_replaces_a_slide(lab):
    lab.add("a.tiff", BLANK)
    lab.curate()
    lab.fill_in("exclusions.csv", [{"id": "a", "overrule": "keep"}])
    assert lab.curate().members
    lab.add("a.tiff", BLANK - 1)
    assert not lab.curate(overwrite=True).members


@pytest.mark.parametrize("change", ["copied", "renamed", "edited"])
def test_an_old_sheet_revives_no_keep_and_no_answer(lab, change):
    lab.add("blank.tiff", BLANK)
    lab.add("a.tiff", report=UNKNOWN)
    [asked] = lab.curate().questions
    keep, answer = {"id": "blank.tiff", "overrule": "keep"}, {"question": asked.code, "answer": "polyp"}
    lab.fill_in("exclusions.txt", [keep])
    lab.fill_in("questions.txt", [answer])
    assert len(lab.curate().members) == 2
    lab.fill_in("exclusions.csv", [keep | {"overrule": "exclude"}])
    lab.fill_in("questions.csv", [answer | {"answer": "tubular adenoma"}])
    before = lab.curate().members
    assert list(before) == ["a.tiff"]

    lose_file_times(lab)
    if change == "renamed":
        for sheet in lab.private.glob("*.txt"):
            sheet.rename(sheet.with_suffix(".old.txt"))
    if change == "edited":
        lab.fill_in("exclusions.txt", [keep, {"id": "a.tiff", "overrule": ""}])
        lab.fill_in("questions.txt", [answer | {"comment": "German"}])
    assert lab.curate().members == before


def test_a_restored_sheet_takes_no_withdrawal_back(lab, caplog):
    lab.add("blank.tiff", BLANK)
    lab.curate()
    lab.fill_in("exclusions.csv", [lab.sheet("exclusions.csv")[0] | {"overrule": "keep"}])
    lab.curate()
    backup = (lab.private / "exclusions.csv").read_bytes()
    (withdrawn := lab.folder / "withdrawn.txt").write_text("blank")
    lab.curate(exclude=withdrawn)
    (lab.private / "exclusions.csv").write_bytes(backup)
    assert not lab.curate().members
    assert "stays withdrawn" in caplog.text
    lab.fill_in("exclusions.csv", [lab.sheet("exclusions.csv")[0] | {"overrule": "keep"}])
    assert lab.curate().members


def test_no_file_time_chooses_between_two_new_answers(lab):
    lab.add("a.tiff", report=UNKNOWN)
    [asked] = lab.curate().questions
    lab.fill_in("questions.csv", [{"question": asked.code, "answer": "polyp"}])
    write_csv(lab.private / "questions.txt", ["question", "answer"], [[asked.code, "tubular adenoma"]])
    assert_refused(lab, "two new answers")


@pytest.mark.parametrize("first_report", [CARCINOMA, UNKNOWN])
def test_a_private_folder_serves_its_own_cohort_alone(lab, first_report):
    lab.add("a.tiff", report=first_report)
    lab.curate()
    first_slides = lab.slides
    next_batch(lab)
    lab.write_table()
    slidescribe.curate(lab.slides, lab.table, lab.folder / "second", workers=1)
    for slides, output in ((lab.slides, "second"), (lab.slides, "third"), (first_slides, "third")):
        with pytest.raises(SlidescribeError, match="belongs to a cohort that is not in"):
            slidescribe.curate(slides, lab.table, lab.folder / output, private=lab.private)
    assert not (lab.folder / "third").exists()


def test_a_cohort_may_be_moved_and_a_lost_one_is_rebuilt_only_on_purpose(lab):
    lab.add("a.tiff")
    name = lab.curate().members["a.tiff"].name
    lab.cohort = lab.cohort.rename(lab.folder / "renamed")
    assert lab.curate(private=lab.private).members["a.tiff"].name == name
    shutil.rmtree(lab.cohort)
    assert lab.curate(private=lab.private).members["a.tiff"].name == name

    shutil.rmtree(lab.cohort)
    next_batch(lab)
    with pytest.raises(SlidescribeError, match="if that is lost"):
        lab.curate(private=lab.private)
    lab.cohort.mkdir()
    shutil.copy(lab.private / "cases.csv", lab.cohort)
    assert lab.curate(private=lab.private).members["a.tiff"].name == name


def test_an_empty_cell_below_another_patient_leaves_a_known_slide_its_own(lab):
    lab.add("a.tiff", patient="Bo")
    lab.add("b.tiff", patient="Ann")
    lab.add("c.tiff", patient="Cy")
    lab.curate()
    lab.rows["b.tiff"]["patient"] = ""
    assert len({member.patient for member in lab.curate().members.values()}) == 3
