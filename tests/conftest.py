import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import settings

import slidescribe

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.register_profile("exploring", deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """The tests' encoders, and the precisions chosen on their phantoms, stay out of the user's cache."""
    os.environ["SLIDESCRIBE_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def shared_data():
    """Other people's slides and reports, which their licences keep out of this project."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip(f"the real test data is not in {folder}")
    return folder


@pytest.fixture(scope="session")
def gpu():
    import torch

    if not torch.cuda.is_available():
        pytest.skip("there is no CUDA GPU")
    return "cuda:0"


@pytest.fixture
def only_room_for(gpu):
    """Limits this process alone, so other users of the GPU lose nothing."""
    import torch

    @contextmanager
    def limit(spare_bytes):
        torch.cuda.empty_cache()
        allowed_bytes = torch.cuda.memory_reserved(gpu) + spare_bytes
        torch.cuda.set_per_process_memory_fraction(allowed_bytes / torch.cuda.mem_get_info(gpu)[1], gpu)
        try:
            yield
        finally:
            torch.cuda.set_per_process_memory_fraction(1.0, gpu)

    return limit


@pytest.fixture(scope="session")
def cli():
    """Run the installed command. A traceback, or another exit code than expected, fails the test."""

    def run(*arguments, code=0, **options):
        command = [Path(sys.executable).with_name("slidescribe"), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, encoding="utf-8", **options)
        assert "Traceback" not in result.stderr, result.stderr
        assert result.returncode == code, result.stderr + result.stdout
        return result

    return run


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    program = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if program is None:
        pytest.skip("Chromium is not on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", *OFFLINE])


@pytest.fixture(scope="session")
def blocks():
    """The code blocks of a page of the manual, which is named from the project's root."""

    def find(page, language):
        text = (Path(__file__).parents[1] / page).read_text(encoding="utf-8")
        return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)

    return find


@pytest.fixture(scope="session")
def commands(blocks):
    def find(page, language=r"\w*"):
        lines = (line for block in blocks(page, language) for line in block.replace("\\\n", " ").splitlines())
        return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("slidescribe ")]

    return find


@pytest.fixture(scope="session")
def follow(cli, blocks, commands):
    """Run a page's commands and Python, but none that has a word in `skip`, nor `review`, which waits for a person."""

    def run(page, folder, skip=()):
        assert commands(page, "sh")
        for arguments in commands(page, "sh"):
            if {"review", *skip}.isdisjoint(arguments):
                cli(*arguments, cwd=folder)
        for code in blocks(page, "python"):
            subprocess.run([sys.executable, "-c", f"import slidescribe\n{code}"], cwd=folder, check=True)

    return run


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """A folder with a one-block DINOv2 of random weights: enough to tell phantoms apart by colour and grain."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    from slidescribe.features.encoders.checkpoint import find_checkpoint
    from slidescribe.features.encoders.selection import load_runtime

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("encoders") / "tiny"
    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=224, patch_size=28)
    Dinov2Model(config).save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.7] * 3, "image_std": [0.2] * 3}))
    # Converted here, where PyTorch is loaded already, and not in the first worker.
    load_runtime(find_checkpoint(str(folder)), "cpu", None, threads=1)
    return folder


@pytest.fixture(scope="session")
def phantoms(tmp_path_factory):
    """A small cohort of drawn slides, which tests may read but not change."""
    from slidescribe.slides.phantoms import write_phantom_cohort

    return write_phantom_cohort(tmp_path_factory.mktemp("phantoms"), train=44, test=6, tiles=6)


@pytest.fixture(scope="session")
def slide_model(phantoms, tiny_encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained") / "model"
    return slidescribe.train(phantoms.train, phantoms.train_reports, folder, encoder=str(tiny_encoder)).model
