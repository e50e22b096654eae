"""The manual is followed literally, on phantoms and with the default encoder."""

import json
import re
import shutil
from pathlib import Path

import pytest
from typer.main import get_command

from slidescribe.cases.spreadsheet import write_csv
from slidescribe.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
SLIDES_TO_TRAIN_ON = 11


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_commands_and_options_exist(page, commands):
    for name, *words in (arguments for arguments in commands(page) if not arguments[0].startswith("-")):
        options = {option for parameter in get_command(app).commands[name].params for option in parameter.opts}
        assert {word for word in words if word.startswith("-")} <= options | {"--help"}, name


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def lay_out(entries, source, folder, rename=lambda name: name):
    """Copy the entries' slides, and return their reports under the new names."""
    folder.mkdir(parents=True)
    for entry in entries:
        shutil.copy(source / entry["id"], folder / rename(entry["id"]))
    return [(rename(entry["id"]), entry["report"]) for entry in entries]


@pytest.fixture
def reports(phantoms):
    train, test = (json.loads(path.read_text()) for path in (phantoms.train_reports, phantoms.test_reports))
    return train[:SLIDES_TO_TRAIN_ON], test[:2]


@pytest.mark.parametrize("page", ["README.md", "docs/archive.md"])
def test_starting_from_an_archive(follow, phantoms, reports, tmp_path, page):
    for prefix, entries, source in zip(("", "new-"), reports, (phantoms.train, phantoms.test), strict=True):
        rows = lay_out(entries, source, tmp_path / f"{prefix}slides", lambda name: f"S24-{name[8:12]}_A1_L1.tiff")
        export = [(name[:8], f"A. {report}") for name, report in rows]
        write_csv(tmp_path / f"{prefix}export.csv", ["Accession", "Final Diagnosis"], export)
    follow(page, tmp_path)
    assert [one["id"][-2:] for one in json.loads((tmp_path / "run" / "reports.json").read_text())] == ["_A", "_A"]


def test_training_a_model_of_ones_own(follow, phantoms, reports, tmp_path):
    for prefix, entries, source in zip(("", "new-"), reports, (phantoms.train, phantoms.test), strict=True):
        rows = lay_out(entries, source, tmp_path / f"{prefix}slides")
        write_csv(tmp_path / f"{prefix}reports.csv", ["id", "report"], rows)
    follow("docs/training.md", tmp_path)
    assert len(json.loads((tmp_path / "run" / "reports.json").read_text())) == 2


def test_slides_features_and_recipes(cli, commands, follow, phantoms, reports, tmp_path):
    train, test = reports
    lay_out(train, phantoms.train, tmp_path / "scans")
    lay_out(test[:1], phantoms.test, tmp_path / "new-slides")
    for name, entries in {"reports": train, "train": train[:-2], "phase1": train[-2:-1], "phase2": train[-1:]}.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(entries))
    follow("docs/slides.md", tmp_path)
    follow("docs/features.md", tmp_path)
    comparing, reporting, *in_folds = commands("docs/recipes.md", "sh")
    cli(*comparing, "--recipes", "icgi", cwd=tmp_path)  # All of them would take minutes.
    assert test[0]["id"] in cli(*reporting, cwd=tmp_path).stdout
    cli(*in_folds[0], "--recipes", "icgi", cwd=tmp_path)
    cli(*in_folds[1], cwd=tmp_path)
    assert (tmp_path / "results" / "tables" / "paired_tests.csv").is_file()
    assert (tmp_path / "qc" / "contact-sheet.png").is_file()


def test_training_again_with_reviewed_reports(cli, commands, phantoms, reports, tmp_path):
    old = lay_out(reports[0][:4], phantoms.train, tmp_path / "slides")
    write_csv(tmp_path / "reports.csv", ["id", "report"], old)
    lay_out(reports[1], phantoms.test, tmp_path / "new-slides")
    (tmp_path / "reviewed.json").write_text(json.dumps(reports[1]))
    [arguments] = [words for words in commands("docs/review.md") if words[0] == "train"]
    assert "Cases: 6." in cli(*arguments, cwd=tmp_path).stderr


def test_the_reg_walk_through(follow, phantoms, reports, tmp_path):
    def as_in_reg(name):
        return name.replace("PHANTOM_", "PIT_01_0").replace(".tiff", "_01.tiff")

    reg = tmp_path / "reg"
    rows = lay_out(reports[0], phantoms.train, reg / "train", as_in_reg)
    tested = lay_out(reports[1], phantoms.test, reg / "phase2", as_in_reg)
    (reg / "train.json").write_text(json.dumps([{"id": id, "report": report} for id, report in rows]))
    (reg / "train" / rows[0][0]).write_bytes(b"corrupted")
    (reg / "corrupted_ids.csv").write_text(f"id_list\n{rows[0][0]}\n")

    follow("docs/reg.md", tmp_path)
    submission = json.loads((reg / "submission.json").read_text())
    assert sorted(entry["id"] for entry in submission) == sorted(id for id, _ in tested)
    assert all(";" in entry["report"] for entry in submission)
