"""What is kept as tissue, what is left out, and what makes a slide inadequate."""

import cv2
import numpy as np
import pytest
import tifffile

from slidescribe.cases.stains import is_another_stain
from slidescribe.slides import phantom_tissue

GLASS = np.array(phantom_tissue.GLASS)
INKS = {
    "green": (30, 120, 70),
    "blue": (40, 60, 170),
    "indigo": (35, 35, 160),
    "black": (35, 35, 40),
    "red": (210, 25, 40),
    "thin red": (235, 130, 145),
    "coverslip edge": (150, 150, 148),
}


def glass(height=1024, width=1280):
    return np.tile(GLASS.astype(np.uint8), (height, width, 1))


def faded(pixels, strength):
    return GLASS - strength * (GLASS - pixels)


def test_the_area_is_that_drawn(biopsy, clean):
    drawn_mm2 = (biopsy != GLASS).any(axis=2).sum() * 0.0005**2
    assert clean.tissue_mm2 == pytest.approx(drawn_mm2, rel=0.04)


def test_pale_tissue_beside_dark_is_kept(biopsy, clean, survey_pixels):
    survey = survey_pixels(np.hstack([biopsy, faded(biopsy, 0.2)]))
    assert survey.tissue_mm2 == pytest.approx(2 * clean.tissue_mm2, rel=0.05)


def test_pale_tissue_on_pure_white_is_not_taken_for_glass(biopsy, clean, survey_pixels):
    survey = survey_pixels(faded(biopsy, 0.2) * 255 / GLASS)
    assert survey.tissue_mm2 == pytest.approx(clean.tissue_mm2, rel=0.08)


@pytest.mark.parametrize("light", [(1, 0.95, 0.82), (0.85, 0.93, 1), 0.65, 0.48])
def test_warm_cool_or_dim_light_changes_nothing(light, biopsy, clean, survey_pixels):
    survey = survey_pixels(biopsy * light)
    assert (survey.status, survey.warnings) == ("ok", ())
    assert survey.tissue_mm2 == pytest.approx(clean.tissue_mm2, rel=0.03)


@pytest.mark.parametrize("fill", [0, 255])
def test_dim_glass_is_found_amid_wide_padding(fill, biopsy, clean, survey_pixels):
    survey = survey_pixels(
        np.pad((biopsy * 0.55).astype(np.uint8), ((0, 1024), (0, 1280), (0, 0)), constant_values=fill)
    )
    assert survey.status == "ok"
    assert survey.tissue_mm2 == pytest.approx(clean.tissue_mm2, rel=0.03)


@pytest.mark.parametrize("grey", [60, 130])
def test_a_grey_margin_beside_pure_white_is_not_taken_for_dim_glass(grey, biopsy, clean, survey_pixels):
    white = (biopsy * (256 / GLASS)).clip(max=255)
    survey = survey_pixels(np.pad(white, ((0, 0), (0, 1280), (0, 0)), constant_values=grey))
    assert survey.status == "ok"
    assert survey.tissue_mm2 == pytest.approx(clean.tissue_mm2, rel=0.05)


def test_fat_is_kept_whole(survey_pixels):
    pixels = glass(1400, 1400)
    for x in range(200, 1201, 125):
        pixels[200:1203, x : x + 3] = pixels[x : x + 3, 200:1203] = (215, 150, 195)
    assert survey_pixels(pixels).tissue_mm2 == pytest.approx(0.25, rel=0.1)


@pytest.mark.parametrize("size_px", [(110, 110), (40, 1000)])
def test_a_tiny_or_thin_fragment_gets_tiles(size_px, biopsy, clean, survey_pixels):
    height, width = size_px
    beside = glass()
    beside[500 : 500 + height, 140 : 140 + width] = np.tile(biopsy[400:600, 400:900], (1, 2, 1))[:height, :width]
    coords = survey_pixels(np.vstack([biopsy, beside])).tiles.coords
    assert (coords[:, 1] > 1024).sum() >= max(1, width // 448)


@pytest.mark.parametrize("ink", INKS)
def test_ink_on_glass_is_left_out(ink, biopsy, clean, survey_pixels):
    inked = cv2.line(glass(), (100, 300), (1200, 700), INKS[ink], 170)
    survey = survey_pixels(np.vstack([biopsy, cv2.GaussianBlur(inked, (0, 0), 8)]))
    assert survey.tissue_mm2 == pytest.approx(clean.tissue_mm2, rel=0.01)
    assert len(survey.tiles) == len(clean.tiles)


@pytest.mark.parametrize("ink", ["green", "blue", "black", "red"])
def test_ink_over_tissue_costs_only_what_it_covers(ink, biopsy, clean, survey_pixels):
    inked = biopsy.astype(float)
    inked[:, 560:720] *= INKS[ink] / GLASS
    covered_mm2 = 160 * 704 * 0.0005**2
    assert covered_mm2 * 0.9 < clean.tissue_mm2 - survey_pixels(inked).tissue_mm2 < covered_mm2 * 1.6


def test_dust_and_uneven_lighting_are_left_out(biopsy, clean, survey_pixels):
    dusty = (glass() - np.linspace(0, 1, 1280)[:, None] * (4, 9, 4)).astype(np.uint8)
    for x, colour in zip(range(100, 1200, 200), [(60, 60, 60), (120, 100, 80), (180, 90, 160)] * 2, strict=True):
        cv2.circle(dusty, (x, 500), 14, colour, -1)
    assert len(survey_pixels(np.vstack([biopsy, dusty])).tiles) == len(clean.tiles)


def test_margins_change_nothing(biopsy, clean, survey_pixels, survey_file, tmp_path):
    black = np.pad(biopsy, ((1500, 300), (900, 0), (0, 0)))
    tifffile.imwrite(tmp_path / "clear.tif", np.dstack([black, black.any(axis=2) * np.uint8(255)]), extrasamples=[2])
    tinted = np.pad(biopsy * (0.95, 0.9, 0.96), ((900, 900), (900, 900), (0, 0)), constant_values=255)
    for survey in (survey_pixels(black), survey_file(tmp_path / "clear.tif", 0.5), survey_pixels(tinted)):
        assert survey.status == "ok"
        assert survey.tissue_mm2 == pytest.approx(clean.tissue_mm2, rel=0.05)


def test_a_picture_of_nothing_but_tissue(biopsy, survey_pixels):
    survey = survey_pixels(biopsy[288:736, 416:864])
    assert (survey.status, survey.tiles.coords.tolist()) == ("ok", [[0, 0], [224, 0], [0, 224], [224, 224]])


def restained(pixels, nuclei, rest):
    """The same section with the optical densities of two other stains."""
    density = np.log(GLASS / pixels.clip(1)).clip(0)
    return GLASS * np.exp(-density[..., :1] * nuclei - (density[..., 1:2] - density[..., :1]).clip(0) * rest)


def speck(pixels):
    small = glass()
    small[480:590, 480:590] = pixels[480:590, 480:590]
    return small


HAEMATOXYLIN, DAB = np.array([1, 1.08, 0.45]), np.array([0.5, 1, 1.4])
FAULTS = {
    "blank": ("no tissue on", lambda pixels: glass() + np.random.default_rng(0).normal(0, 1.5, (1024, 1280, 1))),
    "speck": ("too little tissue", speck),
    "blurred": ("out of focus", lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 4)),
    "very blurred": ("out of focus", lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 12)),
    "faded": ("poorly stained", lambda pixels: faded(pixels, 0.12)),
    "fluorescence": ("not h&e", lambda pixels: (GLASS - pixels).clip(0) * (1, 0.1, 1.5)),
    "label image": ("not h&e", lambda pixels: (pixels < 200) * 3),
    "immunostain": ("not h&e", lambda pixels: restained(pixels, HAEMATOXYLIN / 2, DAB)),
    "no eosin": ("not h&e", lambda pixels: restained(pixels, HAEMATOXYLIN, 0)),
    "grey": ("not h&e", lambda pixels: pixels[..., [1, 1, 1]]),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_inadequate(fault, biopsy, survey_pixels):
    reason, spoil = FAULTS[fault]
    survey = survey_pixels(spoil(biopsy))
    assert survey.status == "inadequate"
    assert reason in survey.reason.lower()


@pytest.mark.parametrize(("strength", "side_px"), [(0.5, 1280), (1, 1280), (1, 250), (3, 250)])
@pytest.mark.parametrize("colour", [(0.35, 0.32, 0.18), (0.33, 0.33, 0.15), (0.4, 0.25, 0.12), (0.2, 0.3, 0.4)])
def test_a_pale_or_small_immunostain_is_another_stain(colour, strength, side_px, biopsy, survey_pixels):
    density, kept = np.zeros((1024, 1280, 1)), np.s_[300 : 300 + side_px, 300 : 300 + side_px]
    density[kept] = np.log(GLASS / biopsy.clip(1)).clip(0)[kept][..., 1:2]
    assert is_another_stain(survey_pixels(GLASS * np.exp(-strength * density * colour)).reason)


def test_dust_a_dot_of_ink_and_a_tint_are_no_other_stain(survey_pixels):
    pixels = (glass() - np.linspace(0, 1, 1280)[:, None] * (24, 12, 0)).astype(np.uint8)
    for x in range(100, 1200, 100):
        cv2.circle(pixels, (x, 200), 20, (120, 100, 80), -1)
    cv2.circle(pixels, (600, 600), 150, INKS["green"], -1)
    assert survey_pixels(pixels).reason == "There is no tissue on the slide."


def test_a_scan_too_coarse_is_inadequate_and_one_at_10x_is_enlarged(biopsy, survey_pixels):
    assert "Too coarse" in survey_pixels(biopsy, mpp=4).reason
    survey = survey_pixels(cv2.resize(biopsy, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), mpp=1)
    assert (survey.status, survey.tiles.side_px) == ("ok", 112)
    assert "enlarged" in survey.warnings[-1]


def test_partial_blur_is_a_warning(biopsy, survey_pixels):
    survey = survey_pixels(np.hstack([biopsy, cv2.GaussianBlur(biopsy, (0, 0), 4)]))
    assert survey.status == "ok"
    assert "out of focus" in survey.warnings[0]
