"""What an earlier version stored must open whole. `make.py` wrote these folders, and they are never rewritten."""

import json
import shutil
from pathlib import Path

import h5py
import pytest

import slidescribe
from slidescribe.runs.run import read_run


@pytest.fixture(params=["0.1"])
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).parent / request.param, tmp_path / "stored")


def test_the_model_drafts_its_features_as_it_did(stored):
    before = [json.loads(line) for line in (stored / "run" / "drafts.jsonl").read_bytes().splitlines()]
    now = slidescribe.report(stored / "features", stored / "model")
    assert [(d.id, d.status, d.best_guess) for d in now] == [(d["id"], d["status"], d["best_guess"]) for d in before]
    assert [d.confidence for d in now] == pytest.approx([d["confidence"] for d in before], abs=0.01)


def test_the_run_opens_with_its_evidence(stored):
    run = read_run(stored / "run")
    shown = json.loads((stored / "run" / "reports.json").read_bytes())
    assert [{"id": draft.id, "report": draft.report} for draft in run.drafts] == shown
    lines = (stored / "run" / "drafts.jsonl").read_bytes().splitlines()
    assert [draft.model_dump(mode="json", exclude_unset=True) for draft in run.drafts] == [*map(json.loads, lines)]
    assert all(run.evidence(draft.id).boxes_px.shape[1] == 3 for draft in run.drafts)


def test_the_review_stands(stored):
    slidescribe.export(stored / "run", stored / "reviewed.json", to="submission", reviewed=True)
    reviewed = {entry["id"]: entry["report"] for entry in json.loads((stored / "reviewed.json").read_bytes())}
    assert reviewed == json.loads((stored / "corrected.json").read_bytes())


@pytest.mark.parametrize("is_replaced", [False, True])
def test_the_review_outlives_drafting_again_but_only_for_the_same_tissue(stored, is_replaced):
    if is_replaced:
        with h5py.File(stored / "features" / "PHANTOM_0100.h5", "r+") as file:
            del file.attrs["slidescribe"]
            file["features"][:] = file["features"][:][:, ::-1]
    (stored / "ids.csv").write_text("id,case\nPHANTOM_0100,PHANTOM_0100.tiff\n")
    for _ in range(2):
        slidescribe.report(stored / "features", stored / "model", stored / "run", cases=stored / "ids.csv")
        first, *_ = slidescribe.export(stored / "run", stored / "all.json", to="json")
        assert first.is_signed is not is_replaced
