"""Every command and its Python function, on a small input, a usual one and ten times that.

The inputs come from a seed that nothing was tuned on. A command's time includes start-up, and a function's does not.

usage: commands.py [COMMAND...]
"""

import json
import pickle
import shutil
import sys
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import h5py
import numpy as np
from common import SLIDESCRIBE, machine, timed

import slidescribe
from slidescribe.slides.phantoms import write_phantom_cohort

SEED = 2718
SIZES = {"slides": (1, 4, 40), "cases": (20, 200, 2000), "reports": (20, 2000, 20_000)}
TILES, WIDTH = 64, 384
TIME_A_CALL = """
import pickle, sys, time, slidescribe
name, arguments, options = pickle.loads(bytes.fromhex(sys.argv[1]))
function, started = getattr(slidescribe, name), time.perf_counter()
function(*arguments, **options)
print(time.perf_counter() - started)
"""


@dataclass
class Inputs:
    """Each is made on first use, for `count` slides, cases or reports."""

    folder: Path
    count: int

    @cached_property
    def phantoms(self):
        return write_phantom_cohort(self.folder / "phantoms", train=self.count, test=0, seed=SEED)

    @cached_property
    def texts(self):
        cohort = write_phantom_cohort(self.folder / "texts", train=33, test=0, tiles=6, seed=SEED)
        return [entry["report"] for entry in json.loads(cohort.train_reports.read_text())]

    def write_reports(self, name, shift=0):
        entries = [{"id": f"s{n}", "report": self.texts[(n + shift) % len(self.texts)]} for n in range(self.count)]
        (self.folder / name).write_text(json.dumps(entries))
        return self.folder / name

    @cached_property
    def reports(self):
        return self.write_reports("reports.json")

    @cached_property
    def predictions(self):
        return self.write_reports("predictions.json", shift=11)

    @cached_property
    def features(self):
        (folder := self.folder / "features").mkdir(parents=True)
        rng = np.random.default_rng(SEED)
        looks = rng.normal(size=(len(self.texts), WIDTH))
        for number in range(self.count):
            with h5py.File(folder / f"s{number}.h5", "w") as file:
                file["features"] = (looks[number % len(looks)] + 3 * rng.normal(size=(TILES, WIDTH))).astype("f4")
        return folder

    @cached_property
    def model(self):
        small = Inputs(self.folder / "for-model", SIZES["cases"][1])
        return slidescribe.train(small.features, small.reports, self.folder / "model").model

    @cached_property
    def challenge(self):
        teams = f"[teams.A]\none = '{self.predictions}'\n[teams.B]\none = '{self.reports}'\n"
        config = f"metric = 'clinical'\n[phases.one]\nweight = 1\nreference = '{self.reports}'\n{teams}"
        (self.folder / "challenge.toml").write_text(config)
        return self.folder / "challenge.toml"


# A command's unit, then its arguments and options. Those with an `output` option get a fresh one each time.
JOBS = {
    "inspect": ("slides", lambda i: ([i.phantoms.train], {})),
    "embed": ("slides", lambda i: ([i.phantoms.train], {"output": ""})),
    "curate": ("slides", lambda i: ([i.phantoms.train, i.phantoms.train_reports], {"output": ""})),
    "train": ("cases", lambda i: ([i.features, i.reports], {"output": ""})),
    "report": ("cases", lambda i: ([i.features], {"model": i.model, "output": ""})),
    "compare": ("cases", lambda i: ([i.features, i.reports], {"recipes": "icgi", "output": ""})),
    "lint": ("reports", lambda i: ([i.reports], {})),
    "score": ("reports", lambda i: ([i.reports, i.predictions], {})),
    "export": ("reports", lambda i: ([i.reports], {"to": "fhir", "output": ""})),
    "leaderboard": ("reports", lambda i: ([i.challenge], {"output": ""})),
}


def measure(name, inputs):
    arguments, options = JOBS[name][1](inputs)

    def into(output):
        return options | ({"output": inputs.folder / "out" / output} if "output" in options else {})

    flags = [part for option, value in into("command").items() for part in (f"--{option}", value)]
    command = timed(SLIDESCRIBE, name, *arguments, *flags)
    function = timed(sys.executable, "-c", TIME_A_CALL, pickle.dumps((name, arguments, into("function"))).hex())
    shutil.rmtree(inputs.folder / "out", ignore_errors=True)
    return f"{command.seconds:.1f} s, {float(function.stdout):.1f} s, {command.peak_mb:,.0f} MB"


if __name__ == "__main__":
    print(f"{machine()}\n\n--help: {timed(SLIDESCRIBE, '--help', repeats=5).seconds:.2f} s (target: at most 0.3)\n")
    print("| Command | Sizes | Small: command, function, memory | Usual | Ten times that |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        made = {count: Inputs(Path(scratch, str(count)), count) for counts in SIZES.values() for count in counts}
        for name in sys.argv[1:] or JOBS:
            unit = JOBS[name][0]
            cells = " | ".join(measure(name, made[count]) for count in SIZES[unit])
            print(f"| `{name}` | {' / '.join(f'{count:,}' for count in SIZES[unit])} {unit} | {cells} |", flush=True)
