"""What the benchmarks share: their data, whole-process timing, and a table of figures beside targets."""

import os
import platform
import re
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

DATA = Path(os.environ.get("SLIDESCRIBE_DATA", Path(__file__).parents[2] / "shared" / "data"))
SCRATCH = Path(os.environ.get("SLIDESCRIBE_SCRATCH", Path(tempfile.gettempdir(), "slidescribe-benchmarks")))
SLIDESCRIBE = Path(sys.executable).with_name("slidescribe")

_GENERATORS = {
    "odd": "slides/make_odd_slides.py",
    "scanners": "scanners/make_more_slides.py",
    "mosaic": "mosaic/make_mosaic.py",
    "other-lab": "other-lab/make_other_lab.py",
    "simulated": "reg/make_simulated.py",
}
_MEMORY_POLL_S = 0.05


def generated(name: str) -> Path:
    """The folder of the odd slides, or of the mosaic or simulated cohort, made on first use."""
    folder = SCRATCH / name
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        subprocess.run([sys.executable, DATA / _GENERATORS[name], partial], check=True)
        partial.rename(folder)
    return folder


@dataclass(frozen=True)
class Timing:
    seconds: float
    peak_mb: float
    """Resident memory of the process and all its children together, sampled."""
    stdout: str


def timed(*command: object, repeats: int = 1, codes: tuple[int, ...] = (0,)) -> Timing:
    """Run a command from start to exit, and keep the fastest of `repeats` runs."""
    return min((_run([str(part) for part in command], codes) for _ in range(repeats)), key=lambda run: run.seconds)


def _run(command: list[str], codes: tuple[int, ...]) -> Timing:
    started = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    samples_bytes, ended = [0], threading.Event()

    def sample() -> None:
        while not ended.wait(_MEMORY_POLL_S):
            with suppress(psutil.Error):
                parent = psutil.Process(process.pid)
                samples_bytes.append(sum(p.memory_info().rss for p in (parent, *parent.children(recursive=True))))

    threading.Thread(target=sample, daemon=True).start()
    stdout, stderr = process.communicate()
    seconds = time.perf_counter() - started
    ended.set()
    if process.returncode not in codes:
        sys.exit(f"{' '.join(command)} exited with {process.returncode}:\n{stderr[-3000:]}")
    return Timing(seconds, max(samples_bytes) / 1e6, stdout)


def machine() -> str:
    info = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    model = match[1] if (match := re.search(r"model name\s*: (.*)", info)) else platform.processor()
    units = [flag for flag in ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_bf16") if f" {flag} " in info]
    return f"{model}, {os.cpu_count()} cores ({', '.join(units)})"


class Results:
    """A Markdown table, printed as it grows. `finish` exits with 1 if a target was missed."""

    def __init__(self, title: str) -> None:
        self.missed = False
        print(f"## {title}\n\n{machine()}\n\n| Figure | Measured | Target | Met |\n|---|---|---|---|", flush=True)

    def add(self, figure: str, value: float, *, at_least: float | None = None, at_most: float | None = None) -> None:
        bounds = [f"{sign} {bound:g}" for sign, bound in (("≥", at_least), ("≤", at_most)) if bound is not None]
        met = (at_least is None or value >= at_least) and (at_most is None or value <= at_most)
        self.missed |= not met
        verdict = ("yes" if met else "NO") if bounds else ""
        shown = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
        print(f"| {figure} | {shown} | {', '.join(bounds)} | {verdict} |", flush=True)

    def finish(self) -> None:
        sys.exit(int(self.missed))
