import json
import shutil

import pytest

from slidescribe.errors import SlidescribeError
from slidescribe.models.drafting import draft_cases
from slidescribe.models.storage import FORMAT_VERSION, load_model


@pytest.fixture(scope="module")
def saved(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved") / "model"
    trained.model.save(folder)
    return folder


@pytest.fixture
def copy(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "copy")


def test_a_loaded_model_drafts_as_the_saved_one(lab, trained, saved):
    cases = lab.cohort(10)
    before, after = ([draft for draft, _ in draft_cases(model, cases)] for model in (trained.model, load_model(saved)))
    assert before == after


def test_neither_a_model_nor_its_drafts_hold_an_identifier(lab, trained, saved):
    files = [path for path in saved.rglob("*") if path.is_file()]
    assert {path.suffix for path in files} == {".json", ".safetensors", ".md"}
    drafts = (draft.model_dump_json().encode() for draft, _ in draft_cases(trained.model, lab.cohort(10)))
    everything = b"".join([*(path.read_bytes() for path in files), *drafts]).lower()
    assert b"small cell carcinoma" in everything
    for identifier in ("zwicknagl", "8675309", "featherstonhaugh", "quennell", lab.folder.name):
        assert identifier.encode() not in everything


def test_the_card_gives_data_results_and_limits(saved):
    card = (saved / "README.md").read_text(encoding="utf-8")
    for fact in ("202 cases of 202 patients", "1 more were left out", "| Prostate | 60 |", "| Site 5 | 40 |"):
        assert fact in card
    assert "calibrated on held-out hospitals" in card
    assert "tumor volume is read from" in card


@pytest.mark.parametrize("name", ["member-3/weights.safetensors", "memory.safetensors", "facts.json"])
def test_a_damaged_or_missing_file_is_named(copy, name):
    content = bytearray((copy / name).read_bytes())
    content[-2] ^= 1
    (copy / name).write_bytes(content)
    with pytest.raises(SlidescribeError, match=f"copy is damaged.*{name} is not as it was saved"):
        load_model(copy)
    (copy / name).unlink()
    with pytest.raises(SlidescribeError, match=f"{name} is missing"):
        load_model(copy)


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b'{"format_version": 1}', b"\xff\x00"])
def test_a_damaged_manifest_is_named(copy, content):
    (copy / "model.json").write_bytes(content)
    with pytest.raises(SlidescribeError, match=r"damaged \(model\.json"):
        load_model(copy)


def test_a_newer_model_is_refused(copy):
    (copy / "model.json").write_text(json.dumps({"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(SlidescribeError, match="copy is from a newer Slidescribe"):
        load_model(copy)


def test_saving_replaces_a_model_but_never_other_files(trained, copy):
    trained.model.save(copy)
    (copy / "notes.txt").write_text("mine")
    with pytest.raises(SlidescribeError, match=r"notes\.txt"):
        trained.model.save(copy)
    assert load_model(copy).card == trained.model.card
