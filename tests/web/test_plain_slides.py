"""`review` on a folder of slides, with no model."""

import re
import shutil

import cv2
import numpy as np
import psutil
import pytest
import tifffile
from playwright.sync_api import expect

from slidescribe import SlidescribeError
from slidescribe.slides.phantoms import write_slide


@pytest.fixture
def folder(phantoms, tmp_path):
    """A phantom, the same with its left half out of focus, the same with no scale, glass, and a damaged file."""
    folder = tmp_path / "slides"
    pixels = tifffile.imread(min(phantoms.test.iterdir()))
    write_slide(folder / "a sharp.tiff", pixels, mpp=0.5)
    write_slide(folder / "d unscaled.tiff", pixels, mpp=None)
    half = pixels[:, : pixels.shape[1] // 2]
    half[:] = cv2.GaussianBlur(half, (0, 0), 6)
    write_slide(folder / "b blurred.tiff", pixels, mpp=0.5)
    write_slide(folder / "c glass.tiff", np.full((512, 512, 3), 245, np.uint8), mpp=0.5)
    (folder / "e cut.tiff").write_bytes((folder / "a sharp.tiff").read_bytes()[:2000])
    return folder


def test_each_slide_shows_its_tissue_and_quality_and_nothing_is_written(folder, serve, visit):
    before, processes = sorted(folder.parent.rglob("*")), set(psutil.Process().children())
    server = serve(folder)
    page = visit(server.url, delay_ms=300)
    expect(page.locator("#evidence h2")).to_have_text("Tissue")
    expect(page.locator(".card")).to_contain_text(re.compile(r"0\.5 µm/px.*mm²"))
    expect(page.locator("#view")).to_have_attribute("data-shows", "picture")
    expect(page.locator("#tally")).to_have_text("5 of 5 read")
    expect(page.locator(".row small").nth(2)).to_have_text("Inadequate")

    page.keyboard.press("n")
    page.get_by_role("button", name=re.compile("^Out of focus")).click()
    expect(page.locator(".legend")).to_have_text(re.compile(r"Tiles: [1-9]\d* of"))
    page.keyboard.press("n")
    expect(page.locator(".caution")).to_contain_text("no tissue")
    page.keyboard.press("n")
    expect(page.locator(".caution")).to_contain_text("--mpp")
    expect(page.locator("#scale")).to_have_text("Scale unknown")
    page.keyboard.press("n")
    expect(page.locator("#no-picture")).to_contain_text("cut short")
    page.get_by_role("button", name=re.compile("^Failed")).click()
    expect(page.locator(".row b")).to_have_text(["d unscaled.tiff", "e cut.tiff"])

    server.close()
    assert sorted(folder.parent.rglob("*")) == before
    assert not [one for one in set(psutil.Process().children()) - processes if "popen_loky" in str(one.cmdline())]


def test_one_slide_opens_at_the_scale_that_is_given(folder, serve, visit):
    page = visit(serve(folder / "d unscaled.tiff", mpp=0.5).url)
    expect(page.locator(".card")).to_contain_text("0.5 µm/px, from --mpp")


def test_what_is_neither_a_run_nor_slides_is_named(serve, tmp_path, slide_folder):
    shutil.copy(__file__, tmp_path / "reports.csv")
    for path, cause in (
        (tmp_path, "no slides"),
        (tmp_path / "reports.csv", "nor a slide"),
        (tmp_path / "x", "not exist"),
    ):
        with pytest.raises(SlidescribeError, match=cause):
            serve(path)
    with pytest.raises(SlidescribeError, match="--slides"):
        serve(slide_folder, slides=slide_folder)
