"""A cohort whose ledger has format 1 keeps what was decided. `make_format_1.py` wrote it, and it is never rewritten."""

import csv
import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from slidescribe import SlidescribeError
from slidescribe.cases.ids import match_key

EXCLUDED = {"exclude", "exclude-known", "exclude-whole", "late-exclude"}
ADENOMA = "Colon, biopsy;\n  Tubular adenoma"
LATE = {
    "late-wording": f"{ADENOMA} with low grade dysplasia",
    "late-rewritten": "Rectum, biopsy;\n  Tubular adenoma",
    "late-specimens": "Colon, biopsy;\n  No tumor present",
}


@pytest.fixture
def old(lab):
    shutil.copytree(Path(__file__).with_name("format_1"), lab.folder, dirs_exist_ok=True)
    with lab.table.open(encoding="utf-8-sig", newline="") as file:
        for row in csv.DictReader(file):
            lab.add(row["id"], report=row["report"], patient=row["patient"])
    return lab


def published(lab):
    files = {"train": lab.cohort / "train.json", "phase1": lab.private / "references" / "phase1.json"}
    return {(split, one["id"], one["report"]) for split, path in files.items() for one in json.loads(path.read_text())}


def outcomes(result):
    left_out = {exclusion.id: exclusion.cause for exclusion in result.exclusions}
    both = left_out | {id: member.report for id, member in result.members.items()}
    return {id.removesuffix(".tiff"): outcome for id, outcome in both.items()}


def answer(lab, text, words):
    [row] = [row for row in lab.sheet("questions.csv") if text in row["text"]]
    lab.fill_in("questions.csv", [{"question": row["question"], "answer": words}])


def change_ledger(lab, change):
    ledger = json.loads((path := lab.private / "ledger.json").read_text())
    change(ledger)
    path.write_text(json.dumps(ledger))


def test_every_kind_of_answer_holds_and_additions_are_told_of(old, caplog):
    before = published(old)
    for _ in range(2):
        now = outcomes(old.curate())
        assert before < published(old)
        assert {name for name in now if now[name] == "excluded by a pathologist"} == EXCLUDED
        assert now.items() >= (LATE | {"open": "waiting for a pathologist"}).items()
    assert "has changed: added" in caplog.text
    assert not any(word in caplog.text for word in ("corrected", "removed", "fit no report"))


def test_answers_hold_for_slides_that_come_later(old):
    for name in ("exclude", "exclude-known", "drop", "wording", "rewritten", "keep"):
        old.add(f"new-{name}.tiff", report=old.rows[f"{name}.tiff"]["report"], patient=f"new-{name}")
    now = outcomes(old.curate())
    assert all(now[name] == now[name.removeprefix("new-")] for name in now)


def test_an_earlier_answer_or_report_can_still_be_changed(old, caplog):
    old.curate()
    answer(old, "consent withdrawn", "drop")
    assert outcomes(old.curate())["exclude"] == ADENOMA
    answer(old, "Diagnosis: Colon", ADENOMA)
    old.rows["plain.tiff"]["report"] = "Colon, biopsy; Polyp"
    now = outcomes(old.curate())
    assert (now["rewritten"], now["plain"]) == (ADENOMA, "Colon, biopsy;\n  Polyp")
    assert "has changed: corrected" in caplog.text


@pytest.mark.parametrize("has_its_exclusions", [True, False])
def test_nothing_comes_back_or_is_replaced_where_no_answer_fits_any_more(old, has_its_exclusions):
    change_ledger(old, lambda ledger: ledger.update(answers={f"x{c}": a for c, a in ledger["answers"].items()}))
    (old.private / "questions.csv").unlink()
    if not has_its_exclusions:
        (old.private / "exclusions.csv").unlink()
    before = published(old)
    now = outcomes(old.curate())
    assert before <= published(old)
    expected = "excluded by a pathologist" if has_its_exclusions else "waiting for a pathologist"
    assert {now[name] for name in EXCLUDED - {"late-exclude"}} == {expected}


def test_an_excluded_report_that_is_reworded_waits_to_be_confirmed(old):
    old.rows["exclude.tiff"]["report"] = "Colon, biopsy: tubular adenoma, 3 mm"
    assert "unconfirmed" in {question.kind for question in old.curate().questions}
    answer(old, "3 mm", "keep")
    assert outcomes(old.curate())["exclude"] == ADENOMA


@pytest.fixture
def exported(lab):
    """The cohort of `make_format_1_slides.py`, without its sources and its file times, and a next batch."""
    stored = Path(__file__).with_name("format_1_slides")
    shutil.copytree(stored, lab.folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    lab.add("new.tiff", patient="1007")
    return lab


def test_stored_slides_lose_their_padding_and_keep_their_names_and_splits(exported, caplog):
    before = {row["original id"]: row for row in exported.sheet("key.csv")}
    old = before["padded.tiff"]
    path = exported.cohort / old["split"] / old["name"]
    pixels = tifffile.imread(path).astype(int)

    def greenest():
        with tifffile.TiffFile(path) as tiff:
            tiles = np.array([tile for tile, *_ in tiff.pages[0].segments()], int)
        return (tiles[..., 1] - tiles[..., 0]).max()

    assert greenest() > 150
    members = exported.curate().members
    assert greenest() < 80
    assert abs(tifffile.imread(path) - pixels).mean() < 1
    assert f"written again (1): {old['name']}" in caplog.text
    assert hashlib.sha256(path.read_bytes()).hexdigest() in (exported.cohort / "checksums.sha256").read_text()
    for id in ("padded.tiff", "new.tiff"):
        assert (members[id].split, members[id].patient) == (old["split"], old["patient"])
    caplog.clear()
    assert exported.curate().members == members
    assert "written again" not in caplog.text


def test_a_stored_turned_copy_leaves_the_later_split_and_an_old_keep_stays_dead(exported):
    splits = {row["original id"]: row["split"] for row in exported.sheet("key.csv")}
    trained, tested = sorted(["upright.tiff", "turned.tiff"], key=splits.get, reverse=True)
    assert (splits[trained], splits[tested]) == ("train", "phase1")
    result = exported.curate()
    assert {one.id: one.cause for one in result.exclusions} == {tested: "copy", "blank.tiff": "withdrawn"}
    assert result.members[trained].split == "train"


def test_a_stored_slide_is_told_from_its_namesake(exported):
    exported.add("blank.tiff")
    with pytest.raises(SlidescribeError, match="another slide by the name of blank"):
        exported.curate()


def test_an_answer_that_fits_no_report_is_told_of(lab, caplog):
    lab.add("a.tiff")
    lab.curate()
    lab.fill_in("questions.csv", [{"question": "q0123456789ab", "answer": "exclude"}])
    lab.curate()
    assert "fit no report, and change nothing now: q0123456789ab" in caplog.text


def test_a_stored_slide_that_lacks_tissue_of_its_source_is_written_again(lab, caplog):
    for name in ("whole.tiff", "halved.tiff"):
        lab.add(name)
    first = lab.curate()
    for id, member in first.members.items():
        area_mm2 = member.export.tissue_mm2 / (2 if id == "halved.tiff" else 1)
        stored = member.export.model_copy(update={"version": 1, "tissue_mm2": area_mm2, "copied_share": 0})
        first.folders.record(match_key(id)).write_text(stored.model_dump_json(by_alias=True))
    halved = first.members["halved.tiff"]
    assert lab.curate().members["halved.tiff"] == halved
    assert f"written again (1): {halved.name}" in caplog.text


def test_a_slide_whose_suffix_was_unknown_keeps_its_name(lab):
    lab.add("a.tiff").rename(lab.slides / "a.qptiff")
    lab.rows = {"a.qptiff": lab.rows["a.tiff"]}
    first = lab.curate()
    first.folders.record("a").rename(first.folders.record("a.qptiff"))
    ledger = lab.private / "ledger.json"
    ledger.write_text(ledger.read_text().replace('"a"', '"a.qptiff"'))
    change_ledger(lab, lambda stored: stored.update(version=1, known_sheets={}))
    assert lab.curate().members == first.members
    assert len(list(lab.cohort.rglob("*.tiff"))) == 1
