"""Features from before every scene and the fat were read: kept where they are right, and else made again."""

from dataclasses import replace

import cv2
import h5py
import numpy as np
import pytest
import tifffile

import slidescribe
from slidescribe.features.formats import native
from slidescribe.slides.phantoms import draw_biopsy, write_slide


def as_made_earlier(file, rows=np.s_[:], shift_px=0, **record):
    bag = file.read()
    coords = (bag.coords[rows] + shift_px).astype(np.int64)
    native.write_features(file.path, replace(file.record, **record), bag.features[rows], coords, bag.tissue_share[rows])
    with h5py.File(file.path, "r+") as stored:
        del stored.attrs[native.TILING]
    return file.path.read_bytes()


FAULTS = {
    "fat_lost": {"rows": np.s_[:8], "tissue_mm2": 0.1},
    "scene_lost": {"slide_size_px": (640, 1024)},
    "glass_kept": {"tissue_mm2": 0.33},
    "shifted": {"shift_px": 150},
    "called_inadequate": {"rows": np.s_[:0], "reason": "There is no tissue on the slide."},
}


@pytest.fixture
def earlier(tiny_encoder, tmp_path):
    """The bytes of each feature file, by its slide's stem."""
    for seed, name in enumerate(["sound", *FAULTS]):
        write_slide(tmp_path / "slides" / f"{name}.tiff", draw_biopsy(seed=seed).pixels)
    files = slidescribe.embed(tmp_path / "slides", tmp_path / "features", encoder=str(tiny_encoder), workers=1)
    return {file.path.stem: as_made_earlier(file, **FAULTS.get(file.path.stem, {})) for file in files}


def test_only_the_wrong_ones_are_made_again_and_none_is_lost(earlier, tiny_encoder, tmp_path, caplog):
    folder = tmp_path / "features"
    files = slidescribe.embed(tmp_path / "slides", folder, encoder=str(tiny_encoder), workers=1)
    assert [(file.status, file.tiles) for file in files] == [("ok", 12)] * len(earlier)
    assert (folder / "sound.h5").read_bytes() == earlier.pop("sound")
    assert {path.name.split(".")[0]: path.read_bytes() for path in folder.glob("*.outdated")} == earlier
    assert all(name in caplog.text for name in FAULTS)
    assert "sound" not in caplog.text


def test_an_old_file_stays_until_its_successor_is_ready(tiny_encoder, tmp_path):
    slide, folder = tmp_path / "a.tif", tmp_path / "features"
    tifffile.imwrite(slide, draw_biopsy().pixels)
    (file,) = slidescribe.embed(slide, folder, encoder=str(tiny_encoder), mpp=0.5)
    old = as_made_earlier(file, **FAULTS["fat_lost"])
    (folder / "a.h5.outdated").write_text("older still")

    with pytest.raises(slidescribe.SlidescribeError, match=r"cuda|GPU"):
        slidescribe.embed(slide, folder, encoder=str(tiny_encoder), device="cuda:99")
    assert file.path.read_bytes() == old

    (again,) = slidescribe.embed(slide, folder, encoder=str(tiny_encoder))  # It keeps the scale that it was given.
    assert (again.status, again.tiles) == ("ok", 12)
    assert {path.read_bytes() for path in folder.glob("*.outdated")} == {old, b"older still"}


def test_another_focal_plane_or_a_newly_known_stain_is_noticed(tiny_encoder, tmp_path):
    pixels, slides, folder = draw_biopsy().pixels, tmp_path / "slides", tmp_path / "features"
    write_slide(slides / "grey.tiff", pixels[..., [1, 1, 1]])
    tifffile.imwrite(slides / "stack.tif", np.stack([cv2.GaussianBlur(pixels, (0, 0), 1), pixels]))
    for file in slidescribe.embed(slides, folder, encoder=str(tiny_encoder), mpp=0.5):
        with h5py.File(file.path, "r+") as stored:
            stored.attrs[native.RECORD] = replace(file.record, reason=file.reason and "There is no tissue.").to_json()
            del stored.attrs[native.TILING]
    slidescribe.embed(slides, folder, encoder=str(tiny_encoder))
    assert len(list(folder.glob("*.outdated"))) == 2


def test_they_are_named_until_they_have_been_checked(phantoms, slide_model, tiny_encoder, tmp_path, caplog):
    slide = min(phantoms.test.iterdir())
    (file,) = slidescribe.embed(slide, tmp_path, encoder=str(tiny_encoder))
    as_made_earlier(file)
    (before,) = slidescribe.report(tmp_path, slide_model)
    assert f"made the features of {slide.name}" in caplog.text

    caplog.clear()
    slidescribe.embed(slide, tmp_path)
    (after,) = slidescribe.report(tmp_path, slide_model)
    assert (after.report, "earlier release" in caplog.text) == (before.report, False)
