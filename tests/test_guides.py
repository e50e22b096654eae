"""The pages on reports, reviewing, scoring and challenges are followed literally, with a stored run."""

import csv
import json
import shutil
from pathlib import Path

import openpyxl
import pytest

import slidescribe
from slidescribe.cases.spreadsheet import write_csv

RUN = Path(__file__).parent / "stored" / "0.1" / "run"
CANCER = "Colon, biopsy; Adenocarcinoma"


@pytest.fixture
def lay_out(tmp_path):
    """Put a copy of the run under each name, or reports of its cases under one that ends in .json."""
    reports = [entry | {"report": CANCER} for entry in json.loads((RUN / "reports.json").read_bytes())]

    def write(*names):
        for path in (tmp_path / name for name in names):
            path.parent.mkdir(exist_ok=True)
            if path.suffix == ".json":
                path.write_text(json.dumps(reports))
            else:
                shutil.copytree(RUN, path)

    return write


def test_reports(follow, blocks, lay_out, tmp_path):
    lay_out("reports.json")
    write_csv(tmp_path / "reports.csv", ["id", "report"], [["a", "Kidney, biopsy; ccRCC, ISUP grade 2"]])
    (tmp_path / "terms.toml").write_text(*blocks("docs/reports.md", "toml"))
    [record] = slidescribe.lint(tmp_path / "reports.csv", vocabulary=tmp_path / "terms.toml")
    assert record.text.endswith("Clear cell renal cell carcinoma, nucleolar grade 2")

    book, rows = openpyxl.Workbook(), [["id", "report"], ["a", CANCER]]
    for row in rows:
        book.active.append(row)
    book.save(tmp_path / "reports.xlsx")
    write_csv(tmp_path / "reports.csv", rows[0], rows[1:])
    follow("docs/reports.md", tmp_path)


def test_review(follow, lay_out, tmp_path):
    lay_out("run")
    follow("docs/review.md", tmp_path, skip=["train"])
    assert [row["review"] for row in json.loads((tmp_path / "reviewed.json").read_bytes())] == ["corrected"]
    assert list((tmp_path / "evidence").glob("*.evidence.geojson"))


def test_scoring(follow, lay_out, tmp_path):
    lay_out("reference.json", "predictions.json", "run-a", "run-b")
    follow("docs/scoring.md", tmp_path, skip=["--official"])
    assert (tmp_path / "scores.csv").is_file()
    assert (tmp_path / "results" / "figures" / "coverage.svg").is_file()


def test_leaderboard(follow, blocks, lay_out, tmp_path):
    lay_out("train.json", "phase1.json", "phase2.json", "runs/baseline")
    lay_out("north/first.json", "north/second.json", "north/third.json")
    (tmp_path / "challenge.toml").write_text(*blocks("docs/leaderboard.md", "toml"))
    follow("docs/leaderboard.md", tmp_path)
    with (tmp_path / "board" / "public" / "ranking.csv").open(encoding="utf-8-sig") as file:
        assert [row["team"] for row in csv.DictReader(file)] == ["North Lab", "Baseline"]
