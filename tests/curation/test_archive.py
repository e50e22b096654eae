"""Curating an archive as it was exported."""

import json

import numpy as np
import pytest

from slidescribe.slides.phantoms import draw_biopsy

TWO_PARTS = "A. Colon, biopsy: Tubular adenoma.\nB. Stomach, biopsy: Chronic gastritis."


@pytest.fixture
def add(lab):
    def add(accession, report, *tails, **pixels):
        for tail in tails:
            lab.add(f"{accession}_{tail}.tiff", pixels.get(tail))
            del lab.rows[f"{accession}_{tail}.tiff"]
        lab.rows[accession] = {"report": report}

    return add


def diagnoses(result):
    return {id.removesuffix(".tiff"): member.diagnosis for id, member in result.members.items()}


def immunostained():
    density = 255 - draw_biopsy(size_px=(896, 896), seed=5).pixels[..., 1:2].astype(float)
    return (255 - density * [0.6, 0.85, 1.1]).clip(0, 255).astype(np.uint8)


def test_each_part_is_a_case_and_an_accession_lies_in_one_split(lab, add):
    for number in range(1000, 1004):
        add(f"S24-0{number}", TWO_PARTS, "A1_L1", "A1_L2", "B1_L1")
    result = lab.curate(test_share=0.5)
    assert not result.questions and not result.exclusions and result.counts == {"train": 6, "phase1": 6}
    one, two, three = (result.members[f"S24-01000_{tail}.tiff"] for tail in ("A1_L1", "A1_L2", "B1_L1"))
    assert one.case == two.case != three.case and (one.patient, one.split) == (three.patient, three.split)
    assert (one.diagnosis, three.diagnosis) == ("tubular adenoma", "chronic gastritis")
    assert b"S24" not in lab.shared_bytes()
    assert lab.curate().members == result.members


def test_an_immunostain_costs_its_case_nothing(lab, add):
    add("S24-01007", TWO_PARTS, "A1_L1", "A1_p63", "B1_L1", "B1_L2", B1_L2=immunostained())
    result = lab.curate()
    assert diagnoses(result).keys() == {"S24-01007_A1_L1", "S24-01007_B1_L1"}
    assert [one.cause for one in result.exclusions] == ["another stain"] * 2
    lab.fill_in(
        "exclusions.csv", [row | {"overrule": "keep" * ("p63" in row["id"])} for row in lab.sheet("exclusions.csv")]
    )
    assert diagnoses(lab.curate())["S24-01007_A1_p63"] == "tubular adenoma"


def test_a_later_slide_joins_its_part_and_a_corrected_row_reaches_it(lab, add):
    add("S24-01007", TWO_PARTS, "A1_L1")
    assert [(one.id, one.cause) for one in lab.curate().exclusions] == [("S24-01007_B", "no slide")]
    add("S24-01007", TWO_PARTS.replace("Tubular adenoma", "Hyperplastic polyp"), "A1_L2")
    assert list(diagnoses(lab.curate()).values()) == ["hyperplastic polyp"] * 2
    assert not lab.curate(exclude=["S24-01007"]).members


def test_only_what_cannot_be_read_is_asked_and_an_answer_is_proposed(lab, add):
    add("S24-01007", f"{TWO_PARTS}\nC. Prostate, biopsy: Adenocarcinoma, Gleason 3+4=8.", "A1", "B1", "C1")
    add("S24-01008", TWO_PARTS, "HE")
    add("S24-01009", TWO_PARTS.replace("Chronic gastritis", "Chronic gastritis with zorbling malformoma"), "A1", "B1")
    assert diagnoses(lab.curate()).keys() == {"S24-01007_A1", "S24-01007_B1", "S24-01009_A1"}
    rows = {row["ids"].removesuffix(".tiff"): row for row in lab.sheet("questions.csv")}
    assert "score 7 (3+4)" in rows["S24-01007_C1"]["proposed"] and rows["S24-01008_HE"]["proposed"] == "Part A"
    answers = {"S24-01007_C1": "Accept", "S24-01008_HE": "b", "S24-01009_B1": "drop"}
    lab.fill_in("questions.csv", [row | {"answer": answers[id]} for id, row in rows.items()])
    found = diagnoses(lab.curate())
    assert "adenocarcinoma" in found["S24-01007_C1"]
    assert found["S24-01008_HE"] == found["S24-01009_B1"] == "chronic gastritis"


def test_most_parts_of_written_biopsy_reports_raise_no_question(lab, add, shared_data):
    parts = 0
    for row in json.loads((shared_data / "archive" / "biopsy_reports.json").read_text()):
        tails = [f"{part['part'][0]}-1" for part in row["parts"]]
        add(row["id"].replace("/", "-"), row["report"], *tails)
        parts += len(tails)
    assert len(lab.curate().members) >= 0.9 * parts
