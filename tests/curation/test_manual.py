import json
import shutil

import openpyxl

SLIDES = 14


def test_the_manual_is_followed_from_scans_to_a_score(follow, phantoms, tmp_path):
    (tmp_path / "scans").mkdir()
    book = openpyxl.Workbook()
    book.active.append(["id", "report", "patient", "site"])
    for number, one in enumerate(json.loads(phantoms.train_reports.read_text())[:SLIDES]):
        shutil.copy(phantoms.train / one["id"], tmp_path / "scans")
        book.active.append([one["id"], one["report"], number, "Leeds" if number else "Cologne"])
    book.save(tmp_path / "reports.xlsx")
    follow("docs/curation.md", tmp_path)
    assert len(json.loads((tmp_path / "run" / "reports.json").read_text())) == 1
