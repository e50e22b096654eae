"""Exporting a slide beside pyvips, and a whole cohort from scanner files to a leaderboard.

usage: curation.py speed PEERS_PYTHON      the Python of an environment that holds peers/tiling-requirements.txt
       curation.py cohort

The cohort's model uses a tiny encoder of random weights: it shows that the commands fit together, and nothing more.
"""

import csv
import json
import shutil
import sys
from collections import defaultdict
from pathlib import Path

import imagecodecs
import numpy as np
import openpyxl
import openslide
import tifffile
from common import DATA, SCRATCH, SLIDESCRIBE, Results, generated, timed

from slidescribe.cases.ids import SLIDE_SUFFIXES, match_key
from slidescribe.curation.folders import Folders
from slidescribe.curation.slides.perceptual_hash import LEAST_CORRELATION, similar_pairs
from slidescribe.curation.slides.schema import read_export
from slidescribe.slides.slide import open_slide

REPEATS = 3
NAME, RECORD = "Zephyrine Quillfeather", "77104452391"
UNUSABLE = {"camelyon-jpeg.dcm", "camelyon-jpeg2000.dcm", "fluorescence.ndpi", "panda_mask.tiff"}
UNREPORTED_MOSAIC = 23
VOCABULARY = """
term = [
    { name = "colorectal polyp", parent = "polyp", synonyms = ["Schleimhautpolyp"] },
    { name = "serrated adenoma", synonyms = ["saw-tooth adenoma"] },
]
"""
LOCAL_WORDS = {"Polyp": "Schleimhautpolyp", "Serrated adenoma": "saw-tooth adenoma"}
CHALLENGE = """
metric = "clinical"
training = "cohort/train.json"
cases = "cohort/cases.csv"
vocabulary = "terms.toml"
phases.one = { weight = 0.2, reference = "cohort-private/references/phase1.json" }
phases.two = { weight = 0.8, reference = "cohort-private/references/phase2.json" }
teams.Tiny = { one = "phase1", two = "phase2" }
"""


def speed(peers_python: str, folder: Path, results: Results) -> None:
    slide, reports = generated("odd") / "large.tiff", folder / "reports.json"
    reports.write_text(json.dumps([{"id": slide.name, "report": "Colon, biopsy; Tubular adenoma"}]))
    peer = (peers_python, Path(__file__).parent / "peers" / "curation.py", slide, folder / "pyvips.tiff")
    runs = [timed(SLIDESCRIBE, "curate", slide, reports, "-o", folder / f"cohort{n}") for n in range(REPEATS)]
    ours, theirs = min(runs, key=lambda run: run.seconds), timed(*peer, repeats=REPEATS)
    results.add("large.tiff: curate, with screening and checksum, s", ours.seconds)
    results.add("large.tiff: pyvips pyramid, s", theirs.seconds)
    results.add("large.tiff: times as fast", theirs.seconds / ours.seconds, at_least=2)
    results.add("large.tiff: memory, MB", ours.peak_mb)


def cohort(folder: Path, results: Results) -> None:
    mosaic, folders = generated("mosaic"), Folders.of(folder / "cohort")
    planted = write_planted_slides(folder / "planted", mosaic)
    scanned = [path for path in (DATA / "slides").iterdir() if path.suffix in SLIDE_SUFFIXES]
    write_messy_workbook(folder / "reports.xlsx", mosaic, [*scanned, *planted])
    (folder / "terms.toml").write_text(VOCABULARY)
    terms = ("--vocabulary", folder / "terms.toml")
    command = (SLIDESCRIBE, "curate", DATA / "slides", mosaic, folder / "planted", folder / "reports.xlsx", *terms)
    command += ("-o", folders.cohort, "--mpp", 0.5, "--hold-out", "st elsewhere")
    command += ("--id-column", "Slide file", "--report-column", "Diagnosis")
    results.add("curate, s", timed(*command).seconds)
    results.add("curate again, s", timed(*command).seconds)
    check_cohort(folders, mosaic, results)

    model, encoder = folder / "model", ("--encoder", write_tiny_encoder(folder / "tiny"))
    inputs = (folders.cohort / "train", folders.reports("train"))
    results.add("train, tiny encoder, s", timed(SLIDESCRIBE, "train", *inputs, "-o", model, *terms, *encoder).seconds)
    for phase in ("phase1", "phase2"):
        timed(SLIDESCRIBE, "report", folders.cohort / phase, "-m", model, "-o", folder / phase, *encoder)
    (folder / "challenge.toml").write_text(CHALLENGE)
    timed(SLIDESCRIBE, "leaderboard", folder / "challenge.toml", "-o", folder / "board")
    tested = sum(row["split"] != "train" for row in rows_of(folders.key))
    results.add("Test cases on the leaderboard", len(rows_of(folder / "board" / "by_case.csv")), at_least=tested)


def check_cohort(folders: Folders, mosaic: Path, results: Results) -> None:
    key, causes = rows_of(folders.key), defaultdict(set)
    for row in rows_of(folders.exclusions):
        causes[row["cause"] if row["reason"] else None].add(row["id"])
    results.add("Slides in the cohort", len(key))
    results.add("Unusable files excluded", len(causes.pop("inadequate") & UNUSABLE), at_least=len(UNUSABLE))
    results.add("Unreported files excluded", len(causes.pop("no report")), at_least=UNREPORTED_MOSAIC)
    copies = causes.pop("copy")
    results.add("Copies found, of 2 planted", len(copies), at_least=2, at_most=2)
    results.add("Excluded for any other cause", sum(map(len, causes.values())), at_most=0)
    exports = [read_export(folders.record(match_key(path.name))) for path in mosaic.glob("t*/*.tiff")]
    closest = max(correlation for *_, correlation in similar_pairs(exports, 0.1))
    results.add(f"Highest correlation among {len(exports)} mosaic slides", closest, at_most=LEAST_CORRELATION)

    splits, width_errors = defaultdict(set), []
    for row in key:
        splits[row["original patient"] or row["original id"]].add(row["split"])
        with openslide.OpenSlide(folders.cohort / row["split"] / row["name"]) as copy:
            width_um = copy.dimensions[0] * float(copy.properties["openslide.mpp-x"])
        with open_slide(row["original path"]) as source:
            tagged = source.stated_scale.mpp_x
            width_errors.append(abs(width_um / source.size_px[0] / (tagged if tagged and tagged < 2 else 0.5) - 1))
    results.add("Largest error of a slide's width in OpenSlide, %", 100 * max(width_errors), at_most=0.1)
    results.add("Patients in two splits", sum(len(names) > 1 for names in splits.values()), at_most=0)
    secrets = [
        *NAME.split(),
        RECORD,
        "Elsewhere",
        "Infirmary",
        "MOS_01",
        "TCGA-CR",
        "Aperio",
        "ScanScope",
        "CPAPERIOCS",
    ]
    contents = (path.name.encode() + path.read_bytes() for path in folders.cohort.rglob("*") if path.is_file())
    results.add("Identifiers found", sum(s.encode() in content for content in contents for s in secrets), at_most=0)


def write_planted_slides(folder: Path, mosaic: Path) -> list[Path]:
    """A renamed copy, a recompressed one, and a slide with a name in its file name, tags, tiles and label."""
    folder.mkdir()
    first, second, *_ = sorted((mosaic / "train").iterdir())
    renamed = Path(shutil.copy(first, folder / "renamed.tiff"))
    layout = {"tile": (256, 256), "compression": "jpeg", "resolution": (2e4, 2e4), "resolutionunit": "CENTIMETER"}
    tifffile.imwrite(folder / "recompressed.tiff", tifffile.imread(second), compressionargs={"level": 40}, **layout)
    pixels = np.roll(tifffile.imread(second), 200, axis=0)[:1280, :1280]
    comment = b"\xff\xd8\xff\xfe" + (len(NAME) + 2).to_bytes(2) + NAME.encode()
    squares = (pixels[y : y + 256, x : x + 256].copy() for y in range(0, 1280, 256) for x in range(0, 1280, 256))
    tiles = (comment + imagecodecs.jpeg8_encode(square, level=90)[2:] for square in squares)
    with tifffile.TiffWriter(named := folder / f"{NAME} {RECORD}.tiff") as tiff:
        tiff.write(tiles, shape=pixels.shape, dtype="u1", description=NAME, software=RECORD, metadata=None, **layout)
        tiff.write(np.frombuffer(NAME.encode() * 40, "u1").reshape(40, -1), description="label", metadata=None)
    return [renamed, folder / "recompressed.tiff", named]


def write_messy_workbook(path: Path, mosaic: Path, others: list[Path]) -> None:
    patients = {row["id"]: row["patient"] for row in rows_of(mosaic / "cases.csv")}
    reports = [one for split in ("train", "test") for one in json.loads((mosaic / f"{split}.json").read_text())]
    repeated = {"renamed.tiff": reports[0]["report"], "recompressed.tiff": reports[1]["report"]}
    reports += ({"id": one.name, "report": repeated.get(one.name, "Colon, biopsy;\n  Polyp")} for one in others)
    book = openpyxl.Workbook()
    for row in (["Biopsies, spring"], [], ["Slide file", " Patient ", "SITE", "Diagnosis", "Remarks"]):
        book.active.append(row)
    for number, one in enumerate(reports):
        header, diagnosis = one["report"].split(";\n  ")
        diagnosis = LOCAL_WORDS.get(diagnosis, diagnosis)
        text = (
            f"{header};\n  {diagnosis}",
            f"Patient: {NAME}, MRN {RECORD}\n{header.replace(',', ', left,')}: {diagnosis}.",
            f"Clinical history: carcinoma in 2019.\nDIAGNOSIS: {header} - {diagnosis}".upper(),
            f"{header}:\r\n{diagnosis.replace('tumor', 'tumour')}\r\n\r\nSigned by Dr. {NAME}",
        )[number % 4]
        id = (one["id"], f" {Path(one['id']).stem.lower()} ")[number % 3 == 0]
        site = "St Elsewhere" if number % 7 == 0 else ("Royal Infirmary", "ROYAL  INFIRMARY")[number % 2]
        book.active.append([id, patients.get(one["id"], f"{RECORD}-{number}"), site, text, NAME])
    book.save(path)


def write_tiny_encoder(folder: Path) -> Path:
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=224, patch_size=28)
    Dinov2Model(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.7] * 3, "image_std": [0.2] * 3}))
    return folder


def rows_of(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


if __name__ == "__main__":
    if (sys.argv[1:2], len(sys.argv)) not in ((["speed"], 3), (["cohort"], 2)):
        sys.exit(__doc__)
    scratch = SCRATCH / f"curation-{sys.argv[1]}"
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    table = Results("Curation")
    if sys.argv[1] == "speed":
        speed(sys.argv[2], scratch, table)
    else:
        cohort(scratch, table)
    table.finish()
