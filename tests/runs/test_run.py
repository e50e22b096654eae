import json
from pathlib import Path

import numpy as np
import pytest

from slidescribe.cases.case import Case, Source
from slidescribe.errors import SlidescribeError
from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.draft import Draft, Evidence, Status
from slidescribe.runs.run import ModelRef, RunOutput, RunSetup, read_run

ID = "../odd/é\N{LINE SEPARATOR}1.svs"
TEXT = "Breast, biopsy;\n  Ductal carcinoma in situ\n  - Type: Solid and papillary\n  - Nuclear grade: Low"
MODEL = ModelRef(name="model", recipe="default", fingerprint="abc")


@pytest.fixture
def setup(tmp_path):
    case = Case(ID, (Source(ID, Path("a.svs"), 0.25),), "p1")
    return RunSetup(MODEL, load_vocabulary(), {ID: case}, {ID: tmp_path / "a.svs"})


@pytest.fixture
def draft(setup):
    return Draft(id=ID, status=Status.CONFIDENT, report=TEXT, fields=parse(TEXT, setup.vocabulary).report)


def test_a_run_reads_back_as_it_was_written(tmp_path, setup, draft):
    boxes_px = np.array([[0, 0, 448], [448, 0, 448]])
    evidence = Evidence(np.zeros(2, "i4"), boxes_px, {"a/b": np.float32([0.25, 1])}, {"share": np.array([False, True])})
    RunOutput(tmp_path / "run").write(setup, [(draft, evidence)])

    run = read_run(tmp_path / "run")
    assert (run.drafts, run.cases, run.slides) == ((draft,), setup.cases, setup.slides)
    kept = run.evidence(ID)
    assert kept.boxes_px.tolist() == boxes_px.tolist()
    assert (kept.support["a/b"].tolist(), kept.counted["share"].tolist()) == ([0.25, 1], [False, True])
    assert json.loads((tmp_path / "run" / "reports.json").read_text()) == [{"id": ID, "report": TEXT}]


def test_a_stopped_run_is_not_mistaken_for_a_finished_one(tmp_path, setup, draft):
    def stopped():
        yield draft, None
        raise KeyboardInterrupt

    RunOutput(tmp_path).write(setup, [(draft, None)])
    with pytest.raises(KeyboardInterrupt):
        RunOutput(tmp_path).write(setup, stopped())
    with pytest.raises(SlidescribeError, match="stopped part way"):
        read_run(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("run.json", '{"format_version": 99}', "newer"),
        ("run.json", "{", "damaged"),
        ("drafts.jsonl", "{}", "damaged"),
        ("drafts.jsonl", "", "damaged"),
    ],
)
def test_a_newer_or_damaged_run_is_refused(tmp_path, setup, draft, name, content, cause):
    RunOutput(tmp_path).write(setup, [(draft, None)])
    (tmp_path / name).write_text(content)
    with pytest.raises(SlidescribeError, match=cause):
        read_run(tmp_path)


@pytest.mark.parametrize("kept_bytes", [0, 3, 100])
def test_damaged_evidence_is_named(tmp_path, setup, draft, kept_bytes):
    run = RunOutput(tmp_path).write(setup, [(draft, Evidence(np.zeros(2, "i4"), None, {}, {}))])
    [path] = tmp_path.glob("evidence/*")
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(SlidescribeError, match="damaged"):
        run.evidence(ID)


def test_another_models_drafts_are_kept(tmp_path, setup, draft):
    RunOutput(tmp_path).write(setup, [(draft, None)])
    with pytest.raises(SlidescribeError, match="another model"):
        RunOutput.checked(tmp_path, MODEL.model_copy(update={"fingerprint": "other"}), [ID], overwrite=False)
