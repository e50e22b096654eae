"""Confirming the labels that `train` held back, from a training through the page to the next training."""

import json
import re

import h5py
import numpy as np
import pytest
from playwright.sync_api import expect

import slidescribe
from slidescribe import SlidescribeError
from slidescribe.cases.spreadsheet import write_csv

CONFIRMED = "model-private/confirmed-labels.json"
REPORTS = {
    "core.tiff": "Colon, biopsy: Tubular adenoma, zebroma.\nSigned by <b>Dr Zwicknagl</b>",
    "a.tiff": "A. Colon, biopsy: Hyperplastic polyp.\nB. Stomach, biopsy: Adenocarcinoma.",
    "b.tiff": "",
    "headless": "Chronic gastritis",
    "plain": "Lung, biopsy: Small cell carcinoma",
    "other": "Lung, biopsy: No tumor present",
}


def write_features(path, seed):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file["features"] = np.random.default_rng(seed).normal(size=(10, 12)).astype("f4")


@pytest.fixture
def train(tmp_path):
    for number, id in enumerate(REPORTS):
        write_features(tmp_path / "features" / f"{id}.h5", number)

    def run(reports=REPORTS, **options):
        write_csv(tmp_path / "reports.csv", ["id", "report"], reports.items())
        arguments = tmp_path / "features", tmp_path / "reports.csv", tmp_path / "model"
        return slidescribe.train(*arguments, recipe="constant", overwrite=True, **options)

    return run


def confirmed(tmp_path):
    return {row["id"]: row["report"] for row in json.loads((tmp_path / CONFIRMED).read_bytes())}


def decide(client, id, verdict, **more):
    view = client.get("/api/case", params={"id": id}).json()
    seen = {"case": id, "draft_hash": view["draft_hash"], "after": view["row"]["number"] or None}
    return client.post("/api/decisions", json=seen | {"verdict": verdict, "reviewer": "Dr Ito"} | more)


def test_two_people_confirm_labels_beside_the_slides_and_a_model_learns_them(
    train, serve, visit_together, slide_folder, tmp_path
):
    assert train().labels.held_back == 4
    link = serve(tmp_path / "model-private", slides=slide_folder).url
    ito, rao = visit_together(link, "a.tiff")
    ito.locator(".row", has_text="core.tiff").click()
    expect(ito.locator(".original")).to_have_text(REPORTS["core.tiff"])
    expect(ito.locator(".original mark").first).to_contain_text("zebroma")
    expect(ito.locator("#view")).to_have_attribute("data-shows", "picture")
    expect(ito.get_by_role("button", name="Confirm", exact=True)).to_be_enabled()
    ito.keyboard.press("a")

    expect(rao.get_by_role("button", name="Confirm", exact=True)).to_have_count(0)  # No part is guessed.
    rao.keyboard.press("1")
    expect(rao.get_by_label("Report text")).to_have_value(re.compile("Hyperplastic polyp$"))
    expect(rao.locator(".original")).to_be_in_viewport()
    rao.keyboard.press("Control+Enter")
    expect(ito.locator("#tally")).to_have_text("2 of 4 reviewed")
    ito.locator(".row", has_text="b.tiff").click()
    expect(ito.locator("h1")).to_have_text("b.tiff")
    ito.keyboard.press("r")
    ito.keyboard.press("Enter")
    expect(rao.locator(".row", has_text="b.tiff")).to_contain_text("Left out")

    assert "zebroma" not in str(confirmed(tmp_path))
    training = train(add_reports=tmp_path / CONFIRMED)
    assert (training.labels.read, training.labels.held_back) == (4, 2)
    assert {"tubular adenoma", "hyperplastic polyp"} <= training.card.diagnoses["Colon"].keys()
    expect(ito.locator("#tally")).to_have_text("1 of 2 reviewed")
    assert confirmed(tmp_path).keys() == {"core.tiff", "a.tiff"}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Chronic gastritis", "no organ"),
        ("Stomach, biopsy; Zebra tumor", "not understood"),
        ("polyp " * 40_000, "limit"),
    ],
    ids=["no organ", "unknown", "too long"],
)
def test_what_would_be_held_back_again_is_not_saved(train, serve, connect, tmp_path, text, cause):
    train()
    client = connect(serve(tmp_path / "model"))
    assert cause in decide(client, "headless", "corrected", report=text, ignore_warnings=True).json()["detail"]
    assert decide(client, "headless", "accepted").status_code == 400
    assert not (tmp_path / CONFIRMED).exists()


def test_a_label_is_withdrawn_by_undo_and_by_a_change_of_its_report(train, serve, connect, tmp_path):
    train()
    client = connect(serve(tmp_path / "model-private"))
    for verdict, ids in (("accepted", ["core.tiff"]), ("reopened", []), ("accepted", ["core.tiff"])):
        decide(client, "core.tiff", verdict).raise_for_status()
        assert list(confirmed(tmp_path)) == ids
    train(REPORTS | {"core.tiff": "Colon, biopsy: Zebroma"})
    assert client.get("/api/case", params={"id": "core.tiff"}).json()["row"]["has_lapsed"]
    assert confirmed(tmp_path) == {}


def test_an_archives_part_is_marked_in_its_report_and_its_label_goes_to_that_part_alone(serve, connect, tmp_path):
    for number, part in enumerate("ABC"):
        write_features(tmp_path / "features" / f"S24-01007_{part}1.h5", number)
    report = "A. Colon, biopsy: Hyperplastic polyp.\nB. Colon, biopsy: Tubular adenoma, zebroma."
    write_csv(tmp_path / "export.csv", ["Accession", "Final Diagnosis"], [["S24-01007", report]])
    arguments = tmp_path / "features", tmp_path / "export.csv", tmp_path / "model"
    slidescribe.train(*arguments, recipe="constant")
    client = connect(serve(tmp_path / "model"))
    known, absent = (client.get("/api/case", params={"id": f"S24-01007_{part}"}).json() for part in "BC")
    assert "".join(text for text, _ in known["passages"]) == report
    assert "".join(text for text, kind in known["passages"] if kind).endswith("Colon, biopsy: Tubular adenoma, zebroma")
    assert (absent["best_guess"], [one["parts"] for one in absent["alternatives"]]) == (None, [["A"], ["B"]])

    decide(client, "S24-01007_B", "accepted").raise_for_status()
    training = slidescribe.train(*arguments, recipe="constant", overwrite=True, add_reports=tmp_path / CONFIRMED)
    assert training.card.diagnoses == {"Colon": {"hyperplastic polyp": 1, "tubular adenoma": 1}}


def test_a_part_that_is_not_understood_is_offered_no_other_parts_label(serve, connect, tmp_path):
    for number, part in enumerate("AB"):
        write_features(tmp_path / "features" / f"S24-01007_{part}1.h5", number)
    export = {"S24-01007": "A. Colon, biopsy: Hyperplastic polyp.\nB. Colon, biopsy: Zebroma."}
    training = slidescribe.train(tmp_path / "features", export, tmp_path / "model", recipe="constant")
    view = connect(serve(training)).get("/api/case", params={"id": "S24-01007_B"}).json()
    assert (view["best_guess"], view["alternatives"]) == (None, [])


def test_a_contradiction_is_proposed_with_its_grade_group_worked_out(train, serve, connect, tmp_path):
    train(REPORTS | {"b.tiff": "Prostate, biopsy: Adenocarcinoma, Gleason 4+4, grade group 2"})
    view = connect(serve(tmp_path / "model")).get("/api/case", params={"id": "b.tiff"}).json()
    assert (view["best_guess"]["text"].endswith("(4+4), grade group 4"), view["alternatives"]) == (True, [])


def test_a_report_that_is_too_long_is_still_listed_and_shown(train, serve, connect, tmp_path):
    train(REPORTS | {"b.tiff": "polyp " * 40_000})
    view = connect(serve(tmp_path / "model-private")).get("/api/case", params={"id": "b.tiff"}).json()
    assert (view["row"]["group"], view["passages"][0][0][:11], view["best_guess"]) == ("Too long", "polyp polyp", None)


def test_a_folder_with_nothing_to_confirm_says_so(train, serve, tmp_path):
    train({id: REPORTS[id] for id in ("plain", "other")})
    with pytest.raises(SlidescribeError, match="No label was held back"):
        serve(tmp_path / "model")
    (tmp_path / "model-private" / "held-back.json").write_text("[")
    with pytest.raises(SlidescribeError, match=r"damaged.*train"):
        serve(tmp_path / "model-private")
