"""Real reports: `python benchmarks/reading.py [develop] [test] [training]`. Tune on develop, and score test last."""

import csv
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import DATA, SLIDESCRIBE, Results, timed

REPORTS, TCGA7 = DATA / "tcga-reports", DATA / "tcga7"
TARGETS = {
    "diagnosis, seven organs": (0.93, 0.03),
    "diagnosis, other organs": (0.92, 0.04),
    "gleason": (0.94, None),
    "grade": (0.85, None),
}


def against_the_registry(split: str, results: Results) -> None:
    timing = timed(SLIDESCRIBE, "lint", REPORTS / f"{split}.csv", "--json", repeats=3, codes=(0, 1))
    scoring = [sys.executable, REPORTS / "score_reading.py"]
    scores = json.loads(subprocess.run(scoring, input=timing.stdout, text=True, capture_output=True, check=True).stdout)
    for measure, (right, wrong) in TARGETS.items():
        name = f"{split}: {measure} ({scores[measure]['reports']:,})"
        results.add(f"{name}, right", scores[measure]["right"], at_least=right)
        results.add(f"{name}, wrong", scores[measure]["wrong"], at_most=wrong)
    rows = json.loads(timing.stdout)
    results.add(f"{split}: usable, of {len(rows):,}", sum(row["usable"] for row in rows) / len(rows))
    results.add(f"{split}: lint --json (s)", timing.seconds, at_most=4)
    results.add(f"{split}: its memory (MB)", timing.peak_mb)


def training(results: Results, folder: Path) -> None:
    """The default model from the reports as written, beside one from clean labels of the same cases."""
    csv.field_size_limit(sys.maxsize)
    with (REPORTS / "develop.csv").open(encoding="utf-8", newline="") as file:
        ids = {row["id"] for row in csv.DictReader(file)}
    labels = [row for split in ("train", "phase1") for row in json.loads((TCGA7 / f"{split}.json").read_bytes())]
    (clean := folder / "clean.json").write_text(json.dumps([row for row in labels if row["id"] in ids]))
    features = [TCGA7 / "features" / f"{row['id']}.h5" for row in json.loads((TCGA7 / "phase2.json").read_bytes())]
    seconds = {}
    for name, reports, target in (("clean labels", clean, None), ("prose", REPORTS / "develop.csv", 0.69)):
        model, run = folder / f"{reports.stem}-model", folder / f"{reports.stem}-run"
        seconds[name] = timed(SLIDESCRIBE, "train", TCGA7 / "features", reports, "-o", model).seconds
        timed(SLIDESCRIBE, "report", *features, "-m", model, "-o", run)
        [scores] = json.loads(timed(SLIDESCRIBE, "score", TCGA7 / "phase2.json", run, "--json").stdout)
        results.add(f"{name}: training (s)", seconds[name])
        results.add(f"{name}: diagnosis, phase 2", scores["accuracy"]["diagnosis"]["value"], at_least=target)
    results.add("prose: times the training on clean labels", seconds["prose"] / seconds["clean labels"], at_most=2)


def main() -> None:
    results = Results("Real reports")
    for part in sys.argv[1:] or ("develop", "training"):
        if part == "training":
            with tempfile.TemporaryDirectory() as folder:
                training(results, Path(folder))
        else:
            against_the_registry(part, results)
    results.finish()


if __name__ == "__main__":
    main()
