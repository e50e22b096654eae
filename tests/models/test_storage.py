import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import slidescribe
from slidescribe.errors import SlidescribeError
from slidescribe.models import storage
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
    assert "| Cancer: sensitivity | Cancer: specificity |" in card
    [prostate] = (counts for counts in load_model(saved).card.by_organ if counts.group == "Prostate")
    assert (prostate.cancers, prostate.cancers_found, prostate.others_cleared) == (40, 40, 20)
    assert "tumor volume is read from" in card


@pytest.mark.parametrize("name", ["member-3/weights.safetensors", "scope.safetensors", "facts.json"])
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


def drafts_of(folder, cases):
    return [draft for draft, _ in draft_cases(load_model(folder), cases)]


def test_a_training_slide_is_known_in_a_case_with_others(new_lab, lab, saved):
    seen, new = new_lab().case("Lung, biopsy", "Carcinoid tumor", name="renamed"), lab.case("Lung, biopsy", "Other")
    together = replace(new, files={"main": new.files["main"] + seen.files["main"]})
    assert [draft.trained_on for draft in drafts_of(saved, [new, together])] == [False, True]


def test_a_private_folder_serves_only_its_own_model_and_goes_when_that_is_replaced(lab, trained, saved, copy, caplog):
    cases, private = lab.cohort(1), copy.with_name("copy-private")
    neighbours = trained.model.neighbours
    other = replace(trained.model, neighbours=replace(neighbours, points=-neighbours.points))
    other.save(copy.with_name("other"))
    copy.with_name("other-private").rename(private)
    assert not drafts_of(copy, cases)[0].similar_cases

    [own], [stale] = saved.with_name("model-private").iterdir(), private.iterdir()
    stale.rename(private / own.name)
    assert not drafts_of(copy, cases)[0].similar_cases
    assert "is not used" in caplog.text

    trained.model.save(copy)
    (private / own.name / ".DS_Store").touch()
    assert drafts_of(copy, cases)[0].similar_cases
    other.save(copy)
    assert [path.name for path in private.iterdir()] == [stale.name]


@pytest.fixture(params=["default", "nearest-neighbour", "rag"])
def released(request, tmp_path):
    """A model of format 1, some features, and the drafts that it wrote for them."""
    if request.param == "default":
        stored = Path(__file__).parents[1] / "stored" / "0.1"
        model, drafts = stored / "model", list(map(json.loads, (stored / "run/drafts.jsonl").read_bytes().splitlines()))
    else:
        stored = Path(__file__).parent / "format_1"
        model, drafts = stored / request.param, json.loads((stored / f"{request.param}.json").read_bytes())
    return shutil.copytree(model, tmp_path / "model"), stored / "features", drafts


def test_a_released_model_drafts_as_it_did_before_and_after_it_is_stripped(released, per_case_tensors):
    model, features, stored = released
    before, fingerprint = slidescribe.report(features, model), load_model(model).fingerprint
    for draft, old in zip(before, stored, strict=True):
        assert (draft.status, draft.best_guess) == (old["status"], old["best_guess"])
        assert draft.confidence == pytest.approx(old["confidence"], abs=0.01)
        assert [case.report for case in draft.similar_cases] == [case["report"] for case in old["similar_cases"]]
    with (model / "README.md").open("a") as card:
        card.write("Ask us before you use it.")
    assert per_case_tensors(model)

    assert [slidescribe.strip(model).changed for _ in range(2)] == [True, False]
    assert not per_case_tensors(model)
    assert (slidescribe.report(features, model), load_model(model).fingerprint) == (before, fingerprint)
    card = (model / "README.md").read_text(encoding="utf-8")
    assert card.endswith("Ask us before you use it.")
    assert "keeps each training case" not in card


def test_a_strip_that_fails_loses_nothing(released, monkeypatch):
    model, features, _ = released
    before = slidescribe.report(features, model)

    def full_disk(*_):
        raise OSError

    for step in (storage.NeighbourIndex, storage.MahalanobisDetector):
        with monkeypatch.context() as patch, pytest.raises(OSError):
            patch.setattr(step, "save", full_disk)
            slidescribe.strip(model)
        assert slidescribe.report(features, model) == before
