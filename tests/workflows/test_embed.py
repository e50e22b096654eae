import json
import os
import shutil
import subprocess
import sys
import threading
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile

import slidescribe
from slidescribe.errors import SlidescribeError
from slidescribe.features.encoders.checkpoint import find_checkpoint
from slidescribe.features.encoders.selection import load_runtime
from slidescribe.parallel.map_slides import map_slides
from slidescribe.slides.phantoms import draw_biopsy, write_slide

WATCHER = """
import os, sys

PACKAGES = ("openvino", "openvino_telemetry", "torch")

def watch(event, arguments):
    is_network = event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto")
    if is_network or (event == "import" and arguments[0].partition(".")[0] in PACKAGES):
        with open(os.environ["WATCHED"], "a") as log:
            print(event if is_network else arguments[0], file=log)
    if is_network:
        raise OSError("this test has no network")

sys.addaudithook(watch)
"""


def snapshot(folder):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.glob("*.h5")}


@pytest.fixture(scope="module")
def first_run(cli, tiny_encoder, tmp_path_factory):
    folder, pixels = tmp_path_factory.mktemp("embedded"), draw_biopsy().pixels
    write_slide(folder / "slides" / "good.v2 é.TIF", pixels)
    write_slide(folder / "slides" / "unscaled.tiff", pixels, mpp=None)
    write_slide(folder / "slides" / "blank.tiff", np.full((500, 500, 3), 240, np.uint8))
    (folder / "cut.tiff").write_bytes((folder / "slides" / "unscaled.tiff").read_bytes()[:50_000])
    (folder / "features").mkdir()
    (folder / "features" / ".partial-0123.h5").write_text("left by a killed run")
    options = ["-o", "features", "--encoder", tiny_encoder, "--mpp", 0.5, "--workers", 1]
    return folder, cli("embed", "slides", "cut.tiff", *options, cwd=folder, code=1)


@pytest.fixture
def done(first_run, tmp_path, monkeypatch):
    """The working directory is a copy of that run's, as on another disk: every file has a new time."""
    monkeypatch.chdir(shutil.copytree(first_run[0], tmp_path / "copy", copy_function=shutil.copy))
    return snapshot(Path("features"))


def test_a_bad_slide_fails_alone_and_an_inadequate_one_keeps_its_reason(first_run):
    folder, result = first_run
    assert all(words in result.stdout for words in ("cut short", "no tissue", "2 ok, 1 inadequate, 1 failed. 24 tiles"))
    assert {path.name for path in (folder / "features").glob("*.h5")} == {"good.v2 é.h5", "unscaled.h5", "blank.h5"}
    with h5py.File(folder / "features" / "blank.h5") as file:
        assert file["features"].shape == (0, 32)
        assert "no tissue" in json.loads(file.attrs["slidescribe"])["reason"]


def test_each_row_is_of_the_tile_at_its_coordinates(first_run, tiny_encoder):
    folder, _ = first_run
    pixels, path = tifffile.imread(folder / "slides" / "good.v2 é.TIF"), folder / "features" / "good.v2 é.h5"
    with h5py.File(path) as file:
        features, coords, geometry = file["features"][()], file["coords"][()], dict(file["coords"].attrs)
    tiles = np.stack([pixels[y : y + 224, x : x + 224] for x, y in coords])
    expected = load_runtime(find_checkpoint(str(tiny_encoder)), "cpu", None, threads=1).encode([tiles])
    np.testing.assert_allclose(features, expected, atol=1e-3)
    assert (geometry["patch_size"], geometry["patch_size_level0"], geometry["target_magnification"]) == (224, 224, 20)
    assert os.fsencode(folder.name) not in path.read_bytes()


def test_a_file_that_shows_late_as_on_nfs_stops_nothing(first_run, tiny_encoder, tmp_path, monkeypatch):
    def seen_late(*arguments):
        for result in map_slides(*arguments):
            hidden = (tmp_path / "blank.h5").rename(tmp_path / "hidden")
            threading.Timer(0.3, hidden.rename, [tmp_path / "blank.h5"]).start()
            yield result

    monkeypatch.setattr("slidescribe.workflows.steps.embedding.map_slides", seen_late)
    [file] = slidescribe.embed(first_run[0] / "slides" / "blank.tiff", tmp_path, encoder=str(tiny_encoder))
    assert file.status == "inadequate"


def test_finished_work_is_kept_and_needs_no_encoder(done):
    files = slidescribe.embed("slides", "features")
    assert {file.id: file.tiles for file in files} == {"good.v2 é.TIF": 12, "unscaled.tiff": 12, "blank.tiff": 0}
    assert snapshot(Path("features")) == done


def other_weights(encoder):
    copy = shutil.copytree(encoder, Path("elsewhere", encoder.name))
    (copy / "model.safetensors").write_bytes((encoder / "model.safetensors").read_bytes()[:-4] + bytes(4))
    return {"encoder": str(copy)}


def other_slide(_):
    write_slide("slides/unscaled.tiff", draw_biopsy(seed=1).pixels, mpp=None)


def other_tool(_):
    with h5py.File("features/unscaled.h5", "r+") as file:
        del file.attrs["slidescribe"]


def newer_format(_):
    with h5py.File("features/unscaled.h5", "r+") as file:
        file.attrs["slidescribe"] = '{"version": 2}'


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (other_weights, "made with revision"),
        (lambda _: {"mpp": 0.25}, "at 0.5 µm/px, not 0.25"),
        (lambda _: {"precision": "int8"}, "in float32, not int8"),
        (other_slide, "another slide"),
        (other_tool, "another tool"),
        (newer_format, "that this version reads"),
    ],
)
def test_features_made_otherwise_are_not_overwritten_unasked(change, cause, done, tiny_encoder):
    options = {"encoder": str(tiny_encoder)} | (change(tiny_encoder) or {})
    before = snapshot(Path("features"))
    with pytest.raises(SlidescribeError, match=f"{cause}.*--overwrite"):
        slidescribe.embed("slides", "features", **options)
    assert snapshot(Path("features")) == before


def test_two_encoders_never_share_a_folder(done, tiny_encoder):
    with pytest.raises(SlidescribeError, match="Choose another name"):
        slidescribe.embed("cut.tiff", "features", **other_weights(tiny_encoder))


def test_only_what_is_damaged_or_asked_for_is_made_again(done, tiny_encoder):
    Path("features/blank.h5").write_bytes(done["blank.h5"][1][:100])
    files = slidescribe.embed("slides", "features", encoder=str(tiny_encoder), mpp=0.4, overwrite=True, workers=1)
    assert [(file.status, file.record.slide_mpp) for file in files] == [("inadequate", 0.5), ("ok", 0.5), ("ok", 0.4)]
    assert snapshot(Path("features"))["good.v2 é.h5"] == done["good.v2 é.h5"]


def test_a_damaged_slide_that_is_copied_again_is_embedded_again(tiny_encoder, tmp_path):
    sound = write_slide(tmp_path / "a.tif", draw_biopsy().pixels).read_bytes()
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        # Its tiles move between two stretches of padding, where the fingerprint takes no sample.
        offsets, padding = tiff.pages[0].tags["TileOffsets"], 2**26
        start = len(sound) + padding // 2 + 2**19
        moved = offsets.overwrite([start + offset for offset in offsets.value]).value

    def copy_and_embed(spoilt_bytes):
        with (tmp_path / "a.tif").open("r+b") as file:
            file.truncate(padding + 2 * len(sound))
            file.seek(start)
            file.write(sound)
            file.seek(moved[7])
            file.write(bytes(spoilt_bytes))
        return slidescribe.embed(tmp_path / "a.tif", tmp_path / "features", encoder=str(tiny_encoder))[0]

    damaged, mended = copy_and_embed(200), copy_and_embed(0)
    assert damaged.record.fingerprint.content == mended.record.fingerprint.content
    assert ("damaged" in damaged.warnings[0], mended.warnings, mended.tiles) == (True, (), 12)


@pytest.mark.parametrize("option", [{"device": "gpu"}, {"precision": "half"}, {"encoder": "none"}, {"mpp": 500}])
def test_a_wrong_option_stops_the_call_before_any_work(option, done):
    with pytest.raises(SlidescribeError, match=str(*option.values())):
        slidescribe.embed("slides", "new", **option)
    assert not Path("new").exists()


def test_a_mistyped_folder_stops_the_call_and_nothing_is_written(done):
    for command in (slidescribe.embed, slidescribe.inspect):
        with pytest.raises(SlidescribeError, match="The folder sildes does not exist"):
            command("sildes", "new")
    assert not Path("new").exists()


def test_nothing_leaves_the_machine_and_no_client_id_is_written(first_run, tiny_encoder, tmp_path):
    """Dependencies keep quiet where CI or an opt-out is set, so the environment is built from nothing."""
    (tmp_path / "sitecustomize.py").write_text(WATCHER)
    (home := tmp_path / "home").mkdir()
    environment = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    environment |= dict.fromkeys(["HOME", "USERPROFILE", "LOCALAPPDATA"], str(home))
    environment |= {"PYTHONPATH": str(tmp_path), "WATCHED": str(tmp_path / "log")}
    command = [Path(sys.executable).with_name("slidescribe"), "embed", first_run[0] / "slides" / "good.v2 é.TIF"]
    options = ["-o", tmp_path / "out", "--encoder", tiny_encoder, "--precision", "int8", "--device", "cpu"]
    # The first run converts the encoder, and the second needs no PyTorch.
    for loaded in ({"openvino", "torch"}, {"openvino"}):
        subprocess.run([*command, *options], env=environment, check=True)
        watched = (tmp_path / "log").read_text().split()
        assert {name.partition(".")[0] for name in watched} - {"openvino_telemetry"} == loaded
        assert not any(name.startswith("openvino_telemetry.") for name in watched)
        (tmp_path / "log").unlink()
        shutil.rmtree(tmp_path / "out")
    assert [path for path in home.rglob("*") if path.is_file() and "slidescribe" not in path.parts] == []
