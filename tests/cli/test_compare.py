import csv
import json
import shutil
from dataclasses import astuple

import h5py
import numpy as np
import pytest
import torch
from filelock import FileLock
from typer.testing import CliRunner

import slidescribe
from slidescribe.cli.app import app
from slidescribe.errors import SlidescribeError
from slidescribe.models import training
from slidescribe.runs.run import read_run
from slidescribe.workflows.compare import _choose, compare
from slidescribe.workflows.train import train

REPORTS = ["Lung, biopsy;\n  Small cell carcinoma", "Stomach, endoscopic biopsy;\n  Chronic gastritis"]
SPLITS = {"train": range(24), "phase1": range(24, 30), "phase2": range(30, 34)}
ALWAYS = {"default", "constant", "nearest-neighbour"}


def write_reports(path, numbers):
    path.write_text(json.dumps([{"id": f"s{n}", "report": REPORTS[n % 3 == 0]} for n in numbers]))
    return path


def table(path):
    with path.open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def ranking(folder):
    return {row["team"]: row for row in table(folder / "ranking.csv")}


def folds_of(folder):
    folds = {}
    for row in table(folder / "split.csv"):
        folds.setdefault(row["fold"], set()).add(int(row["id"][1:]))
    return folds


@pytest.fixture(scope="module")
def compared(cli, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compare")
    (folder / "features").mkdir()
    for split, numbers in SPLITS.items():
        write_reports(folder / f"{split}.json", numbers)
        for number in numbers:
            with h5py.File(folder / "features" / f"s{number}.h5", "w") as file:
                file["features"] = np.random.default_rng(number).normal(6 * (number % 3 == 0), size=(4, 8)).astype("f4")
    result = cli(
        *("compare", "features", "train.json", "-o", "out", "--recipes", "Tree-of-Experts, vqa"),
        *("--test", "phase1.json", "--weight", "1", "--test", "phase2.json", "--weight", "4"),
        *("--language-model", "vqa=./no/such/folder"),
        cwd=folder,
        code=1,
    )
    return folder, result


@pytest.fixture
def folder(compared, tmp_path):
    """A copy of a finished comparison, with its inputs."""
    return shutil.copytree(compared[0], tmp_path / "moved")


@pytest.fixture
def trained(monkeypatch):
    """The recipes that were trained, in order."""
    names, train_model = [], training.train_model

    def noting(cases, vocabulary, settings):
        names.append(settings.recipe)
        return train_model(cases, vocabulary, settings)

    monkeypatch.setattr(training, "train_model", noting)
    return names


def again(folder, recipes="tree-of-experts", tests=("phase1", "phase2"), **options):
    test = [folder / f"{name}.json" for name in tests]
    return compare(folder / "features", folder / "train.json", folder / "out", recipes=recipes, test=test, **options)


def test_the_chosen_the_default_and_the_floors_are_ranked_with_intervals_and_times(compared):
    folder, result = compared
    rows = ranking(folder / "out")
    assert rows.keys() == ALWAYS | {"tree-of-experts"}
    assert float(rows["tree-of-experts"]["final"]) == 1
    floor = {heading: float(value) for heading, value in rows["constant"].items() if value[:1].isdigit()}
    assert floor["final"] == pytest.approx(0.2 * floor["phase1"] + 0.8 * floor["phase2"], abs=1e-3)
    assert floor["low"] < floor["final"] < floor["high"]
    assert floor["Training (s)"] > 0 and floor["Drafting (ms a case)"] > 0
    page = (folder / "out" / "leaderboard.html").read_text(encoding="utf-8")
    assert all(text in page and text in result.stdout for text in ("tree-of-experts", "Training (CPU s)"))
    assert "no report" not in result.stderr


def test_a_recipe_that_cannot_train_is_named_and_stops_no_other(compared):
    assert "vqa is not ranked: ./no/such/folder is neither a folder nor a hub id" in compared[1].stderr


def test_a_recipe_that_runs_out_of_memory_is_named_and_the_others_are_ranked(folder, monkeypatch):
    def full(*_):
        raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")

    shutil.rmtree(folder / "out" / "tree-of-experts")
    monkeypatch.setattr(training, "train_model", full)
    assert "ran out of memory on" in again(folder).failed_recipes["tree-of-experts"]
    assert set(ranking(folder / "out")) == ALWAYS
    assert "tree-of-experts is not ranked: " in (folder / "out" / "leaderboard.html").read_text(encoding="utf-8")
    with pytest.raises(SlidescribeError, match="Training ran out of memory on"):
        train(folder / "features", folder / "train.json", folder / "model")


@pytest.mark.parametrize("failing", [{"default"}, ALWAYS - {"constant"}])
def test_the_default_recipe_fails_like_any_other(failing, folder, monkeypatch):
    def full_for_some(cases, vocabulary, settings):
        if settings.recipe in failing:
            raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")
        return train_model(cases, vocabulary, settings)

    train_model = training.train_model
    monkeypatch.setattr(training, "train_model", full_for_some)
    monkeypatch.chdir(folder)
    result = CliRunner().invoke(app, "compare features train.json -o new --recipes default", catch_exceptions=False)
    assert result.exit_code == 1
    assert set(ranking(folder / "new")) == ALWAYS - failing
    assert "default is not ranked: The recipe default ran out of memory" in result.output
    assert ("paired by patient" in result.output) == (len(ALWAYS - failing) > 1)


def test_where_every_recipe_fails_the_cause_is_an_error(folder, monkeypatch):
    def refuse(*_):
        raise SlidescribeError("These features will not do.")

    monkeypatch.setattr(training, "train_model", refuse)
    with pytest.raises(SlidescribeError, match="default, for one: These features will not do"):
        again(folder, overwrite=True)


def test_finished_work_is_not_done_again_even_after_moving(folder, trained):
    before = ranking(folder / "out")
    again(folder, weight=[0.2, 0.8])
    assert ranking(folder / "out") == before
    board = again(folder, "rag", ["phase2"], language_model={"rag": "none"}).board
    assert trained == ["rag"]
    assert {standing.name for standing in board.standings} == ALWAYS | {"rag"}


def test_a_stopped_training_continues_and_its_time_says_so(folder, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    shutil.rmtree(folder / "out" / "tree-of-experts")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "make_card", interrupt)
        again(folder)
    monkeypatch.setattr("slidescribe.models.reg2025.base.optimise", interrupt)
    again(folder)
    assert ranking(folder / "out")["tree-of-experts"]["Training (s)"].startswith("over ")


@pytest.mark.parametrize("change", ["seed", "reports", "features"])
def test_models_of_other_data_or_settings_are_neither_reused_nor_lost(change, folder, trained):
    if change == "reports":
        write_reports(folder / "train.json", SPLITS["train"][1:])
    if change == "features":
        shutil.copy(folder / "features" / "s1.h5", folder / "features" / "s2.h5")
    with pytest.raises(SlidescribeError, match="--overwrite"):
        again(folder, seed=int(change == "seed"))
    assert not trained


def test_patients_in_a_test_are_left_out_of_training(folder, trained, caplog):
    (folder / "cases.csv").write_text("id,patient\ns0,Ann\ns1,Ann\ns24,Ann\n")
    comparison = again(folder, "default", cases=folder / "cases.csv", overwrite=True)
    assert set(trained) == ALWAYS
    assert {case.id for case in comparison.board.challenge.training} == {f"s{n}" for n in SPLITS["train"][2:]}
    assert "22 cases of 22 patients" in (comparison.models["constant"] / "README.md").read_text(encoding="utf-8")
    assert "left out of training" in caplog.text


def test_without_a_test_a_fifth_of_the_patients_are_held_out(folder):
    (folder / "cases.csv").write_text("id,patient\n" + "".join(f"s{n},p{n // 2}\n" for n in SPLITS["train"]))
    challenge = again(folder, "default", [], cases=folder / "cases.csv", overwrite=True).board.challenge
    [phase] = challenge.phases
    assert (len(phase.cases), len(challenge.training)) == (6, 18)
    assert not {case.patient for case in phase.cases} & {case.patient for case in challenge.training}


def test_a_damaged_test_case_fails_alone_and_scores_nothing(folder):
    (folder / "features" / "s31.h5").write_bytes(b"cut short")
    comparison = again(folder)
    assert list(comparison.failed_cases) == ["s31"]
    assert float(ranking(folder / "out")["tree-of-experts"]["phase2"]) == 0.75


@pytest.mark.parametrize(
    ("options", "cure"),
    [
        ({"recipes": "icgl"}, "Choose one of"),
        ({"language_model": {"mpath": "gpt2"}}, "Add it to --recipes"),
        ({"language_model": {"tree-of-experts": "gpt2"}}, "uses no language model"),
        ({"weight": [1]}, "one --weight for each"),
        ({"weight": [1, float("nan")]}, "one --weight for each"),
        ({"tests": ["phase1", "phase1"]}, "same name"),
        ({"tests": ["train"]}, "none is left to train on"),
        ({"members": 6}, "--members 1 to 5"),
        ({"folds": 3}, "do not go together"),
        ({"tests": [], "folds": 1}, "2 to 24 folds"),
        ({"tests": [], "folds": 25}, "2 to 24 folds"),
        ({"tests": [], "fold_by": "patient"}, "Add --folds"),
        ({"tests": [], "fold_by": "site"}, "no site for s0"),
        ({"tests": [], "fold_by": "batch"}, "no column 'batch'"),
        ({"encoders": "dinov2-small"}, "dinov2-small=DIR"),
        ({"encoders": "uni="}, "not NAME=DIR"),
        ({"encoders": "a", "encoder": "b"}, "Add b to its list"),
    ],
)
def test_a_wrong_call_is_refused_before_any_training(options, cure, folder, trained):
    with pytest.raises(SlidescribeError, match=cure):
        again(folder, overwrite=True, **options)
    assert not trained


def test_two_comparisons_cannot_share_a_folder(folder):
    with FileLock(folder / "out" / ".lock"), pytest.raises(SlidescribeError, match="Another comparison"):
        again(folder)


def test_a_language_model_without_its_recipe_is_refused(cli):
    assert "RECIPE=NAME" in cli("compare", "a", "b.json", "-o", "c", "--language-model", "gpt2", code=2).stderr


def test_what_is_excluded_is_told_once(folder, caplog):
    caplog.set_level("INFO")
    (folder / "withdrawn.txt").write_text("s0\n")
    with pytest.raises(SlidescribeError, match="other cases"):
        compare(folder / "features", folder / "train.json", folder / "out", exclude=folder / "withdrawn.txt")
    (told,) = (message for message in caplog.messages if "withdrawn.txt" in message)
    assert told.startswith("Left out 1 ")


def test_cases_with_no_label_are_neither_trained_on_nor_scored(compared, tmp_path):
    paths = {}
    for split in ("train", "phase1"):
        rows = json.loads((compared[0] / f"{split}.json").read_text())
        rows = [row | {"report": row["report"] + "\nSigned by Dr Zwicknagl"} for row in rows]
        rows[0]["report"] = "A. Colon, biopsy: Hyperplastic polyp. B. Stomach, biopsy: Adenocarcinoma."
        paths[split] = tmp_path / f"{split}.json"
        paths[split].write_text(json.dumps(rows))
    out = tmp_path / "out"
    result = compare(compared[0] / "features", paths["train"], out, recipes="constant", test=paths["phase1"])
    assert (result.labels.read, result.labels.held_back) == (28, 2)
    assert result.label_sheet == tmp_path / "out-private" / "labels.csv"
    assert [case.id for case in result.board.challenge.phases[0].cases] == [f"s{n}" for n in SPLITS["phase1"][1:]]
    assert json.loads((result.models["constant"] / "facts.json").read_text())["card"]["left_out"] == 1
    assert not [file for file in out.rglob("*") if file.is_file() and b"Zwicknagl" in file.read_bytes()]


def test_by_default_all_are_compared_that_can_do_without_a_large_model():
    chosen = _choose(None, {"mpath": "gpt2"})
    assert {name for name, model in chosen.items() if model != "none"} == {"imagine", "mpath"}
    assert {"adct", "rag", "icgi"} <= chosen.keys()
    assert not {"vqa", "medinsight", "pathomozhi"} & chosen.keys()


@pytest.mark.parametrize("members", [1, 2])
def test_every_recipe_has_as_many_members_and_each_the_same_patients(members, folder, monkeypatch):
    seen, fit = {}, training._fit_or_resume

    def noting(recipe, data):
        seen.setdefault(recipe.__name__, []).append([example.bags.case.id for example in data.examples])
        return fit(recipe, data)

    monkeypatch.setattr(training, "_fit_or_resume", noting)
    again(folder, members=members, overwrite=True)
    assert len(seen) == 4
    assert len(seen["Default"]) == members
    assert all(own == seen["Default"] for own in seen.values())


def test_folds_draft_each_case_once_with_a_model_that_never_saw_its_patient(cli, folder, trained):
    (folder / "cases.csv").write_text("id,patient\n" + "".join(f"s{n},p{n // 2}\n" for n in SPLITS["train"]))
    (folder / "features" / "s5.h5").write_bytes(b"cut short")
    arguments = "features", "train.json", "--cases", "cases.csv"
    shown = cli("compare", *arguments, "-o", "cv", "--recipes", "default", "--folds", "3", cwd=folder, code=1).stdout
    assert all(text in shown for text in ("3 folds by patient", "p, corrected"))
    out, folds = folder / "cv", folds_of(folder / "cv")
    assert sorted(n for fold in folds.values() for n in fold) == list(SPLITS["train"])
    for name, fold in folds.items():
        assert (len(fold), {n ^ 1 for n in fold}) == (8, fold)
        drafts = slidescribe.report(folder / "features", out / "default" / name / "model")
        assert {int(draft.id[1:]) for draft in drafts if draft.trained_on} == {*SPLITS["train"]} - fold - {5}

    runs = [out / name / "runs" / "out-of-fold" for name in ("constant", "default")]
    constant, default = slidescribe.score(folder / "train.json", runs, cases=folder / "cases.csv")
    assert (default.cases, default.withheld_ids) == (24, ["s5"])
    assert not any(case.pair.draft.trained_on for case in default.per_case)
    assert default.clinical == pytest.approx(float(ranking(out)["default"]["final"]))
    assert "Chronic gastritis" not in json.dumps(json.loads((runs[1] / "run.json").read_text())["cases"])
    [test] = [row for row in table(out / "paired_tests.csv") if (row["team"], row["minus"]) == ("default", "constant")]
    assert float(test["difference"]) == pytest.approx(default.clinical - constant.clinical)
    assert float(test["p_value"]) == default.versus.differences["clinical"].p_value < float(test["p_holm"])
    by_fold = [r for r in table(out / "by_fold.csv") if (r["team"], r["metric"]) == ("default", "exact")]
    assert np.mean([float(row["value"]) for row in by_fold]) == pytest.approx(default.exact)

    options = {"recipes": "default", "cases": folder / "cases.csv"}
    comparison = compare(folder / "features", folder / "train.json", out, folds=3, **options)
    assert (trained, comparison.runs["default"]) == ([], {"out-of-fold": runs[1]})
    assert comparison.models["default/fold-2"] == out / "default" / "fold-2" / "model"


def test_folds_keep_sites_whole_or_follow_a_column_but_never_split_a_patient(folder, caplog):
    rows = [{"id": f"S{n}.h5", "patient": n, "site": f"h{n // 6}", "My fold": 10 if n < 9 else 9} for n in range(24)]
    options = {"recipes": "default", "tests": [], "overwrite": True}
    again(folder, cases=rows, folds=2, fold_by="Site", **options)
    assert [len({n // 6 for n in fold}) for fold in folds_of(folder / "out").values()] == [2, 2]
    rows[9]["patient"] = 0
    again(folder, cases=rows, fold_by="my fold", **options)
    assert folds_of(folder / "out") == {"fold-1": set(range(10, 24)), "fold-2": set(range(10))}
    assert "more than one my fold stay whole" in caplog.text
    rows[3]["My fold"] = "NA"
    with pytest.raises(SlidescribeError, match="no my fold for s3"):
        again(folder, cases=rows, fold_by="my fold", **options)


def test_stopped_folds_continue_and_their_run_is_scored_alike_against_the_label_sheet(folder, trained, monkeypatch):
    def stopping(*given):
        if len(trained) == 2:
            raise KeyboardInterrupt
        return noting(*given)

    rows = json.loads((folder / "train.json").read_text())
    rows = [row | {"patient": f"p{n // 2}", "site": f"h{n // 12}"} for n, row in enumerate(rows)]
    rows[0]["report"] = "A. Colon, biopsy: Hyperplastic polyp. B. Stomach, biopsy: Adenocarcinoma."
    (folder / "train.json").write_text(json.dumps(rows))
    noting = training.train_model
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(training, "train_model", stopping)
        again(folder, "default", [], folds=3)
    comparison = again(folder, "default", [], folds=3)
    assert sorted(trained) == sorted([*ALWAYS] * 3)
    with pytest.raises(SlidescribeError, match="--overwrite"):
        again(folder, "default", [], folds=2)

    run, ranked = comparison.runs["constant"]["out-of-fold"], comparison.board.standings[-1].final
    [scores] = slidescribe.score(comparison.label_sheet, run)
    assert (scores.cases, scores.missing, list(scores.breakdowns.by_site)) == (23, 0, ["h1", "h0"])
    assert astuple(scores.means["clinical"]) == pytest.approx(astuple(ranked))
    slidescribe.review(run).close()


def test_a_site_whose_only_case_is_damaged_fails_alone(folder, trained):
    rows = [{"id": f"s{n}", "site": f"h{n // 12}" if n else "tiny"} for n in SPLITS["train"]]
    (folder / "features" / "s0.h5").write_bytes(b"cut short")
    comparison = again(folder, "default", [], cases=rows, fold_by="site")
    assert (list(comparison.failed_cases), trained.count("default")) == (["s0"], 2)
    assert folds_of(folder / "out")["fold-3"] == {0}
    assert len(read_run(comparison.runs["default"]["out-of-fold"]).drafts) == 24


def test_encoders_are_ranked_on_the_cases_that_all_of_them_have(folder, caplog):
    (folder / "noise").mkdir()
    for number in range(1, 34):
        with h5py.File(folder / "noise" / f"s{number}.h5", "w") as file:
            file["features"] = np.random.default_rng(number).normal(size=(4, 5)).astype("f4")
    (folder / "noise" / "s1.h5").write_bytes(b"cut short")
    comparison = again(folder, None, encoders=f"noisy={folder / 'noise'}", overwrite=True)
    finals = {name: float(row["final"]) for name, row in ranking(folder / "out").items()}
    assert finals.keys() == {"constant", *(f"{r}+{e}" for r in ALWAYS - {"constant"} for e in ("features", "noisy"))}
    assert finals["default+noisy"] < finals["default+features"] == 1
    assert all("22 cases" in (model / "README.md").read_text(encoding="utf-8") for model in comparison.models.values())
    assert list(comparison.failed_cases) == ["s1"]
    assert "the cases that noisy lacks: s0" in caplog.text


def test_each_encoder_embeds_the_slides_into_a_folder_of_its_own(phantoms, tiny_encoder, tmp_path):
    other = shutil.copytree(tiny_encoder, tmp_path / "other")
    comparison = compare(
        phantoms.test, phantoms.test_reports, tmp_path / "out", encoders=f"{tiny_encoder},{other}", folds=2
    )
    assert [len(list((tmp_path / "out-features" / name).glob("*.h5"))) for name in ("tiny", "other")] == [6, 6]
    run = read_run(comparison.runs["default+other"]["out-of-fold"])
    assert all(run.was_drafted_from(id, path) and id in run.slide_identities for id, path in run.slides.items())
    assert len(run.slides) == len(run.drafts) == 6


def test_a_gpu_that_one_recipe_really_fills_still_ranks_those_after_it(gpu, only_room_for, tmp_path):
    (features := tmp_path / "features").mkdir()
    for number in range(40):
        tiles = np.random.default_rng(number).normal(3 * (number % 3 == 0), 1, (256, 32))
        np.save(features / f"s{number}.npy", tiles.astype(np.float32))
    reports = write_reports(tmp_path / "train.json", range(40))
    with only_room_for(0), pytest.raises(SlidescribeError, match=r"ran out of memory on cuda:0.*--device cpu"):
        train(features, reports, tmp_path / "model", recipe="histgen", device=gpu)

    train(features, reports, tmp_path / "model", device=gpu)
    with only_room_for(40e6):
        comparison = compare(features, reports, tmp_path / "out", recipes="histgen,tree-of-experts", device=gpu)
    assert list(comparison.failed_recipes) == ["histgen"]
    assert set(ranking(tmp_path / "out")) == {*ALWAYS, "tree-of-experts"}
