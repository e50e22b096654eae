import subprocess
import sys
from functools import cache
from pathlib import Path

import httpx
import numpy as np
import pytest

import slidescribe
from slidescribe.cases.case import Case, Source
from slidescribe.reports.parsing import parse
from slidescribe.reports.render import render, render_uncertain, render_withheld
from slidescribe.reports.styles.loading import with_style
from slidescribe.reports.vocabulary import Vocabulary, load_vocabulary
from slidescribe.runs.draft import Alternative, Draft, Evidence, Measurement, SimilarCase, SlideProbability
from slidescribe.runs.run import ModelRef, RunOutput, RunSetup
from slidescribe.runs.styling import in_style
from slidescribe.slides.phantoms import write_slide

GLEASON_3_4 = "Prostate, biopsy; Acinar adenocarcinoma, Gleason 3+4, tumor volume: 50%"
GLEASON_4_3 = "Prostate, biopsy; Acinar adenocarcinoma, Gleason 4+3, tumor volume: 50%"
CANCER = "Colon, biopsy; Adenocarcinoma, well differentiated"
ADENOMA = "Colon, biopsy; Tubular adenoma"
MARKUP = "<img src=x onerror=document.title='run'> & #é/..%2F.svs"
BOXES = np.array([[0, 0, 256], [256, 0, 256], [512, 256, 256], [768, 256, 256]])


def drafted(id, text, status="confident", **more):
    vocabulary = load_vocabulary()
    fields = parse(text, vocabulary).report
    shown = {
        "confident": render(fields, vocabulary),
        "uncertain": render_uncertain(fields, [], vocabulary),
        "out_of_scope": render_withheld(status, "Unlike the training cases."),
    }
    return Draft(
        id=id, status=status, report=shown[status], best_guess=render(fields, vocabulary), fields=fields, **more
    )


_load_once = cache(Vocabulary.from_json)


@pytest.fixture(autouse=True)
def one_vocabulary(monkeypatch):
    """Building a run's vocabulary is most of the time that a server takes to start, and a vocabulary never changes."""
    monkeypatch.setattr(Vocabulary, "from_json", _load_once)


@pytest.fixture(scope="session")
def slide_folder(tmp_path_factory):
    """Slides of 1024 by 512 pixels, dark only under the third tile."""
    folder, pixels = tmp_path_factory.mktemp("slides"), np.full((512, 1024, 3), (230, 160, 200), np.uint8)
    pixels[256:, 512:768] = 60, 20, 120
    for name in ("core.tiff", "a.tiff", "b.tiff", "stranger.tiff"):
        write_slide(folder / name, pixels, mpp=2.0)
    write_slide(folder / "unscaled.tiff", pixels, mpp=None)
    (folder / "cut.tiff").write_bytes((folder / "core.tiff").read_bytes()[:2000])
    return folder


@pytest.fixture
def write_drafts(tmp_path, slide_folder):
    """Write a run with a case of each kind. Calling it again is a repeated `report`."""

    def write(core=GLEASON_3_4, slides=True, fallback_mpp=None):
        volume = Measurement(finding="acinar adenocarcinoma", attribute="tumor_volume", value=50, low=40, high=60)
        share = volume.model_copy(update={"finding": "adenocarcinoma"})
        rival = Alternative(report=drafted("", GLEASON_4_3).best_guess, probability=0.3)
        similar = SimilarCase(report=MARKUP, similarity=0.8)
        details = {"measurements": [volume], "alternatives": [rival], "similar_cases": [similar]}
        support, counted = np.float32([0, 0.2, 1, 0.5]), np.array([False, False, True, True])
        one_slide, two_slides = np.zeros(4, np.int32), np.int32([0, 0, 1, 1])
        drafts = [
            (drafted("unscaled.tiff", ADENOMA, confidence=0.99, cancer_probability=0.0), None),
            (Draft(id="cut.tiff", status="failed", report=render_withheld("failed", "Cut."), reason="Cut."), None),
            (drafted("odd", CANCER, "out_of_scope", reason="Unlike the training cases."), None),
            (drafted(MARKUP, ADENOMA, "uncertain", confidence=0.6, cancer_probability=0.01, reason=MARKUP), None),
            (
                drafted(
                    "pair",
                    f"{CANCER}, tumor volume: 50%",
                    confidence=0.98,
                    cancer_probability=1.0,
                    measurements=[share],
                    slide_probabilities=[
                        SlideProbability(slide="a.tiff", cancer_probability=0.02, positive=False),
                        SlideProbability(slide="b.tiff", cancer_probability=0.97, positive=True),
                    ],
                ),
                Evidence(two_slides, BOXES, {"adenocarcinoma": support}, {"tumor_volume": counted}),
            ),
            (
                drafted("core.tiff", core, "uncertain", confidence=0.5, cancer_probability=0.99, **details),
                Evidence(one_slide, BOXES, {"acinar adenocarcinoma": support}, {"tumor_volume": counted}),
            ),
        ]
        sources = {d.id: ["a.tiff", "b.tiff"] if d.id == "pair" else [d.id] for d, _ in drafts}
        cases = {id: Case(id, tuple(Source(name, Path(name)) for name in names), id) for id, names in sources.items()}
        paths = {n: slide_folder / n for names in sources.values() for n in names if slides and n.endswith(".tiff")}
        model = ModelRef(name="model", recipe="default", fingerprint="0")
        setup = RunSetup(model, load_vocabulary(), cases, paths, fallback_mpp=fallback_mpp)
        return RunOutput(tmp_path / "run").write(setup, drafts).folder

    return write


@pytest.fixture
def write_reports(tmp_path):
    """Write a run with no slides, of an uncertain draft for each id and text."""

    def write(texts):
        cases = {id: Case(id, (Source(id, Path(id)),), id) for id in texts}
        setup = RunSetup(ModelRef(name="model", recipe="default", fingerprint="0"), load_vocabulary(), cases, {})
        drafts = [(drafted(id, text, "uncertain", confidence=0.5), None) for id, text in texts.items()]
        return RunOutput(tmp_path / "run").write(setup, drafts).folder

    return write


@pytest.fixture
def write_cases(tmp_path, slide_folder):
    """Write a run of `(id, text, changes to the draft, support by term)`, each case on the slide core.tiff."""

    def write(*given, style=None, **facts):
        source = Source("core.tiff", Path("core.tiff"))
        cases = {id: Case(id, (source,), **{"patient": id} | facts) for id, *_ in given}
        model = ModelRef(name="model", recipe="default", fingerprint="0123456789abcdef")
        setup = RunSetup(model, with_style(load_vocabulary(), style), cases, {"core.tiff": slide_folder / "core.tiff"})
        drafts = [
            (
                drafted(id, text, **{"status": "uncertain", "confidence": 0.5} | changes),
                Evidence(np.zeros(4, np.int32), BOXES, {term: np.float32(s) for term, s in support.items()}, {}, False),
            )
            for id, text, changes, support in given
        ]
        styled = [(in_style(draft, setup.vocabulary), evidence) for draft, evidence in drafts]
        return RunOutput(tmp_path / "run").write(setup, styled).folder

    return write


@pytest.fixture
def run(write_drafts):
    return write_drafts()


@pytest.fixture
def serve():
    servers = []

    def start(run, **options):
        servers.append(slidescribe.review(run, **{"port": 0} | options))
        return servers[-1]

    yield start
    for server in servers:
        server.close()


@pytest.fixture
def server(serve, run):
    return serve(run)


@pytest.fixture
def connect():
    """A client that has followed a server's link, and so holds its cookie."""
    clients = []

    def follow(server):
        # Loading certificates is most of the time that making a client takes, and there is no TLS here.
        clients.append(httpx.Client(base_url=f"http://127.0.0.1:{server.port}", trust_env=False, verify=False))
        clients[-1].get(server.url).raise_for_status()
        return clients[-1]

    yield follow
    for client in clients:
        client.close()


@pytest.fixture
def client(connect, server):
    return connect(server)


@pytest.fixture
def command():
    """Start `slidescribe review` itself. Gives the process and the link that it printed."""
    processes = []

    def start(run):
        program = Path(sys.executable).with_name("slidescribe")
        processes.append(subprocess.Popen([program, "review", run, "--port", "0"], stdout=subprocess.PIPE, text=True))
        return processes[-1], processes[-1].stdout.readline().strip()

    yield start
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def visit(browser):
    """Open a link in a new tab. A script's error, or a request to anywhere but the server, fails the test.

    Tabs share one browser profile. With `delay_ms`, every request after the page has loaded takes that much longer.
    """
    context, faults = browser.new_context(viewport={"width": 1280, "height": 800}), []
    context.on("weberror", lambda event: faults.append(event.error))
    context.on("console", lambda message: "Content Security" in message.text and faults.append(message.text))
    context.on("request", lambda request: "//127.0.0.1:" not in request.url and faults.append(request.url))

    def open_tab(link, reviewer="Dr Ito", routes=None, delay_ms=0):
        page = context.new_page()
        # Before the page loads: Chromium applies a route to an open page late, and a request can slip past it.
        for route, handler in (routes or {}).items():
            page.route(f"**/api/{route}", handler)
        if reviewer:
            page.add_init_script(f"sessionStorage.setItem('slidescribe-reviewer', {reviewer!r})")
        page.goto(link)
        page.wait_for_selector("#actions button")
        if delay_ms:
            network = context.new_cdp_session(page)
            network.send("Network.enable")
            unlimited = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
            network.send("Network.emulateNetworkConditions", unlimited | {"latency": delay_ms})
        return page

    yield open_tab
    context.close()
    assert not faults


@pytest.fixture
def visit_together(visit):
    """Open a link as Dr Ito and as Dr Rao, in two tabs of one browser, with 300 ms of delay on every request."""

    def open_tabs(link, raos_case):
        rao = visit(f"{link}#case={raos_case}", "Dr Rao", delay_ms=300)
        return visit(link, delay_ms=300), rao

    return open_tabs
