import csv
import json
import os

import numpy as np
import pytest
from PIL import Image

import slidescribe
from slidescribe.errors import SlidescribeError
from slidescribe.slides.phantoms import draw_biopsy, write_slide


@pytest.fixture(scope="module")
def mixed_slides(tmp_path_factory):
    folder, pixels = tmp_path_factory.mktemp("slides"), draw_biopsy().pixels
    write_slide(folder / "good é.TIF", pixels)
    write_slide(folder / "deeper" / "unscaled.tiff", pixels, mpp=None)
    write_slide(folder / "blank.tiff", np.full((500, 500, 3), 240, np.uint8))
    (folder / "cut.tiff").write_bytes((folder / "good é.TIF").read_bytes()[:50_000])
    return folder


def test_bad_slides_fail_alone_and_pictures_are_written(mixed_slides, cli, tmp_path):
    result = cli(
        "inspect", mixed_slides, tmp_path / "missing.svs", "--json", "-o", tmp_path / "out", "--workers", 1, code=1
    )
    found = {one["id"]: one for one in json.loads(result.stdout)}
    assert {id: one["status"] for id, one in found.items()} == {
        "good é.TIF": "ok",
        "blank.tiff": "inadequate",
        **dict.fromkeys(["unscaled.tiff", "cut.tiff", "missing.svs"], "failed"),
    }
    assert "--mpp" in found["unscaled.tiff"]["reason"]
    with (tmp_path / "out" / "good é.TIF.tiles.csv").open(encoding="utf-8-sig") as file:
        tiles = list(csv.DictReader(file))
    assert len(tiles) == found["good é.TIF"]["tiles"] == 12
    assert min(float(tile["focus"]) for tile in tiles) > 0.3
    pictures = {path.name: Image.open(path).size for path in (tmp_path / "out").glob("*.png")}
    assert pictures.keys() == {"good é.TIF.png", "blank.tiff.png", "contact-sheet.png"}
    assert pictures["good é.TIF.png"] == (1216, 992)


def test_the_table_and_an_inadequate_slide_is_no_error(mixed_slides, cli):
    assert "no tissue" in cli("inspect", mixed_slides / "blank.tiff").stdout


def test_scale_from_the_option_or_the_table(mixed_slides, tmp_path):
    (tmp_path / "cases.csv").write_text("id,mpp\nunscaled,0.4\n")
    (by_option,) = slidescribe.inspect(str(mixed_slides / "deeper"), mpp=0.5)
    (by_table,) = slidescribe.inspect(mixed_slides / "deeper", mpp=0.5, cases=tmp_path / "cases.csv")
    assert (by_option.mpp_source, by_table.mpp_source) == ("option", "table")
    assert by_table.tissue_mm2 == pytest.approx(by_option.tissue_mm2 * 0.8**2, rel=0.03)


def test_a_lone_slide_goes_to_the_scheduler_too(mixed_slides):
    with pytest.raises(SlidescribeError, match="No Dask scheduler"):
        slidescribe.inspect(mixed_slides / "blank.tiff", scheduler="no-such-protocol://127.0.0.1:1")


def test_a_wrong_scale_stops_the_call(mixed_slides, cli):
    assert "--mpp" in cli("inspect", mixed_slides, "--mpp", "0", code=2).stderr


def test_a_decoders_crash_on_a_lone_slide_is_named(cli, phantoms, tmp_path):
    (tmp_path / "simplejpeg.py").write_text("import signal\nsignal.raise_signal(signal.SIGSEGV)")
    result = cli("inspect", next(phantoms.test.iterdir()), env=os.environ | {"PYTHONPATH": str(tmp_path)}, code=1)
    assert "crashed with SIGSEGV" in result.stdout
