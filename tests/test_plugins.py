import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import slidescribe
from slidescribe import SlidescribeError, plugins

PACKAGE = Path(__file__).with_name("plugin_package")
REPORTS = {
    "small cell carcinoma": "Lung, biopsy;\n  Small cell carcinoma",
    "no tumor": "Lung, biopsy;\n  No tumor present",
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The environment of a command that has the outside package installed."""
    site = tmp_path_factory.mktemp("site")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--quiet"]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, "--target", site, PACKAGE], check=True)
    return os.environ | {"PYTHONPATH": str(site)}


def test_an_outside_package_adds_a_reader_an_encoder_and_a_recipe(cli, installed, phantoms, tmp_path):
    (tmp_path / "slides").mkdir()
    rows = json.loads(phantoms.train_reports.read_text())
    rows = [row for words in REPORTS for row in [row for row in rows if words in row["report"].lower()][:3]]
    for row in rows:
        name = Path(row["id"]).stem
        with (
            slidescribe.open_slide(phantoms.train / row["id"]) as slide,
            (tmp_path / "slides" / f"{name}.rawslide").open("wb") as file,
        ):
            np.save(file, slide.read_region(0, 0, *slide.size_px, slide.size_px))
    (tmp_path / "reports.json").write_text(json.dumps(rows))

    def run(command, **options):
        return cli(*command.split(), cwd=tmp_path, **{"env": installed, **options})

    assert "colours" in run("list encoders").stdout
    run("train slides reports.json -o model --recipe centroid --encoder colours --workers 2")
    run("report slides -m model -o run")
    drafts = map(json.loads, (tmp_path / "run" / "drafts.jsonl").read_text().splitlines())
    assert sorted(draft["best_guess"] for draft in drafts) == sorted(row["report"] for row in rows)
    assert "centroid" in run("report model-features -m model", env=os.environ, code=2).stderr


def test_an_encoder_that_a_script_registers_reaches_the_workers(phantoms, monkeypatch, tmp_path):
    monkeypatch.setitem(plugins.registered, "encoders", {})
    slide = next(phantoms.test.iterdir())
    slidescribe.register_encoder(
        "Mine", lambda device: lambda tiles: np.full((len(tiles), 2), tiles.shape[1]), tile_px=96
    )
    [file] = slidescribe.embed(slide, tmp_path, encoder="mine")
    assert (file.provenance.encoder, set(file.read().features.flat)) == ("mine", {96})

    slidescribe.register_encoder("mine", lambda device: lambda tiles: np.ones((len(tiles), 2)), tile_px=96, version="2")
    with pytest.raises(SlidescribeError, match=r"revision 1 of mine, not 2.*--overwrite"):
        slidescribe.embed(slide, tmp_path, encoder="mine")
    with pytest.raises(SlidescribeError, match="built-in"):
        slidescribe.register_encoder("uni", print)
