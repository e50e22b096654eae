"""Every command and its Python function, on a small input, a usual one and a large one. Prints the manual's table.

The inputs come from a seed that nothing was tuned on. A command's time includes start-up, and a function's does not.
On a busy machine, --cpu gives processor time instead.

usage: commands.py [--cpu] [COMMAND...]
"""

import json
import os
import pickle
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import h5py
import numpy as np
import psutil
from common import SLIDESCRIBE, machine, timed

import slidescribe
from slidescribe.slides.phantoms import write_phantom_cohort

SEED = 2718
TILES, WIDTH = 64, 384
SLIDES, CASES, TRAINING_CASES, REPORTS = (1, 4, 40), (20, 200, 2000), (20, 100, 500), (20, 1000, 10_000)
IS_CPU_TIME = "--cpu" in sys.argv
TIME_A_CALL = """
import os, pickle, sys, time, slidescribe
name, arguments, options, is_cpu_time = pickle.loads(bytes.fromhex(sys.argv[1]))
clock = (lambda: sum(os.times()[:4])) if is_cpu_time else time.perf_counter
function, started = getattr(slidescribe, name), clock()
function(*arguments, **options)
print(clock() - started)
"""


@dataclass
class Inputs:
    """Each is made on first use, for `count` slides, cases or reports."""

    folder: Path
    count: int

    @cached_property
    def phantoms(self):
        return write_phantom_cohort(self.folder / "phantoms", train=self.count, test=0, seed=SEED)

    def write_reports(self, name, wording):
        (self.folder / name).write_text(json.dumps([{"id": f"s{n}", "report": wording(n)} for n in range(self.count)]))
        return self.folder / name

    @cached_property
    def reports(self):
        """No two have the same text, as in a hospital's export."""
        return self.write_reports("reports.json", lambda n: f"Accession: S24-{n:05}\nDiagnosis:\n{text(n)}")

    @cached_property
    def predictions(self):
        return self.write_reports("predictions.json", lambda n: text(n + 11 * (n % 2)))

    @cached_property
    def features(self):
        (folder := self.folder / "features").mkdir()
        looks = np.random.default_rng(SEED).normal(size=(len(texts()), WIDTH))
        rng = np.random.default_rng([SEED, self.count])
        for number in range(self.count):
            with h5py.File(folder / f"s{number}.h5", "w") as file:
                file["features"] = (looks[number % len(looks)] + 3 * rng.normal(size=(TILES, WIDTH))).astype("f4")
        return folder

    @cached_property
    def run(self):
        slidescribe.report(self.features, model(), self.folder / "run")
        return self.folder / "run"

    @cached_property
    def challenge(self):
        teams = f"[teams.A]\none = '{self.predictions}'\n[teams.B]\none = '{self.write_reports('b.json', text)}'\n"
        config = f"metric = 'clinical'\n[phases.one]\nweight = 1\nreference = '{self.reports}'\n{teams}"
        (self.folder / "challenge.toml").write_text(config)
        return self.folder / "challenge.toml"


@cache
def inputs(count):
    (folder := Path(scratch.name, str(count))).mkdir()
    return Inputs(folder, count)


@cache
def texts():
    cohort = write_phantom_cohort(Path(scratch.name, "texts"), train=33, test=0, tiles=6, seed=SEED)
    return [entry["report"] for entry in json.loads(cohort.train_reports.read_text())]


def text(number):
    return texts()[number % len(texts())]


@cache
def model():
    training = inputs(3 * len(texts()))
    return slidescribe.train(training.features, training.reports, training.folder / "model").model


# A row's sizes and their unit, then its arguments and options. An `output` option gets a fresh path each time.
JOBS = {
    "inspect": (SLIDES, "slides", lambda i: ([i.phantoms.train], {})),
    "embed": (SLIDES, "slides", lambda i: ([i.phantoms.train], {"output": ""})),
    "curate": (SLIDES, "slides", lambda i: ([i.phantoms.train, i.phantoms.train_reports], {"output": ""})),
    "train": (TRAINING_CASES, "cases", lambda i: ([i.features, i.reports], {"output": ""})),
    "compare": (TRAINING_CASES[:2], "cases", lambda i: ([i.features, i.reports], {"recipes": "icgi", "output": ""})),
    "adapt": (TRAINING_CASES, "cases", lambda i: ([i.features, i.reports], {"model": model(), "output": ""})),
    "report": (CASES, "cases", lambda i: ([i.features], {"model": model(), "output": ""})),
    "suggest": (CASES, "cases", lambda i: ([i.features], {"model": model()})),
    "review": (CASES, "drafts", lambda i: ([i.run], {"port": 0})),
    "score -o": (CASES, "drafts", lambda i: ([i.reports, i.run], {"output": ""})),
    "lint": (REPORTS, "reports", lambda i: ([i.reports], {})),
    "score": (REPORTS, "reports", lambda i: ([i.reports, i.predictions], {})),
    "export": (REPORTS, "reports", lambda i: ([i.reports], {"to": "fhir", "output": ""})),
    "leaderboard": (REPORTS, "reports", lambda i: ([i.challenge], {"output": ""})),
    "demo": ((1,), "archive", lambda i: ([], {"output": ""})),
    "style": ((1,), "style", lambda i: (["cap"], {})),
    "strip": ((1,), "model", lambda i: ([model()], {})),
    "list": ((1,), "list", lambda i: (["recipes"], {})),
}


def until_its_link(*command):
    """`review` does not end. Returns the seconds and the megabytes that it takes to be ready."""
    started = time.perf_counter()
    with psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as server:
        assert server.stdout.readline().startswith(b"http")
        seconds = sum(server.cpu_times()[:2]) if IS_CPU_TIME else time.perf_counter() - started
        megabytes = server.memory_info().rss / 1e6
        server.terminate()
    return seconds, megabytes


def until_its_end(*command):
    before, run = os.times(), timed(*command)
    return sum(os.times()[2:4]) - sum(before[2:4]) if IS_CPU_TIME else run.seconds, run.peak_mb


def measure(row, given):
    name, (arguments, options) = row.split()[0], JOBS[row][2](given)

    def into(output):
        return options | ({"output": given.folder / "out" / output} if "output" in options else {})

    flags = [part for option, value in into("command").items() for part in (f"--{option}", value)]
    seconds, megabytes = (until_its_link if name == "review" else until_its_end)(SLIDESCRIBE, name, *arguments, *flags)
    call = pickle.dumps((name, arguments, into("function"), IS_CPU_TIME)).hex()
    function = timed(sys.executable, "-c", TIME_A_CALL, call)
    shutil.rmtree(given.folder / "out", ignore_errors=True)
    return f"{seconds:.1f} s, {float(function.stdout):.1f} s, {megabytes:,.0f} MB"


if __name__ == "__main__":
    print(f"{machine()}\n\n--help: {timed(SLIDESCRIBE, '--help', repeats=5).seconds:.2f} s (target: at most 0.3)\n")
    print("| Command | Sizes | Small: command, function, memory | Usual | Large |\n|---|---|---|---|---|")
    with (scratch := tempfile.TemporaryDirectory()):
        for row in [word for word in sys.argv[1:] if word != "--cpu"] or JOBS:
            sizes, unit, _ = JOBS[row]
            cells = " | ".join([*(measure(row, inputs(count)) for count in sizes), "", ""][:3])
            print(f"| `{row}` | {' / '.join(f'{count:,}' for count in sizes)} {unit} | {cells} |", flush=True)
