"""Store a cohort with its slides, as version 0.1 writes it: with padding, a turned copy, and a sheet with an old keep.

usage: make_format_1_slides.py NEW_FOLDER
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile

import slidescribe
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.slides.phantoms import draw_biopsy, write_slide

POLYP = "Colon, biopsy; Hyperplastic polyp"
HEIGHT, WIDTH = 700, 690

if __name__ == "__main__":
    stored = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        padded, upright = (draw_biopsy(size_px=(448, 448), seed=seed).pixels for seed in (1, 2))
        padded[HEIGHT + 16 :] = padded[:, WIDTH + 16 :] = 0, 160, 0
        with tifffile.TiffFile(write_slide("slides/padded.tiff", padded), mode="r+") as tiff:
            tiff.pages[0].tags["ImageLength"].overwrite(HEIGHT)
            tiff.pages[0].tags["ImageWidth"].overwrite(WIDTH)
        write_slide("slides/upright.tiff", upright)
        write_slide("slides/turned.tiff", np.rot90(upright, 2).copy())
        write_slide("slides/blank.tiff", np.full((512, 512, 3), 240, np.uint8))
        patients = {"padded": ("1,007", "A"), "blank": ("B", "A"), "upright": ("C", "B"), "turned": ("D", "B")}
        rows = [(f"{name}.tiff", POLYP, *facts) for name, facts in patients.items()]
        write_csv(Path("reports.csv"), ["id", "report", "patient", "site"], rows)
        for sheet, overrule in ((None, None), ("exclusions.txt", "keep"), ("exclusions.csv", "exclude")):
            if sheet:
                write_csv(Path("cohort-private", sheet), ["id", "overrule"], [["blank.tiff", overrule]])
            slidescribe.curate("slides", "reports.csv", "cohort", test_share=0.5, workers=1)
        for name in ("cohort", "cohort-private"):
            shutil.copytree(name, stored / name, ignore=shutil.ignore_patterns(".*"))
        for path in (stored / "cohort-private" / name for name in ("ledger.json", "key.csv")):
            path.write_bytes(path.read_bytes().replace(os.fsencode(Path.cwd()), b"archive"))
