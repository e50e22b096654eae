import json
import logging
import shutil

import h5py
import pytest
from filelock import FileLock

import slidescribe
from slidescribe import SlidescribeError


def test_the_command_names_what_it_skips_and_shows_held_out_results(cli, feature_cohort, tmp_path):
    features = shutil.copytree(feature_cohort / "train", tmp_path / "features")
    (features / "s1.h5").write_bytes(b"damaged")
    (features / "s2.h5").unlink()
    reports = [entry for entry in json.loads((feature_cohort / "train.json").read_text()) if entry["id"] != "s3.svs"]
    (tmp_path / "reports.json").write_text(json.dumps(reports))
    (tmp_path / "withdrawn.txt").write_text("s4.svs\n")

    options = ["-o", tmp_path / "model", "--exclude", tmp_path / "withdrawn.txt"]
    result = cli("train", features, tmp_path / "reports.json", *options, code=1)
    assert "Inputs with no report are skipped (1): s3" in result.stderr
    assert "Reports with no input are skipped (1): s2.svs" in result.stderr
    assert "each case alone" in result.stderr
    assert "s1.h5 is damaged" in result.stdout
    assert "Held-out patients" in result.stdout
    assert "Trained on 86 cases" in result.stdout
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("spoilt", ["features", "coords"])
def test_non_finite_numbers_are_a_failure(feature_cohort, tmp_path, spoilt):
    features = shutil.copytree(feature_cohort / "train", tmp_path / "features")
    with h5py.File(features / "s1.h5", "r+") as file:
        file.pop("coords", None)
        file["coords"] = [[224.0 * number, 0.0] for number in range(len(file["features"]))]
        file[spoilt][0, 0] = float("nan")
    training = slidescribe.train(features, feature_cohort / "train.json", tmp_path / "model", recipe="constant")
    assert training.failed == [id for id, why in training.left_out if "non-finite" in why] != []


def test_a_finished_model_is_not_replaced_unasked(feature_cohort, feature_model):
    with pytest.raises(SlidescribeError, match="--overwrite"):
        slidescribe.train(feature_cohort / "train", feature_cohort / "train.json", feature_model)


def test_a_folder_of_other_files_is_never_replaced(feature_cohort, tmp_path):
    (tmp_path / "thesis.txt").write_text("years of work")
    with pytest.raises(SlidescribeError, match=r"thesis\.txt"):
        slidescribe.train(feature_cohort / "train", feature_cohort / "train.json", tmp_path, overwrite=True)


def test_two_trainings_do_not_share_a_folder(feature_cohort, tmp_path):
    with FileLock(tmp_path / ".model-unfinished" / "lock"), pytest.raises(SlidescribeError, match="Another training"):
        slidescribe.train(feature_cohort / "train", feature_cohort / "train.json", tmp_path / "model")


@pytest.mark.parametrize(
    ("reports", "cause"),
    [
        ([{"id": "other", "report": "Lung, biopsy; Adenocarcinoma"}], "No input has a report.*PHANTOM_0001.*other"),
        ([{"id": "PHANTOM_0001", "report": "a"}, {"id": "PHANTOM_0001.tiff", "report": "b"}], "duplicate ids"),
    ],
)
def test_mistakes_are_found_before_any_slide_is_embedded(phantoms, tmp_path, reports, cause):
    (tmp_path / "reports.json").write_text(json.dumps(reports))
    with pytest.raises(SlidescribeError, match=cause):
        slidescribe.train(phantoms.train, tmp_path / "reports.json", tmp_path / "model")
    assert [path.name for path in tmp_path.iterdir()] == ["reports.json"]


def test_further_reports_add_cases_and_correct_others(cli, feature_cohort, tmp_path):
    first, new = (json.loads((feature_cohort / f"{split}.json").read_text()) for split in ("train", "test"))
    corrected = {"id": first[0]["id"].upper(), "report": "Breast, biopsy; Fibroadenoma"}
    (tmp_path / "reviewed.json").write_text(json.dumps([*new, corrected]))
    inputs = feature_cohort / "train", feature_cohort / "test", feature_cohort / "train.json"
    cli("train", *inputs, "--add-reports", "reviewed.json", "--recipe", "constant", "-o", "model", cwd=tmp_path)
    card = json.loads((tmp_path / "model" / "facts.json").read_text())["card"]
    assert (card["cases"], card["diagnoses"]["Breast"]) == (len(first) + len(new), {"fibroadenoma": 1})


def test_drafts_are_no_labels(feature_cohort, feature_model, tmp_path):
    slidescribe.report(feature_cohort / "test", feature_model, tmp_path / "run")
    for drafts in (tmp_path / "run", tmp_path / "run" / "reports.json"):
        with pytest.raises(SlidescribeError, match="no labels"):
            slidescribe.train(feature_cohort / "test", drafts, tmp_path / "model")


def test_features_made_on_the_way_are_kept_and_reused(phantoms, slide_model, tiny_encoder, caplog):
    caplog.set_level(logging.INFO)
    kept = slide_model.with_name("model-features")
    slidescribe.embed(phantoms.train, kept, encoder=str(tiny_encoder))
    assert "44 of 44 slides are already embedded" in caplog.text


def test_an_encoder_for_finished_features_is_said_to_be_unused(feature_cohort, tmp_path, caplog):
    inputs = feature_cohort / "test", feature_cohort / "test.json"
    training = slidescribe.train(*inputs, tmp_path / "model", recipe="Constant", encoder="virchow2")
    assert "--encoder is not used" in caplog.text
    assert (training.card.recipe, training.card.features) == ("constant", "12 features a tile from uni_v1")


@pytest.mark.parametrize(("id", "cure"), [("D:\\scans\\s1.svs", "without its folder"), ("Ann", "column named case")])
def test_ids_that_match_no_input_get_their_own_cure(feature_cohort, tmp_path, id, cure):
    (tmp_path / "r.json").write_text(json.dumps([{"id": id, "report": "Lung, biopsy; Adenocarcinoma"}]))
    (tmp_path / "cases.csv").write_text("id,patient\ns1.h5,Ann\n")
    with pytest.raises(SlidescribeError, match=cure):
        slidescribe.train(feature_cohort / "train", tmp_path / "r.json", tmp_path / "m", cases=tmp_path / "cases.csv")
