"""Slides are known by their content, and patients by one key: whatever they are named, nothing is taken for another."""

import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile
from filelock import FileLock

import slidescribe
from slidescribe import SlidescribeError
from slidescribe.errors import CaseError
from slidescribe.features.bag import Provenance
from slidescribe.features.compatibility import commonest_kind, require_compatible
from slidescribe.features.file import FeatureFile
from slidescribe.runs.reviews import Reviews, Ruling, Verdict
from slidescribe.runs.run import RunOutput, RunSetup, read_run
from slidescribe.slides.phantoms import draw_biopsy, write_slide
from slidescribe.web.slide_cache import SlideCache

CANCER, BENIGN = 0, 1


def accept_first(run_folder):
    run = read_run(run_folder)
    ruling = Ruling(Verdict.ACCEPTED, run.drafts[0].best_guess, "Dr Ito")
    Reviews(run.folder).add(ruling, run.drafts[0], run.model.fingerprint, after=None)


def exported(run_folder):
    slidescribe.export(run_folder, run_folder / "fhir.json", to="fhir")
    resource = json.loads((run_folder / "fhir.json").read_bytes())["entry"][0]["resource"]
    return resource["status"], resource["conclusion"]


@pytest.fixture
def accepted(feature_model, draw_features, tmp_path):
    """Draft the case A again. Its one benign slide has been accepted."""
    draw_features(tmp_path / "in" / "a1.h5", BENIGN, 500)
    (tmp_path / "cases.csv").write_text("id,case\na1,A\na2,A\na3,A\n")

    def draft():
        slidescribe.report(tmp_path / "in", feature_model, tmp_path / "run", cases=tmp_path / "cases.csv")
        return exported(tmp_path / "run")

    draft()
    accept_first(tmp_path / "run")
    return draft


@pytest.mark.parametrize("names", [("a2", "a3"), ("a1",)], ids=["added", "replaced"])
def test_a_decision_does_not_stand_for_slides_that_the_reviewer_never_saw(accepted, draw_features, tmp_path, names):
    for seed, name in enumerate(names):
        draw_features(tmp_path / "in" / f"{name}.h5", CANCER, 600 + seed)
    status, conclusion = accepted()
    assert status == "preliminary"
    assert "mall cell" in conclusion
    assert [decision.verdict for decision in Reviews(tmp_path / "run").history("A")] == ["accepted"]


def test_a_decision_stands_for_its_slides_in_any_file(accepted, tmp_path):
    with h5py.File(tmp_path / "in" / "a1.h5") as file:
        np.save(tmp_path / "in" / "a2.npy", file["features"][:])
    (tmp_path / "in" / "a1.h5").unlink()
    assert accepted()[0] == "final"


def test_features_that_are_replaced_in_place_with_the_same_size_and_time_are_noticed(accepted, draw_features, tmp_path):
    before = (path := tmp_path / "in" / "a1.h5").stat()
    shutil.copyfile(draw_features(tmp_path / "other.h5", CANCER), path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (path.stat().st_ino, path.stat().st_size) == (before.st_ino, before.st_size)
    assert accepted()[0] == "preliminary"


def plain_slide(path, seed):
    """Uncompressed, so that every one has the same size, and with the same time."""
    pixels = np.ascontiguousarray(draw_biopsy().pixels[:: 1 if seed else -1])
    tifffile.imwrite(path, pixels, tile=(256, 256), resolution=(20_000, 20_000), resolutionunit="CENTIMETER")
    os.utime(path, (1e9, 1e9))
    return path


def test_a_replaced_slide_of_the_same_size_and_time_is_noticed(slide_model, tiny_encoder, tmp_path):
    slide, run = plain_slide(tmp_path / "a.tiff", 0), tmp_path / "run"
    slidescribe.report(slide, slide_model, run, encoder=str(tiny_encoder))
    cache = SlideCache.of_run(read_run(run), {"a.tiff": slide}, None)
    assert cache.pyramid("a.tiff")

    size = slide.stat().st_size
    assert plain_slide(slide, 1).stat().st_size == size
    with pytest.raises(CaseError, match="not the slide that was drafted"):
        cache.pyramid("a.tiff")
    with pytest.raises(SlidescribeError, match="another slide of that name"):
        slidescribe.report(slide, slide_model, run, encoder=str(tiny_encoder))


def test_emptying_a_wrong_scale_does_not_keep_its_features(tiny_encoder, tmp_path):
    write_slide(tmp_path / "a.tiff", draw_biopsy().pixels, mpp=0.5)

    def embed(cell, **options):
        (tmp_path / "cases.csv").write_text(f"id,mpp\na,{cell}\n")
        arguments = {"encoder": str(tiny_encoder), "cases": tmp_path / "cases.csv", **options}
        return slidescribe.embed(tmp_path / "a.tiff", tmp_path / "features", **arguments)[0].record.slide_mpp

    assert embed("1") == 1
    with pytest.raises(SlidescribeError, match=r"no table gives now.*--overwrite"):
        embed("")
    assert embed("", overwrite=True) == 0.5


def test_mixed_encoders_are_not_hidden_by_files_that_name_none(feature_cohort, draw_features, tmp_path):
    encoders = ["uni_v1"] * 3 + ["virchow"] * 2 + [None] * 7
    for number, encoder in enumerate(encoders):
        draw_features(tmp_path / "in" / f"s{number}.h5", number % 3, number, encoder=encoder)
    training = slidescribe.train(tmp_path / "in", feature_cohort / "train.json", tmp_path / "model", recipe="constant")
    assert sorted(training.failed) == ["s3", "s4"]


def test_mixed_scales_are_not_hidden_by_files_that_state_none():
    scales = [0.5] * 3 + [0.25] * 2 + [None] * 7
    files = [FeatureFile("a", Path("a.h5"), 1, 4, None, Provenance(mpp=mpp)) for mpp in scales]
    with pytest.raises(CaseError, match=r"0.25 µm/px, not 0.5"):
        require_compatible(*commonest_kind(files), files[3])


def compared(feature_cohort, tmp_path, features, **tables):
    for name, rows in tables.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(rows))
    arguments = {"recipes": "constant", "test": tmp_path / "test.json"}
    comparison = slidescribe.compare(features, tmp_path / "train.json", tmp_path / "out", **arguments)
    return json.loads((comparison.models["constant"] / "facts.json").read_bytes())["card"]["cases"]


def test_a_test_patient_leaves_training_however_the_number_is_written_or_the_file_named(feature_cohort, tmp_path):
    features = shutil.copytree(feature_cohort / "train", tmp_path / "features")
    rows = json.loads((feature_cohort / "train.json").read_bytes())
    training = [row | {"patient": f"{number:03}"} for number, row in enumerate(rows[:12])]
    shutil.copy(features / "s5.h5", features / "copy.h5")
    test = [rows[20] | {"patient": "1"}, rows[21] | {"patient": 2.0}, rows[5] | {"id": "copy", "patient": "900"}]
    assert compared(feature_cohort, tmp_path, features, train=training, test=test) == 12 - 3


def test_two_reports_at_once_lose_no_draft(feature_cohort, feature_model, tmp_path):
    files, run = sorted((feature_cohort / "test").iterdir()), tmp_path / "run"
    run.mkdir()
    # Both find the folder empty before either can write.
    with ThreadPoolExecutor(2) as pool, FileLock(run / ".lock"):
        slidescribe.report(files, feature_model, tmp_path / "whole")
        whole = read_run(tmp_path / "whole")
        attempts = []
        for draft in whole.drafts[:2]:
            output = RunOutput.checked(run, whole.model, [draft.id], overwrite=True)
            setup = RunSetup(whole.model, whole.vocabulary, {draft.id: whole.cases[draft.id]}, {})
            attempts.append(pool.submit(output.write, setup, [(draft, None)]))
    [written] = [attempt.result() for attempt in attempts if not attempt.exception()]
    [error] = filter(None, (attempt.exception() for attempt in attempts))
    assert "another command meanwhile" in str(error)
    assert read_run(run).drafts == written.drafts


def test_a_users_own_evidence_folder_is_left_alone(feature_cohort, feature_model, tmp_path):
    (tmp_path / "evidence").mkdir()
    mine = [tmp_path / "evidence" / name for name in ("mine.npz", f"{'a' * 24}.npz")]
    for path in mine:
        path.write_text("mine")
    slidescribe.report(feature_cohort / "test", feature_model, tmp_path)
    slidescribe.report(feature_cohort / "test" / "s90.h5", feature_model, tmp_path, overwrite=True)
    assert [path.read_text() for path in mine] == ["mine", "mine"]


@pytest.mark.parametrize(("to", "name"), [("csv", "a.csv"), ("fhir", "a.json"), ("html", "a.html"), ("json", "a.json")])
def test_an_export_replaces_only_itself_unedited(accepted, feature_cohort, feature_model, tmp_path, to, name):
    run, output = tmp_path / "run", tmp_path / name
    slidescribe.report(feature_cohort / "test", feature_model, tmp_path / "other")
    slidescribe.export(tmp_path / "other", output, to=to)
    with pytest.raises(SlidescribeError, match=r"another source.*--overwrite"):
        slidescribe.export(run, output, to=to)

    accept_first(tmp_path / "other")
    slidescribe.export(tmp_path / "other", output, to=to)
    assert b"Dr Ito" in output.read_bytes()
    output.write_bytes(edited := output.read_bytes().replace(b"Dr Ito", b"Dr Roy"))
    with pytest.raises(SlidescribeError, match=r"edited.*--overwrite"):
        slidescribe.export(tmp_path / "other", output, to=to)
    assert output.read_bytes() == edited


@pytest.mark.parametrize("typed", ["Carcinoid", 'a "stray" quote'])
def test_drafting_again_keeps_an_edit_to_the_runs_reports(accepted, tmp_path, typed):
    path = tmp_path / "run" / "reports.json"
    path.write_text(json.dumps(json.loads(path.read_bytes())))
    accepted()
    path.write_text(edited := path.read_text().replace("No tumor present", typed))
    with pytest.raises(SlidescribeError, match=r"reports.json that was edited.*--overwrite"):
        accepted()
    assert path.read_text() == edited


def test_a_copy_of_a_runs_confident_drafts_is_no_truth(accepted, tmp_path):
    assert read_run(tmp_path / "run").drafts[0].status == "confident"
    copy = shutil.copy(tmp_path / "run" / "reports.json", tmp_path / "truth.json")
    with pytest.raises(SlidescribeError, match="a model's drafts"):
        slidescribe.train(tmp_path / "in", copy, tmp_path / "model", cases=tmp_path / "cases.csv")


def test_a_models_own_submission_is_no_truth(feature_cohort, feature_model, tmp_path):
    slidescribe.report(feature_cohort / "test", feature_model, tmp_path / "run")
    slidescribe.export(tmp_path / "run", tmp_path / "submission.json", to="submission")
    assert {tuple(row) for row in json.loads((tmp_path / "submission.json").read_bytes())} == {("id", "report")}
    (tmp_path / "truth.json").write_text((tmp_path / "submission.json").read_text(), "utf-16", newline="\r\n")
    slidescribe.export(tmp_path / "truth.json", tmp_path / "truth.csv", to="csv")
    for name in ("submission.json", "truth.json", "truth.csv"):
        with pytest.raises(SlidescribeError, match="a model's drafts"):
            slidescribe.train(feature_cohort / "test", tmp_path / name, tmp_path / "model")


def test_file_names_that_are_not_utf_8_are_drafted(cli, phantoms, slide_model, tiny_encoder, tmp_path):
    folder = tmp_path / os.fsdecode(b"Z\xfcrich")
    folder.mkdir()
    shutil.copy(next(phantoms.test.iterdir()), folder / os.fsdecode(b"M\xfcller.tiff"))
    (folder / os.fsdecode(b"Br\xe9al.svs")).write_text("damaged")
    (tmp_path / "cases.csv").write_text("id,patient\nMüller,7\n", "utf-8")
    arguments = ["-m", slide_model, "--encoder", tiny_encoder, "--cases", tmp_path / "cases.csv"]
    cli("report", folder, "-o", folder / "run", *arguments, code=1)

    run = read_run(folder / "run")
    assert [(draft.id, draft.status == "failed") for draft in run.drafts] == [
        ("Bréal.svs", True),
        ("Müller.tiff", False),
    ]
    assert (run.cases["Müller.tiff"].patient, run.slides["Müller.tiff"].is_file()) == ("7", True)
    for to, name in (("csv", "a.csv"), ("html", "a.html"), ("fhir", "a.json"), ("geojson", "qupath")):
        assert slidescribe.export(folder / "run", folder / name, to=to)


def test_a_dead_link_among_feature_folders_is_named(feature_cohort, feature_model, tmp_path):
    features = shutil.copytree(feature_cohort / "test", tmp_path / "features")
    (features / "batch-2").symlink_to(tmp_path / "unmounted")
    with pytest.raises(SlidescribeError, match=r"batch-2.*cannot be reached"):
        slidescribe.report(features, feature_model)
