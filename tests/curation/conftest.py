import csv
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

import slidescribe
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.slides.phantoms import draw_biopsy, write_slide

POLYP = "Colon, biopsy;\n  Hyperplastic polyp"


@dataclass
class Laboratory:
    """A data manager's folder: slides, a table of reports, and the cohort made of them."""

    folder: Path

    def __post_init__(self):
        self.slides, self.table = self.folder / "slides", self.folder / "reports.csv"
        self.cohort, self.private = self.folder / "cohort", self.folder / "cohort-private"
        self.rows = {}

    def add(self, name, pixels=None, report=POLYP, **facts):
        if pixels is None:
            pixels = draw_biopsy(size_px=(448, 448), seed=list(name.encode())).pixels
        self.rows[name] = {"report": report, **facts}
        return write_slide(self.slides / name, pixels)

    def write_table(self):
        columns = list(dict.fromkeys(column for row in self.rows.values() for column in row))
        with self.table.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([["id", *columns], *([id, *map(r.get, columns)] for id, r in self.rows.items())])

    def curate(self, **options):
        self.write_table()
        return slidescribe.curate(self.slides, self.table, self.cohort, workers=1, **options)

    def sheet(self, name):
        with (self.private / name).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.DictReader(file))

    def fill_in(self, name, rows):
        write_csv(self.private / name, list(rows[0]), (list(row.values()) for row in rows))

    def training_reports(self):
        return {one["id"]: one["report"] for one in json.loads((self.cohort / "train.json").read_text())}

    def shared_bytes(self):
        files = (path for path in self.cohort.rglob("*") if path.is_file())
        return b"\n".join(path.name.encode() + path.read_bytes() for path in files)


@pytest.fixture
def lab(tmp_path):
    return Laboratory(tmp_path)
