"""Fat is kept in every form of file, and what only looks like it is not."""

import cv2
import numpy as np
import pytest
import tifffile

from slidescribe.slides.phantom_tissue import GLASS

SIDE_PX, MARGIN_PX = 1536, 300
AREA_MM2 = (SIDE_PX * 0.0005) ** 2
PINK, GREY = (226, 196, 218), (200, 200, 200)
FORMS = {"flat": ((1,), 80), "pyramid": ((1, 4, 16), 80), "pyramid of poor JPEG": ((1, 2, 4, 8, 16), 40)}


def glass(side_px=SIDE_PX):
    return np.full((side_px, side_px, 3), GLASS, np.uint8)


def mesh(colour):
    """Cells about 80 µm across, with walls of 1.5 µm."""
    pixels, cells = glass(), cv2.Subdiv2D((-200, -200, SIDE_PX + 400, SIDE_PX + 400))
    grid = 160 * np.argwhere(np.ones((11, 11))) - 40
    cells.insert((grid + np.random.default_rng(0).uniform(-50, 50, grid.shape)).tolist())
    cv2.polylines(pixels, [cell.astype(np.int32) for cell in cells.getVoronoiFacetList([])[0]], True, colour, 2)
    return cv2.rectangle(pixels, (0, 0), (SIDE_PX - 1, SIDE_PX - 1), colour, 4)


@pytest.fixture
def survey_form(survey_file, tmp_path):
    def survey(field, form="pyramid"):
        pixels, (factors, quality) = glass(SIDE_PX + 2 * MARGIN_PX), FORMS[form]
        pixels[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX] = field
        coding = {"tile": (256, 256), "compression": "jpeg", "compressionargs": {"level": quality}, "metadata": None}
        with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
            for factor in factors:
                level = cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)
                tiff.write(level, subfiletype=int(factor > 1), **coding)
        return survey_file(tmp_path / "a.tif", 0.5)

    return survey


@pytest.mark.parametrize("form", FORMS)
def test_a_faint_pink_mesh_is_fat(form, survey_form):
    assert survey_form(mesh(PINK), form).tissue_mm2 == pytest.approx(AREA_MM2, rel=0.1)


@pytest.mark.parametrize("form", FORMS)
def test_real_fat_is_kept(form, survey_form, shared_data):
    paths = sorted((shared_data / "scanners" / "gtex_fat").glob("GTEX*"))
    assert paths
    for path in paths:
        field = np.pad(cv2.imread(str(path))[..., ::-1], ((0, 512), (0, 512), (0, 0)), "symmetric")
        survey = survey_form(field, form)
        assert (survey.status, survey.tissue_mm2) == ("ok", pytest.approx(AREA_MM2, rel=0.1))


def dust():
    pixels = glass()
    for x, y, radius in np.random.default_rng(0).integers((0, 0, 2), (SIDE_PX, SIDE_PX, 10), (400, 3)).tolist():
        cv2.circle(pixels, (x, y), radius, (120, 110, 110), -1)
    return pixels


MESHES = {"bubbles": GREY, "green ink": (150, 200, 180), "blue ink": (150, 160, 210), "red ink": (234, 190, 191)}


@pytest.mark.parametrize("kind", ["dust", *MESHES])
def test_dust_and_meshes_of_other_colours_are_not(kind, survey_form):
    assert survey_form(mesh(MESHES[kind]) if kind in MESHES else dust()).tissue_mm2 == 0
