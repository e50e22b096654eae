"""Store the tables of a small cohort, as a Slidescribe whose ledger has format 1 writes them. The text is made up.

usage: make_format_1.py NEW_FOLDER
"""

import csv
import json
import shutil
import sys
import tempfile
from pathlib import Path

import slidescribe
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.slides.phantoms import draw_biopsy, write_slide

POLYP = "Colon, biopsy; Hyperplastic polyp"
BIOPSIES = "A. Colon, biopsy: Tubular adenoma\nB. Colon, biopsy: Adenocarcinoma"
RESECTION = "A. Colon, colectomy: Adenocarcinoma\nB. Lymph node, biopsy: No tumor present"
# Each slide's report, and the answer to its question. The answers of the "late" ones come after the last run.
CASES = {
    "plain": ("Patient: Ann Smith\nColon (left), biopsy: tubular adenoma", None),
    "wording": ("Prostate, biopsy; Acinar adenocarcinoma, Befall 40%", "tumor volume: #%"),
    "drop": ("Colon, biopsy; Tubular adenoma. Melanosis coli", "drop"),
    "exclude": ("Colon, biopsy; Tubular adenoma, consent withdrawn", "exclude"),
    "exclude-known": ("Oesophagus, biopsy; Barrett's oesophagus", "exclude"),
    "exclude-whole": (f"MRN 7710445\n{RESECTION}", "exclude"),
    "keep": ("Colon, biopsy; Suspicious for adenocarcinoma", "keep"),
    "rewritten": ("Patient: Bo Ek\nClinical history: bleeding\nDiagnosis: Colon: tubular adenoma", POLYP),
    "specimens": (BIOPSIES, "Colon, biopsy; Tubular adenoma"),
    "open": ("Colon, biopsy; Schleimhautpolyp", None),
    "late-wording": ("Colon, biopsy; Tubular adenoma (geringgradig)", "low grade dysplasia"),
    "late-exclude": ("Stomach, biopsy; Chronic gastritis, wrong block", "exclude"),
    "late-rewritten": ("Name: Cy Oh\nRectum: adenocarcinoma\nSigned by Dr Ito", "Rectum, biopsy; Tubular adenoma"),
    "late-specimens": (RESECTION, "Colon, biopsy; No tumor present"),
}


def answer(private, is_late):
    with (private / "questions.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    for row in rows:
        name = row["ids"].split(".")[0]
        if name and name.startswith("late") == is_late:
            row["answer"] = CASES[name][1]
    write_csv(private / "questions.csv", list(rows[0]), (list(row.values()) for row in rows))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder, stored = Path(scratch).resolve(), Path(sys.argv[1])
        private = folder / "cohort-private"
        for name in CASES:
            write_slide(
                folder / "slides" / f"{name}.tiff",
                draw_biopsy(size_px=(448, 448), seed=list(f"{name}.tiff".encode())).pixels,
            )
        rows = [(f"{name}.tiff", report, name) for name, (report, _) in CASES.items()]
        write_csv(folder / "reports.csv", ["id", "report", "patient"], rows)
        for is_late in (False, True):
            slidescribe.curate(folder / "slides", folder / "reports.csv", folder / "cohort", test_share=0.3, workers=1)
            answer(private, is_late)
        ledger = json.loads((private / "ledger.json").read_bytes()) | {"sheets": {}}
        for specimen in ledger["specimens"].values():
            specimen["path"] = f"slides/{specimen['id']}"
        (private / "ledger.json").write_text(json.dumps(ledger))
        left_out = shutil.ignore_patterns(
            "*.tiff", "work", "key.csv", "*.md", "*.sha256", ".*", "train", "phase1", "slides", "cases.csv"
        )
        shutil.copytree(folder, stored, ignore=left_out)
