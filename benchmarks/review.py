"""The review page in Chromium: a list of 10,000 cases, and a gigapixel slide that has no pyramid.

The drafts are stand-ins, made from REG's reports: what is timed does not depend on who wrote them.
"""

import io
import itertools
import json
import shutil
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import openslide
from common import DATA, SLIDESCRIBE, Results, generated
from openslide.deepzoom import DeepZoomGenerator
from playwright.sync_api import sync_playwright

from slidescribe.cases.case import Case, Source
from slidescribe.reports.parsing import parse
from slidescribe.reports.vocabulary import load_vocabulary
from slidescribe.runs.draft import Alternative, Draft, Evidence, SimilarCase
from slidescribe.runs.run import ModelRef, RunOutput, RunSetup
from slidescribe.slides.overview import read_overview
from slidescribe.slides.slide import open_slide
from slidescribe.web.pyramid import TILE_PX, Pyramid

CASES = 10_000
PLACES_VISITED = 5
DECISIONS = 7
SETTLED = "#view[data-shows=picture][aria-busy=false]"
ACCEPT_AND_WAIT = """async settled => {
  const [started, name] = [performance.now(), () => document.querySelector("h1")?.textContent];
  const until = async condition => {
    while (!condition()) await new Promise(resolve => setTimeout(resolve, 4));
    return performance.now() - started;
  };
  const before = name();
  document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "a", bubbles: true }));
  return [await until(() => name() && name() !== before), await until(() => document.querySelector(settled))];
}"""
SIDE_PX = 224
DARKER_THAN_GLASS = 190
PEER_DOWNSAMPLES = (1, 2, 4, 8, 16)
OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
TILE_TIMES = "performance.getEntriesByType('resource').filter(entry => entry.name.includes('/api/tile'))"


def tissue_boxes(slide_path):
    with open_slide(slide_path) as slide:
        overview = read_overview(slide, 0.5)
    step = SIDE_PX // overview.downsample
    rows, columns = np.nonzero(overview.pixels[::step, ::step, 1] < DARKER_THAN_GLASS)
    return np.column_stack([columns * SIDE_PX, rows * SIDE_PX, np.full(len(rows), SIDE_PX)])


def stand_in_run(folder, cases, slide=None, boxes=None):
    vocabulary, rng = load_vocabulary(), np.random.default_rng(0)
    texts = [entry["report"] for entry in json.loads((DATA / "reg" / "train.json").read_text())]
    drafted = []
    for number, text in zip(range(cases), itertools.cycle(texts)):
        others = [texts[index] for index in rng.integers(len(texts), size=4)]
        draft = Draft(
            id=f"case {number}",
            status="confident" if rng.random() < 0.5 else "uncertain",
            report=text,
            best_guess=text,
            fields=parse(text, vocabulary).report,
            confidence=rng.random(),
            cancer_probability=rng.random(),
            alternatives=[Alternative(report=other, probability=0.1) for other in others],
            similar_cases=[SimilarCase(report=other, similarity=0.9) for other in others],
        )
        scores = slide and {draft.fields.findings[0].term: rng.random(len(boxes), np.float32)}
        drafted.append((draft, slide and Evidence(np.zeros(len(boxes), np.int32), boxes, scores, {})))
    by_id = {draft.id: Case(draft.id, (Source(draft.id, Path(), 0.5),), draft.id) for draft, _ in drafted}
    slides = dict.fromkeys(by_id, slide) if slide else {}
    setup = RunSetup(ModelRef(name="stand-in", recipe="default", fingerprint="0"), vocabulary, by_id, slides)
    return RunOutput(folder).write(setup, drafted).folder


@contextmanager
def opened(browser, run):
    """A new page on a new server, with nothing cached in either, and how long the server took to start."""
    page = browser.new_page(viewport={"width": 1920, "height": 1080})
    page.add_init_script("performance.setResourceTimingBufferSize(100000)")
    started = time.perf_counter()
    command = [SLIDESCRIBE, "review", run, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            link, start_s = server.stdout.readline().strip(), time.perf_counter() - started
            page.goto(link, wait_until="commit")
            yield page, start_s
        finally:
            page.close()
            server.terminate()


def seconds_until(page, selector):
    """Since the link was opened, by the page's own clock."""
    return (
        page.wait_for_function("s => document.querySelector(s) && performance.now()", arg=selector).json_value() / 1e3
    )


def time_the_list(results, browser, run):
    with opened(browser, run) as (page, start_s):
        results.add(f"{CASES:,} cases: from the link to the list, s", seconds_until(page, ".row"), at_most=1)
        results.add(f"{CASES:,} cases: from the command to the link, s", start_s)


def time_the_slide(results, browser, run):
    with opened(browser, run) as (page, _):
        whole_s = seconds_until(page, SETTLED)
        first_s = page.evaluate(f"Math.min(...{TILE_TIMES}.map(entry => entry.responseEnd))") / 1e3
        results.add("large.tiff: from the link to the first tile, s", first_s, at_most=2)
        results.add("large.tiff: from the link to the whole picture, s", whole_s, at_most=2)
        # To a tile of tissue, aside, and out again through every power.
        for key in ["t", "ArrowRight", "ArrowDown", *"-----"] * PLACES_VISITED:
            page.keyboard.press(key)
            page.wait_for_timeout(250)
            page.wait_for_selector(SETTLED)
        waits_ms = page.evaluate(f"{TILE_TIMES}.map(entry => entry.duration)")
    results.add(f"large.tiff: median of {len(waits_ms):,} tiles as the browser saw them, ms", np.median(waits_ms))
    results.add("large.tiff: 95% of them within, ms", np.percentile(waits_ms, 95), at_most=100)


def time_the_decisions(results, browser, run, delay_ms):
    """From the key A to the next case's draft, and to its whole picture, for a reviewer who looks for a second."""
    with opened(browser, run) as (page, _):
        page.wait_for_selector(SETTLED)
        page.evaluate("sessionStorage.setItem('slidescribe-reviewer', 'A. Reviewer')")
        network = page.context.new_cdp_session(page)
        network.send("Network.enable")
        unlimited = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
        network.send("Network.emulateNetworkConditions", unlimited | {"latency": delay_ms})
        waits_ms = []
        for _ in range(DECISIONS):
            page.wait_for_timeout(1000)
            waits_ms.append(page.evaluate(ACCEPT_AND_WAIT, SETTLED))
    for what, wait_ms in zip(("draft", "whole picture"), np.median(waits_ms, axis=0), strict=True):
        results.add(f"With {delay_ms} ms of delay: from A to the next {what}, ms", wait_ms)


def time_the_peer(results, slide_path, boxes):
    """The same tiles of tissue, read and encoded by the tile source of OpenSlide's own viewer."""
    zoom, ours = DeepZoomGenerator(openslide.OpenSlide(slide_path), TILE_PX, 0), Pyramid(open_slide(slide_path))
    spots = boxes[:: len(boxes) // PLACES_VISITED, :2].tolist()
    wanted = {(ds, left // TILE_PX // ds, top // TILE_PX // ds) for ds in PEER_DOWNSAMPLES for left, top in spots}

    def theirs(downsample, column, row):
        zoom.get_tile(zoom.level_count - downsample.bit_length(), (column, row)).save(io.BytesIO(), "JPEG", quality=90)

    def seconds(tile):
        started = time.perf_counter()
        for address in sorted(wanted):
            tile(*address)
        return time.perf_counter() - started

    results.add("Tiles: times as fast as OpenSlide's Deep Zoom", seconds(theirs) / seconds(ours.tile), at_least=2)


def main():
    results, large = Results("Review"), generated("odd") / "large.tiff"
    boxes = tissue_boxes(large)
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        runs = stand_in_run(Path(scratch, "list"), CASES), stand_in_run(Path(scratch, "slide"), 1, large, boxes)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu", *OFFLINE])
        time_the_list(results, browser, runs[0])
        time_the_slide(results, browser, runs[1])
        core = DATA / "slides" / "panda.tiff"
        for delay_ms in (0, 300):
            run = stand_in_run(Path(scratch, f"delay {delay_ms}"), DECISIONS + 1, core, tissue_boxes(core))
            time_the_decisions(results, browser, run, delay_ms)
    time_the_peer(results, large, boxes)
    results.finish()


if __name__ == "__main__":
    main()
