"""A laboratory's archive as it was exported.

usage: archive.py labels [STYLES.json] | training | scale [ACCESSIONS]
"""

import csv
import json
import random
import subprocess
import sys
from pathlib import Path
from string import ascii_uppercase

from common import DATA, SCRATCH, Results, generated, timed

import slidescribe
from slidescribe.cases.case import Source
from slidescribe.features.discovery import Inputs
from slidescribe.garbage import collecting_seldom
from slidescribe.reports.labels import read_label
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.workflows.steps.cohorts import reported_cohort
from slidescribe.workflows.steps.labels import read_cohort_labels
from slidescribe.workflows.steps.private_folder import PrivateFolder
from slidescribe.workflows.steps.tables import Tables

SLIDES_AN_ACCESSION = 5


def archive(*styles: str) -> Path:
    folder = SCRATCH / f"archive{''.join(Path(style).stem for style in styles)}"
    subprocess.run([sys.executable, DATA / "archive/make_archive.py", generated("mosaic"), folder, *styles], check=True)
    return folder


@collecting_seldom()
def read(names: list[str], export: Path) -> dict:
    """All that `train` does between finding the slides and opening them. Returns each slide's label."""
    tables = Tables()
    cohort = reported_cohort(Inputs([Source(name, Path(name)) for name in names], [], {}), export, tables)
    labels = read_cohort_labels(cohort.listed, load_vocabulary(), PrivateFolder(SCRATCH / "archive-private", []))
    return {source.id: labels.by_text[case.report].report for case in cohort.listed for source in case.sources}


def labels(results: Results, *styles: str) -> None:
    folder = archive(*styles)
    for split in ("train", "test"):
        truth = json.loads((folder / f"{split}-truth.json").read_text())
        found = read([row["id"] for row in truth], folder / f"{split}.csv")
        wanted = {row["id"]: read_label(row["report"], load_vocabulary()).report for row in truth}
        wrong = [id for id, true in wanted.items() if not (own := found.get(id)) or gist(own) != gist(true)]
        for id in wrong[:5]:
            print(id, found.get(id), wanted[id], file=sys.stderr)
        results.add(f"{split}: slides without their true label, of {len(truth)}", len(wrong), at_most=0)


def gist(report: slidescribe.Report) -> tuple:
    """The archive's prose adds what the mosaic's reports leave out, such as "negative for dysplasia"."""
    first = report.findings[0]
    return report.organ, load_vocabulary().term(first.term).scored_as or first.term, first.attributes


def training(results: Results) -> None:
    folder, mosaic, right = archive(), generated("mosaic"), {}
    for name, slides, reports, truth in (
        ("archive", folder, "train.csv", "test-truth.json"),
        ("mosaic", mosaic, "train.json", "test.json"),
    ):
        work = {"features": SCRATCH / f"{name}-features", "encoder": "dinov2-small", "overwrite": False}
        model, run = SCRATCH / f"{name}-model", SCRATCH / f"{name}-run"
        slidescribe.train(slides / "train", slides / reports, model, **work | {"overwrite": model.exists()})
        slidescribe.report(slides / "test", model, run, **work | {"overwrite": run.exists()})
        [scores] = slidescribe.score(slides / truth, run)
        right[name] = scores.as_json()["accuracy"]["diagnosis"]["value"]
        results.add(f"diagnosis on the test slides, trained on the {name}", right[name])
    results.add("the archive's loss", right["mosaic"] - right["archive"], at_most=0.03)


def scale(results: Results, accessions: str = "100000") -> None:
    """Every report differs, and has one to five parts of the biopsy reports' wording."""
    rng, folder = random.Random(0), SCRATCH / "archive-scale"
    folder.mkdir(parents=True, exist_ok=True)
    house = json.loads((DATA / "archive/styles.json").read_text())
    wordings = [(key.partition(":")[0], one) for key, own in house["wordings"].items() for one in own]
    with (folder / "export.csv").open("w", newline="") as export, (folder / "names.txt").open("w") as names:
        table = csv.writer(export)
        table.writerow(house["columns"])
        for number in range(int(accessions)):
            accession, style, parts = f"S24-{number:06}", rng.choice(house["styles"]), []
            letters = ascii_uppercase[: rng.randint(1, SLIDES_AN_ACCESSION)]
            for letter in letters:
                organ, found = rng.choice(wordings)
                parts.append(
                    style["part"].format(part=letter, heading=rng.choice(house["headings"][organ]), diagnosis=found)
                )
            before = f"Accession: {accession}\n{rng.choice(house['before'])}{style['title']}"
            table.writerow([accession, 7_000_000 + number, before + "\n".join(parts) + rng.choice(house["after"])])
            names.writelines(
                f"{accession}_{letters[n % len(letters)]}1_L{n + 1}.svs\n" for n in range(SLIDES_AN_ACCESSION)
            )
    run = timed(sys.executable, __file__, "read", folder)
    results.add("slides with a label", int(run.stdout), at_least=int(accessions) * SLIDES_AN_ACCESSION)
    results.add(f"matching and reading {int(accessions):,} accessions, s", run.seconds, at_most=120)
    results.add("its memory, with the workers', MB", run.peak_mb, at_most=2000)


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    if job == "read":
        found = read(Path(arguments[0], "names.txt").read_text().split(), Path(arguments[0], "export.csv"))
        print(sum(map(bool, found.values())))
    else:
        {"labels": labels, "training": training, "scale": scale}[job](results := Results("An archive"), *arguments)
        results.finish()
