import json
import shutil

import h5py
import numpy as np
import pytest

import slidescribe
from slidescribe import SlidescribeError
from slidescribe.runs.run import read_run
from slidescribe.slides.phantoms import draw_biopsy, write_slide


def test_from_features_to_a_scored_submission(cli, feature_cohort, feature_model, tmp_path):
    result = cli("report", feature_cohort / "test", "-m", feature_model, "-o", tmp_path / "run")
    assert "--to submission" in result.stderr.splitlines()[-1]
    line = json.loads((tmp_path / "run" / "drafts.jsonl").read_text().splitlines()[0])
    assert line.keys() >= {"id", "status", "report", "best_guess", "confidence", "reason", "fields"}

    cli("export", tmp_path / "run", "--to", "submission", "-o", tmp_path / "submission.json")
    scored = cli("score", feature_cohort / "test.json", tmp_path / "run", tmp_path / "submission.json", "--json")
    assert [(scores["exact"], scores["rouge"]) for scores in json.loads(scored.stdout)] == [(1, 1), (1, 1)]


def test_a_bad_slide_fails_alone(cli, phantoms, slide_model, tiny_encoder, tmp_path):
    good = next(phantoms.test.iterdir())
    write_slide(tmp_path / "unscaled.tiff", draw_biopsy().pixels, mpp=None)
    write_slide(tmp_path / "blank.tiff", np.full((900, 900, 3), 242, np.uint8))
    (tmp_path / "cut.tiff").write_bytes(good.read_bytes()[:9000])
    slides = [tmp_path / f"{name}.tiff" for name in ("missing", "unscaled", "blank", "cut")]

    cli("report", *slides, good, "-m", slide_model, "-o", tmp_path / "run", "--encoder", tiny_encoder, code=1)
    run = read_run(tmp_path / "run")
    *bad, drafted = run.drafts
    assert [draft.status for draft in bad] == ["failed", "failed", "inadequate", "failed"]
    for draft, cause in zip(bad, ["missing.tiff", "--mpp", "tissue", "cut short"], strict=True):
        assert cause in draft.report
        assert draft.best_guess is None
    assert (drafted.id, run.slides[good.name]) == (good.name, good)
    assert drafted.best_guess


def test_a_case_with_an_unread_slide_is_never_confident(feature_cohort, feature_model, draw_features, tmp_path):
    for name in ("a1", "b1", "c1"):
        draw_features(tmp_path / "in" / f"{name}.h5", 1, 500)
    with h5py.File(tmp_path / "in" / "b2.h5", "w") as file:
        file["features"] = np.zeros((0, 12), "f4")
    (tmp_path / "in" / "c2.h5").write_bytes(b"damaged")
    (tmp_path / "cases.csv").write_text("id,case\na1,A\nb1,B\nb2,B\nc1,C\nc2,C\n")
    whole, partial, broken = slidescribe.report(tmp_path / "in", feature_model, cases=tmp_path / "cases.csv")
    assert [draft.status for draft in (whole, partial, broken)] == ["confident", "uncertain", "failed"]
    assert partial.best_guess == whole.best_guess != partial.report
    assert partial.warnings[-1].startswith("b2: ")


def test_training_cases_are_marked(feature_cohort, feature_model):
    files = [feature_cohort / "train" / "s0.h5", feature_cohort / "test" / "s90.h5"]
    assert [draft.trained_on for draft in slidescribe.report(files, feature_model)] == [True, False]


def test_a_given_organ_holds_where_the_table_gives_none(feature_cohort, feature_model, tmp_path):
    (tmp_path / "cases.csv").write_text("id,organ\ns92,stomach\n")
    drafts = slidescribe.report(feature_cohort / "test", feature_model, organ="lung", cases=tmp_path / "cases.csv")
    assert [draft.fields.organ for draft in drafts] == ["Lung", "Lung", "Stomach", "Lung", "Lung", "Lung"]


@pytest.mark.parametrize(("made_with", "cause"), [({"encoder": "virchow"}, "virchow"), ({"width": 20}, "20")])
def test_other_features_are_refused(feature_model, draw_features, tmp_path, made_with, cause):
    with pytest.raises(SlidescribeError, match=f"do not fit the model.*{cause}"):
        slidescribe.report(draw_features(tmp_path / "a.h5", 0, **made_with), feature_model)


def test_features_that_name_no_encoder_pass_with_a_warning(feature_model, draw_features, tmp_path, caplog):
    (draft,) = slidescribe.report(draw_features(tmp_path / "a.h5", 0, 500), feature_model)
    assert "Small cell" in draft.best_guess
    assert "only their width was checked" in caplog.text


def test_a_model_of_other_tools_features_refuses_slides(phantoms, feature_model):
    with pytest.raises(SlidescribeError, match="features"):
        slidescribe.report(phantoms.test, feature_model)


@pytest.mark.parametrize(("options", "cause"), [({"organ": "Lnug-ish"}, "Lung, Stomach"), ({"also": {"x": "."}}, "x")])
def test_a_wrong_call_is_refused(feature_cohort, feature_model, monkeypatch, options, cause):
    monkeypatch.chdir(feature_cohort / "test")
    with pytest.raises(SlidescribeError, match=cause):
        slidescribe.report(".", feature_model, **options)


def test_a_run_is_continued_but_nothing_in_it_is_lost(feature_cohort, feature_model, tmp_path):
    one, every, run = feature_cohort / "test" / "s90.h5", feature_cohort / "test", tmp_path / "run"
    slidescribe.report(one, feature_model, run)
    (run / "notes.txt").write_text("mine")
    assert len(slidescribe.report(every, feature_model, run)) == 6
    with pytest.raises(SlidescribeError, match=r"s91.*--overwrite"):
        slidescribe.report(one, feature_model, run)
    assert len(slidescribe.report(one, feature_model, run, overwrite=True)) == 1
    assert (run / "notes.txt").read_text() == "mine"
    assert len(list(run.glob("evidence/*"))) == 1


def test_someones_reports_are_not_overwritten(feature_cohort, feature_model, tmp_path):
    shutil.copy(feature_cohort / "test.json", tmp_path / "reports.json")
    with pytest.raises(SlidescribeError, match=r"already has a reports\.json"):
        slidescribe.report(feature_cohort / "test", feature_model, tmp_path)


def test_nothing_that_names_cases_is_written_into_a_model(feature_cohort, feature_model, phantoms, tmp_path):
    features, reports, model = feature_cohort / "train", feature_cohort / "train.json", tmp_path / "model"
    shutil.copytree(feature_model, model)
    before = set(tmp_path.rglob("*"))
    for call in (
        lambda: slidescribe.report(features, model, model),
        lambda: slidescribe.report(features, model, model / "run"),
        lambda: slidescribe.compare(features, reports, model),
        lambda: slidescribe.train(features, reports, model / "second"),
        lambda: slidescribe.score(reports, reports, per_case=model / "cases.csv"),
        lambda: slidescribe.leaderboard("challenge.toml", model / "board"),
        lambda: slidescribe.demo(model / "demo"),
        lambda: slidescribe.embed(phantoms.test, model / "features"),
        lambda: slidescribe.inspect(phantoms.test, model / "qc"),
        lambda: slidescribe.train(features, reports, tmp_path / "new", features=tmp_path / "new" / "features"),
    ):
        with pytest.raises(SlidescribeError, match="into the model folder"):
            call()
    assert set(tmp_path.rglob("*")) == before


def test_an_encoder_is_chosen_inside_a_folder(feature_model, tmp_path):
    (tmp_path / "patches").mkdir()
    with h5py.File(tmp_path / "patches" / "a.h5", "w") as file:
        file["features/virchow"] = np.zeros((4, 20), "f4")
        file["features/uni_v1"] = np.tile(6 * np.eye(12, dtype="f4")[0], (4, 1))
    (draft,) = slidescribe.report(tmp_path / "patches::uni_v1", feature_model)
    assert "Small cell" in draft.best_guess


def test_a_missing_folder_is_named_though_it_has_a_dot(feature_model, tmp_path):
    with pytest.raises(SlidescribeError, match=r"0\.5mpp does not exist"):
        slidescribe.report(tmp_path / "0.5mpp", feature_model)


@pytest.mark.parametrize(
    ("table", "warning"),
    [("id,organ\n90,lung\n", "no row for any input, such as s90"), ("id,tissue\ns90,lung\n", "says nothing")],
)
def test_a_case_table_that_has_no_effect_is_warned_of(feature_cohort, feature_model, tmp_path, caplog, table, warning):
    (tmp_path / "cases.csv").write_text(table)
    slidescribe.report(feature_cohort / "test", feature_model, cases=tmp_path / "cases.csv")
    assert warning in caplog.text


def test_a_run_inside_its_input_is_no_input(feature_cohort, feature_model, tmp_path):
    features = shutil.copytree(feature_cohort / "test", tmp_path / "features")
    first, second = (slidescribe.report(features, feature_model, features / "run") for _ in range(2))
    assert [draft.id for draft in second] == [draft.id for draft in first]
    for folder, kind in ((features / "run", "a run"), (feature_model, "a model")):
        with pytest.raises(SlidescribeError, match=f"holds {kind}"):
            slidescribe.report(folder, feature_model)


def test_slides_that_a_folder_of_features_hides_are_named(feature_cohort, feature_model, tmp_path, caplog):
    features = shutil.copytree(feature_cohort / "test", tmp_path / "features")
    (features / "scans").mkdir()
    for name in ("s90.svs", "never-embedded.svs"):
        (features / "scans" / name).touch()
    slidescribe.report(features, feature_model)
    assert "never-embedded.svs" in caplog.text
    assert "s90" not in caplog.text


def test_a_model_one_level_away_is_pointed_to(feature_cohort, feature_model):
    for near in (feature_model / "model.json", feature_model / "member-1", feature_model.parent):
        with pytest.raises(SlidescribeError, match=f"Did you mean {feature_model}"):
            slidescribe.report(feature_cohort / "test", near)


def test_a_loaded_model_drafts_an_array_as_it_does_its_file(feature_cohort, feature_model):
    model, path = slidescribe.load_model(feature_model), feature_cohort / "test" / "s90.h5"
    drafts = slidescribe.report(path, model)
    with h5py.File(path) as file:
        draft = model.draft(file["features"][:].tolist())
    assert (draft.report, draft.confidence) == (drafts[0].report, drafts[0].confidence)
    assert slidescribe.score({"s90": draft.best_guess}, drafts)[0].exact == 1
    with pytest.raises(SlidescribeError, match="width 5, not 12"):
        model.draft(np.ones((3, 5)))
    for table in (drafts, drafts.to_dataframe()):
        with pytest.raises(SlidescribeError, match="a model's drafts"):
            slidescribe.train(path, table, feature_cohort / "never")
