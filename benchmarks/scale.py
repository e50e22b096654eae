"""Many workers, many slides, large bags.

usage: scale.py workers|resume|memory|cases...
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np
import psutil
from common import SLIDESCRIBE, Results, generated, timed
from distributed import Client, LocalCluster

from slidescribe.slides.phantoms import draw_biopsy, write_slide

SLIDES = 10_000
SLIDES_FOR_WORKERS = 200
BAG_FILES, BAG_SHAPE = 100, (5_000, 1_536)
COHORT_SIZES, SMALL_BAG_SHAPE = (10_000, 100_000), (16, 64)
REPORTS = ["Lung, biopsy;\n  Small cell carcinoma", "Lung, biopsy;\n  No tumor present"]


def embedding_s(slides, cores, folder):
    """On a cluster of one worker for each of `cores`, which is held to that core and has its encoder loaded."""
    with ExitStack() as stack:
        cluster = stack.enter_context(LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None))
        address = cluster.scheduler_address
        for core in cores:
            dask = [Path(sys.executable).with_name("dask"), "worker", address, "--nthreads", "1", "--no-nanny"]
            command = ["taskset", "-c", str(core), *dask, "--host", "127.0.0.1", "--no-dashboard"]
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).terminate)
        stack.enter_context(Client(address)).wait_for_workers(len(cores))
        timed(SLIDESCRIBE, "embed", *slides[: len(cores)], "-o", folder / "warm", "--scheduler", address)
        # Not `timed`: its memory sampling takes a twentieth of a core, and with two workers none is spare.
        started = time.perf_counter()
        command = [SLIDESCRIBE, "embed", *slides, "-o", folder / "timed", "--scheduler", address]
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - started


def workers(folder):
    slides = sorted((generated("mosaic") / "train").iterdir())[:SLIDES_FOR_WORKERS]
    cores = psutil.Process().cpu_affinity()
    one, two = (embedding_s(slides, cores[:count], folder / str(count)) for count in (1, 2))
    results.add(f"Embedding {len(slides)} slides with one single-core Dask worker, s", one)
    results.add("With two, s", two)
    results.add("Times as fast", one / two, at_least=1.8)


def resume(folder):
    """One slide is embedded, and it and its features stand under 10,000 names."""
    slides, features = folder / "slides", folder / "features"
    first = write_slide(slides / "0.tiff", draw_biopsy().pixels)
    timed(SLIDESCRIBE, "embed", slides, "-o", features)
    for number in range(1, SLIDES):
        os.link(first, slides / f"{number}.tiff")
        shutil.copy(features / "0.h5", features / f"{number}.h5")
    again = timed(SLIDESCRIBE, "embed", slides, "-o", features, repeats=2)
    assert f"{SLIDES:,} ok" in again.stdout, again.stdout
    results.add(f"Resuming a finished folder of {SLIDES:,} slides, s", again.seconds, at_most=10)


def memory(folder):
    (bags := folder / "bags").mkdir()
    for number in range(BAG_FILES):
        tiles = np.random.default_rng(number).standard_normal(BAG_SHAPE, np.float32)
        tiles[:, number % len(REPORTS)] += 1
        with h5py.File(bags / f"{number}.h5", "w") as file:
            file["features"] = tiles
    for number in range(BAG_FILES, SLIDES):
        os.link(bags / f"{number % BAG_FILES}.h5", bags / f"{number}.h5")
    reports = [{"id": str(number), "report": REPORTS[number % len(REPORTS)]} for number in range(SLIDES)]
    (folder / "reports.json").write_text(json.dumps(reports))
    training = timed(SLIDESCRIBE, "train", bags, folder / "reports.json", "-o", folder / "model")
    name = f"Training on {SLIDES:,} bags of {BAG_SHAPE[0]:,} by {BAG_SHAPE[1]:,}"
    results.add(f"{name}, MB", training.peak_mb, at_most=4000)
    results.add(f"{name}, minutes", training.seconds / 60)


def cases(folder):
    """REG's reports, drawn at random, each on a few noisy tiles that lie around a point of its own."""
    texts = [row["report"] for row in json.loads((generated("simulated") / "train.json").read_bytes())]
    rng = np.random.default_rng(0)
    looks = {text: rng.normal(size=SMALL_BAG_SHAPE[1]) for text in texts}
    (bags := folder / "bags").mkdir()
    reports = []
    for count in COHORT_SIZES:
        for number in range(len(reports), count):
            text = texts[rng.integers(len(texts))]
            with h5py.File(bags / f"{number}.h5", "w") as file:
                file["features"] = rng.normal(looks[text], 2, SMALL_BAG_SHAPE).astype(np.float32)
            reports.append({"id": str(number), "report": text, "site": str(number % 40)})
        (folder / "reports.json").write_text(json.dumps(reports))
        training = timed(SLIDESCRIBE, "train", bags, folder / "reports.json", "-o", folder / f"model-{count}")
        results.add(f"Training on {count:,} small bags, s", training.seconds)
        results.add(f"Training on {count:,} small bags, MB", training.peak_mb, at_most=4000)


PARTS = {part.__name__: part for part in (workers, resume, memory, cases)}
if __name__ == "__main__":
    if not sys.argv[1:] or not PARTS.keys() >= set(sys.argv[1:]):
        sys.exit(__doc__)
    results = Results("Scale")
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as scratch:
            PARTS[name](Path(scratch))
    results.finish()
