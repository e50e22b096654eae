"""The default model, through the commands: `python benchmarks/accuracy.py [tcga7] [simulated] [mosaic]`."""

import csv
import json
import logging
import random
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Any

import h5py
from common import DATA, SCRATCH, SLIDESCRIBE, Results, Timing, generated, timed

import slidescribe
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.reports.parsing import parse
from slidescribe.reports.report import Report
from slidescribe.reports.rules import severity_of
from slidescribe.reports.vocabulary import Severity, load_vocabulary
from slidescribe.runs.draft import Draft, Status
from slidescribe.runs.run import read_run

WITHHELD = (Status.OUT_OF_SCOPE, Status.INADEQUATE)
ADAPTED_ON = ("L01", "L03", "L04")
POOLED_CASES, POOLED_SLIDES = 200, 4


def fields_by_id(reports: Path) -> dict[str, Report]:
    vocabulary = load_vocabulary()
    return {row["id"]: parse(row["report"], vocabulary).report for row in json.loads(reports.read_bytes())}


def is_cancer(report: Report | None) -> bool:
    return report is not None and severity_of(report, load_vocabulary()) >= Severity.IN_SITU


def embedded(slides: Path, features: Path) -> Path:
    if len(list(features.glob("*.h5"))) < len(list(slides.iterdir())):
        timed(SLIDESCRIBE, "embed", slides, "-o", features, "--encoder", "dinov2-small", "--precision", "int8")
    return features


def share(drafts: Iterable[Draft], *statuses: Status) -> float:
    found = [draft.status in statuses for draft in drafts]
    return sum(found) / len(found)


class Trial:
    """One cohort's model, and the runs made with it."""

    def __init__(self, name: str, folder: Path, results: Results) -> None:
        self.name, self.folder, self.results = name, folder, results
        self.contradictions = 0

    def add(self, figure: str, value: float, **target: float) -> None:
        self.results.add(f"{self.name}: {figure}", value, **target)

    def train(self, *arguments: object) -> Timing:
        timing = timed(SLIDESCRIBE, "train", *arguments, "-o", self.folder / "model")
        overall = json.loads((self.folder / "model" / "facts.json").read_bytes())["card"]["overall"]
        self.add("exact on held-out training cases", overall["exact"] / overall["cases"])
        return timing

    def report(self, name: str, *arguments: object, model: str = "model") -> tuple[Path, Timing]:
        run = self.folder / name
        timing = timed(SLIDESCRIBE, "report", *arguments, "-m", self.folder / model, "-o", run)
        drafts = read_run(run).drafts
        texts = {text for d in drafts for text in (d.report, d.best_guess, *(a.report for a in d.alternatives)) if text}
        everything = self.folder / "texts.json"
        everything.write_text(json.dumps([{"id": str(n), "report": text} for n, text in enumerate(texts)]))
        rows = json.loads(timed(SLIDESCRIBE, "lint", everything, "--json", codes=(0, 1)).stdout)
        self.contradictions += sum(problem["kind"] == "contradiction" for row in rows for problem in row["problems"])
        return run, timing

    def add_speed(self, features: Path) -> None:
        """Through `report`, with its run written. Start-up is the time for one case, and is taken off."""
        files, options = sorted(features.glob("*.h5")), ("-m", self.folder / "model", "-o", self.folder / "timed")
        one, many = (
            timed(SLIDESCRIBE, "report", given, *options, "--overwrite", repeats=2) for given in (files[0], features)
        )
        self.add("a draft from features (ms)", 1000 * (many.seconds - one.seconds) / (len(files) - 1), at_most=4)

    def score(self, reference: Path, run: Path) -> dict[str, Any]:
        [scores] = json.loads(timed(SLIDESCRIBE, "score", reference, run, "--json").stdout)
        return dict(scores)

    def add_confidence(
        self, split: str, scores: dict[str, Any], coverage: float | None = None, error: float | None = None
    ) -> None:
        """With `coverage`, confident drafts are held to their targets."""
        calibration = scores["calibration"]
        confident = calibration["by_status"].get(Status.CONFIDENT, {"coverage": 0, "exact": 0})
        self.results.add(f"{self.name}: confident, {split}", confident["coverage"], at_least=coverage)
        if coverage or confident["coverage"]:
            self.results.add(f"{self.name}: exact if confident, {split}", confident["exact"], at_least=coverage and 0.9)
        self.results.add(f"{self.name}: calibration error, {split}", calibration["expected_error"], at_most=error)


def tcga7(trial: Trial) -> None:
    data = DATA / "tcga7"
    timing = trial.train(data / "features", data / "train.json", "--cases", data / "cases.csv")
    trial.add("training (s)", timing.seconds, at_most=300)
    first, second = (fields_by_id(data / f"phase{number}.json") for number in (1, 2))
    run, _ = trial.report("run", *(data / "features" / f"{id}.h5" for id in (*first, *second)))
    phase1, phase2 = (trial.score(data / f"phase{number}.json", run) for number in (1, 2))
    trial.add("exact, phase 1", phase1["exact"], at_least=0.75)
    trial.add("exact, phase 2", phase2["exact"], at_least=0.64)
    trial.add("clinical score, phase 2", phase2["clinical"], at_least=0.785)

    organs = trial.folder / "organs.csv"
    write_csv(organs, ["id", "organ"], ((id, report.organ) for id, report in second.items()))
    given, _ = trial.report("given", *(data / "features" / f"{id}.h5" for id in second), "--cases", organs)
    trial.add("exact, phase 2 with the organ given", trial.score(data / "phase2.json", given)["exact"], at_least=0.77)
    trial.add_confidence("phase 1", phase1, coverage=0.4, error=0.05)
    trial.add_confidence("phase 2", phase2, coverage=0.25, error=0.05)
    trial.add_speed(data / "features")
    trial.add("out of scope, phase 2", share((d for d in read_run(run).drafts if d.id in second), *WITHHELD))


def simulated(trial: Trial) -> None:
    data = generated("simulated")
    timing = trial.train(data / "train", data / "train.json")
    trial.add("training (s)", timing.seconds, at_most=1200)
    trial.add("training's memory (MB)", timing.peak_mb, at_most=3000)
    run, timing = trial.report("run", data / "test")
    scores, drafts = trial.score(data / "test.json", run), read_run(run).drafts
    trial.add("1,000 drafts, start-up included (s)", timing.seconds * 1000 / len(drafts), at_most=20)
    trial.add("exact", scores["exact"], at_least=0.93)
    trial.add("volume error (points)", scores["error"]["tumor_volume"]["value"], at_most=2)

    def wordings(split: str) -> dict[str, str]:
        rows = json.loads((data / f"{split}.json").read_bytes())
        return {row["id"]: " ".join(row["report"].split()) for row in rows}

    seen, truth = set(wordings("train").values()), fields_by_id(data / "test.json")
    unseen = {id for id, text in wordings("test").items() if text not in seen}
    right = {draft.id for draft in drafts if draft.id in unseen and draft.fields == truth[draft.id]}
    trial.add(f"exact among the {len(unseen)} reports absent from training", len(right), at_least=12)
    seen_fields = set(fields_by_id(data / "train.json").values())
    new = {id for id in unseen if truth[id] not in seen_fields}
    trial.add(f"exact among the {len(new)} of those that differ in more than wording", len(right & new))
    trial.add_confidence("test", scores)


def mosaic(trial: Trial) -> None:
    data, features = generated("mosaic"), SCRATCH / "mosaic-features" / "int8"
    for split in ("train", "test", "foreign"):
        embedded(data / split, features / split)
    trial.add(
        "training (s)", trial.train(features / "train", data / "train.json", "--cases", data / "cases.csv").seconds
    )
    run, _ = trial.report("run", features / "test")
    scores = trial.score(data / "test.json", run)
    trial.add("diagnosis", scores["accuracy"]["diagnosis"]["value"], at_least=0.87)
    trial.add("grade group", scores["accuracy"]["grade_group"]["value"], at_least=0.45)
    trial.add("volume error (points)", scores["error"]["tumor_volume"]["value"], at_most=12)
    trial.add("volume bias (points)", scores["bias"]["tumor_volume"]["value"], at_least=-5, at_most=5)
    trial.add_confidence("test", scores, coverage=0.4)
    drafts, truth = read_run(run).drafts, fields_by_id(data / "test.json")
    truth = {Path(id).stem: report for id, report in truth.items()}
    prostate(trial, [(draft, truth[Path(draft.id).stem]) for draft in drafts])
    pooled(trial, features / "test", [(draft, truth[Path(draft.id).stem]) for draft in drafts])
    other_laboratory(trial)
    trial.add_speed(features / "train")
    trial.add("test slides out of scope or inadequate", share(read_run(run).drafts, *WITHHELD), at_most=0.05)
    foreign = read_run(trial.report("foreign", features / "foreign")[0]).drafts
    trial.add("foreign slides out of scope or inadequate", share(foreign, *WITHHELD), at_least=0.9)
    trial.add("foreign slides confident", share(foreign, Status.CONFIDENT), at_most=0)


def prostate(trial: Trial, drafted: list[tuple[Draft, Report]]) -> None:
    benign = [draft for draft, truth in drafted if truth.organ == "Prostate" and not is_cancer(truth)]
    trial.add(f"benign cores drafted as cancer, of {len(benign)}", sum(is_cancer(draft.fields) for draft in benign))
    trial.add(
        "highest cancer probability of a benign core", max(d.cancer_probability or 0 for d in benign), at_most=0.9
    )
    volumes = [(d, volume) for d, truth in drafted if isinstance(volume := truth.findings[0].get("tumor_volume"), int)]
    held = [[m for m in d.measurements if m.attribute == "tumor_volume" and m.low <= v <= m.high] for d, v in volumes]
    trial.add(f"volume intervals that hold the truth, of {len(held)} cancers", fmean(map(bool, held)), at_least=0.85)
    stated = [own for own, (draft, _) in zip(held, volumes, strict=True) if draft.measurements]
    trial.add(f"the same, of the {len(stated)} that were drafted as cancer", fmean(map(bool, stated)))
    trial.add("their mean width (points)", fmean(m.high - m.low for own in held for m in own))


def pooled(trial: Trial, features: Path, drafted: list[tuple[Draft, Report]]) -> None:
    """Cases of four test slides of one organ: all benign, or one that is a confident cancer among benign ones.

    A case is never milder than one of its slides, so one slide's false alarm is its case's too.
    """
    rng, folder, rows = random.Random(0), trial.folder / "pooled-features", []
    folder.mkdir()
    cancers = [
        (draft, truth) for draft, truth in drafted if draft.status is Status.CONFIDENT and is_cancer(draft.fields)
    ]
    benign = [(draft, truth) for draft, truth in drafted if not is_cancer(truth)]
    cleared = [(draft, truth) for draft, truth in benign if not is_cancer(draft.fields)]
    for kind, firsts, rest in (("cancer", cancers, benign), ("benign", benign, benign), ("cleared", cleared, cleared)):
        for number in range(POOLED_CASES if firsts else 0):
            first, truth = firsts[number % len(firsts)]
            others = [draft for draft, own in rest if own.organ == truth.organ and draft is not first]
            for place, draft in enumerate([first, *rng.sample(others, POOLED_SLIDES - 1)]):
                rows.append((name := f"{kind}{number}x{place}", f"{kind}{number}"))
                # With its coordinates, as it was drafted alone, and without the id that it was embedded under.
                with (
                    h5py.File(features / f"{Path(draft.id).stem}.h5") as slide,
                    h5py.File(folder / f"{name}.h5", "w") as copy,
                ):
                    for dataset in slide:
                        slide.copy(dataset, copy)
    write_csv(trial.folder / "pooled.csv", ["id", "case"], rows)
    drafts = read_run(trial.report("pooled", folder, "--cases", trial.folder / "pooled.csv")[0]).drafts
    for kind, figure, target in (
        ("cancer", "stay cancer", 1),
        ("benign", "stay benign", 0.9),
        ("cleared", "stay benign, of slides that are drafted so alone", 0.9),
    ):
        right = [is_cancer(draft.fields) == (kind == "cancer") for draft in drafts if draft.id.startswith(kind)]
        trial.add(f"pooled cases that {figure}", fmean(right or [0]), at_least=target)


def other_laboratory(trial: Trial) -> None:
    """Only cancer or not is judged."""
    data = generated("other-lab")
    features = embedded(data / "slides", SCRATCH / "other-lab-features")
    with (data / "reports.csv").open(newline="") as file:
        rows = {Path(row["id"]).stem: row for row in csv.DictReader(file)}

    def is_right(draft: Draft) -> bool:
        return is_cancer(draft.fields) == is_cancer(
            parse(rows[Path(draft.id).stem]["report"], load_vocabulary()).report
        )

    drafts = read_run(trial.report("other-lab", features, "--cases", data / "reports.csv")[0]).drafts
    trial.add("other-lab, right with no labels", fmean(map(is_right, drafts)))
    trial.add("other-lab, warned of as a batch", fmean(bool(draft.batch_warning) for draft in drafts), at_least=1)
    trial.add("other-lab, confident as a batch", sum(draft.status is Status.CONFIDENT for draft in drafts))
    model, alone = slidescribe.load_model(trial.folder / "model"), []
    for path in sorted(features.glob("*.h5")):
        with h5py.File(path) as slide:
            alone.append(model.draft(slide["features"][:], id=path.stem))
    confident = [draft for draft in alone if draft.status is Status.CONFIDENT]
    trial.add("other-lab, confident when drafted alone", len(confident))
    trial.add(
        "other-lab, wrong among those", sum(not is_right(d) for d in confident), at_most=max(1, len(confident) / 20)
    )

    local = {id: row for id, row in rows.items() if row["patient"] in ADAPTED_ON}
    labels, paths = trial.folder / "local.csv", {id: features / f"{id}.h5" for id in rows}
    write_csv(labels, ["id", "report", "patient"], ((id, row["report"], row["patient"]) for id, row in local.items()))
    models = ("-m", trial.folder / "model", "-o", trial.folder / "adapted")
    timing = timed(SLIDESCRIBE, "adapt", *(paths[id] for id in local), labels, *models)
    trial.add(f"other-lab, adapting on {len(local)} cases (s)", timing.seconds, at_most=20)
    drafts = read_run(trial.report("after", *(paths[id] for id in rows if id not in local), model="adapted")[0]).drafts
    trial.add(f"other-lab, right of the other {len(drafts)} after that", fmean(map(is_right, drafts)), at_least=0.88)
    trial.add("other-lab, confident after that", share(drafts, Status.CONFIDENT), at_least=0.2)
    confident = [draft for draft in drafts if draft.status is Status.CONFIDENT]
    trial.add("other-lab, right among those", fmean([*map(is_right, confident)] or [0]), at_least=0.9)


def main() -> None:
    cohorts = {cohort.__name__: cohort for cohort in (tcga7, simulated, mosaic)}
    if unknown := set(sys.argv[1:]) - cohorts.keys():
        sys.exit(f"There is no cohort {min(unknown)}. Choose among {', '.join(cohorts)}.")
    logging.disable()  # Drafting in memory repeats the model's caveat for each slide.
    results = Results("The default model")
    for name in sys.argv[1:] or cohorts:
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(name, Path(folder), results)
            cohorts[name](trial)
            trial.add("contradictions in drafts, best guesses and alternatives", trial.contradictions, at_most=0)
    results.finish()


if __name__ == "__main__":
    main()
