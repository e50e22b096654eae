"""The default model, through the commands: `python benchmarks/accuracy.py [tcga7] [simulated] [mosaic]`."""

import json
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from common import DATA, SCRATCH, SLIDESCRIBE, Results, Timing, generated, timed

from slidescribe.cases.spreadsheet import write_csv
from slidescribe.reports.parsing import parse
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.draft import Draft, Status
from slidescribe.runs.run import read_run

WITHHELD = (Status.OUT_OF_SCOPE, Status.INADEQUATE)


def fields_by_id(reports: Path) -> dict[str, Report]:
    vocabulary = load_vocabulary()
    return {row["id"]: parse(row["report"], vocabulary).report for row in json.loads(reports.read_bytes())}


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

    def report(self, name: str, *arguments: object) -> tuple[Path, Timing]:
        run = self.folder / name
        timing = timed(SLIDESCRIBE, "report", *arguments, "-m", self.folder / "model", "-o", run)
        drafts = read_run(run).drafts
        texts = {text for d in drafts for text in (d.report, d.best_guess, *(a.report for a in d.alternatives)) if text}
        everything = self.folder / "texts.json"
        everything.write_text(json.dumps([{"id": str(n), "report": text} for n, text in enumerate(texts)]))
        rows = json.loads(timed(SLIDESCRIBE, "lint", everything, "--json", codes=(0, 1)).stdout)
        self.contradictions += sum(problem["kind"] == "contradiction" for row in rows for problem in row["problems"])
        return run, timing

    def score(self, reference: Path, run: Path) -> dict[str, Any]:
        [scores] = json.loads(timed(SLIDESCRIBE, "score", reference, run, "--json").stdout)
        return dict(scores)

    def add_confidence(self, split: str, scores: dict[str, Any], coverage: float | None = None) -> None:
        """With `coverage`, confident drafts are held to their targets."""
        calibration = scores["calibration"]
        confident = calibration["by_status"].get(Status.CONFIDENT, {"coverage": 0, "exact": 0})
        self.results.add(f"{self.name}: confident, {split}", confident["coverage"], at_least=coverage)
        if coverage or confident["coverage"]:
            self.results.add(f"{self.name}: exact if confident, {split}", confident["exact"], at_least=coverage and 0.9)
        self.add(f"calibration error, {split}", calibration["expected_error"])


def tcga7(trial: Trial) -> None:
    data = DATA / "tcga7"
    timing = trial.train(data / "features", data / "train.json", "--cases", data / "cases.csv")
    trial.add("training (s)", timing.seconds, at_most=300)
    first, second = (fields_by_id(data / f"phase{number}.json") for number in (1, 2))
    run, _ = trial.report("run", *(data / "features" / f"{id}.h5" for id in (*first, *second)))
    phase1, phase2 = (trial.score(data / f"phase{number}.json", run) for number in (1, 2))
    trial.add("exact, phase 1", phase1["exact"], at_least=0.75)
    trial.add("exact, phase 2", phase2["exact"], at_least=0.64)

    organs = trial.folder / "organs.csv"
    write_csv(organs, ["id", "organ"], ((id, report.organ) for id, report in second.items()))
    given, _ = trial.report("given", *(data / "features" / f"{id}.h5" for id in second), "--cases", organs)
    trial.add("exact, phase 2 with the organ given", trial.score(data / "phase2.json", given)["exact"], at_least=0.77)
    trial.add_confidence("phase 1", phase1)
    trial.add_confidence("phase 2", phase2, coverage=0.25)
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
        if len(list((features / split).glob("*.h5"))) < len(list((data / split).iterdir())):
            options = ("--encoder", "dinov2-small", "--precision", "int8")
            timed(SLIDESCRIBE, "embed", data / split, "-o", features / split, *options)
    trial.add(
        "training (s)", trial.train(features / "train", data / "train.json", "--cases", data / "cases.csv").seconds
    )
    run, _ = trial.report("run", features / "test")
    scores = trial.score(data / "test.json", run)
    trial.add("diagnosis", scores["accuracy"]["diagnosis"]["value"], at_least=0.87)
    trial.add("grade group", scores["accuracy"]["grade_group"]["value"], at_least=0.45)
    trial.add("volume error (points)", scores["error"]["tumor_volume"]["value"], at_most=12)
    trial.add("volume bias (points)", scores["bias"]["tumor_volume"]["value"], at_least=-5, at_most=5)
    trial.add_confidence("test", scores)
    trial.add("test slides out of scope or inadequate", share(read_run(run).drafts, *WITHHELD), at_most=0.05)
    foreign = read_run(trial.report("foreign", features / "foreign")[0]).drafts
    trial.add("foreign slides out of scope or inadequate", share(foreign, *WITHHELD), at_least=0.9)
    trial.add("foreign slides confident", share(foreign, Status.CONFIDENT), at_most=0)


def main() -> None:
    cohorts = {cohort.__name__: cohort for cohort in (tcga7, simulated, mosaic)}
    if unknown := set(sys.argv[1:]) - cohorts.keys():
        sys.exit(f"There is no cohort {min(unknown)}. Choose among {', '.join(cohorts)}.")
    results = Results("The default model")
    for name in sys.argv[1:] or cohorts:
        with tempfile.TemporaryDirectory() as folder:
            trial = Trial(name, Path(folder), results)
            cohorts[name](trial)
            trial.add("contradictions in drafts, best guesses and alternatives", trial.contradictions, at_most=0)
    results.finish()


if __name__ == "__main__":
    main()
