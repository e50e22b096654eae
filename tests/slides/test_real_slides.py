"""Scanners' own files, and low-power pictures with real ink."""

import cv2
import numpy as np
import openslide
import pytest

from slidescribe.errors import CaseError
from slidescribe.slides.slide import open_slide
from slidescribe.slides.tissue import PixelClass, find_tissue


def test_a_reg_slide_needs_no_option(shared_data, survey_file):
    survey = survey_file(shared_data / "slides" / "PIT_06_00633_01.tiff")
    assert (survey.status, survey.mpp, survey.mpp_source, survey.warnings) == ("ok", 0.5, "reg", ())
    assert survey.tissue_mm2 == pytest.approx(0.24, rel=0.15)
    assert 20 <= len(survey.tiles) <= 40


@pytest.mark.parametrize(("name", "mpp"), [("CMU-1-Small-Region.svs", 0.499), ("panda.tiff", 0.486)])
def test_tagged_slides_read_as_in_openslide(name, mpp, shared_data, survey_file):
    path = shared_data / "slides" / name
    survey = survey_file(path)
    assert (survey.status, survey.mpp) == ("ok", pytest.approx(mpp, abs=0.001))
    with open_slide(path) as ours, openslide.OpenSlide(path) as theirs:
        expected = np.asarray(theirs.read_region((700, 1100), 0, (600, 600)))[..., :3]
        assert np.array_equal(ours.read_region(700, 1100, 600, 600, (600, 600)), expected)


def test_jpeg_2000_without_a_scale(shared_data, survey_file):
    path = shared_data / "slides" / "TCGA-CR-7395-01A-01-TS1.svs"
    with pytest.raises(CaseError, match="--mpp"):
        survey_file(path)
    assert survey_file(path, fallback_mpp=0.5).status == "ok"


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("panda_mask.tiff", "Not H&E"),
        ("fluorescence.ndpi", "Not H&E"),
        ("camelyon-jpeg.dcm", "Too coarse"),
        ("camelyon-jpeg2000.dcm", "Too coarse"),
    ],
)
def test_inadequate_slides(name, reason, shared_data, survey_file):
    assert reason in survey_file(shared_data / "slides" / name).reason


# The pictures state no scale, so theirs is judged from the size of the section. Some of each mask lies over tissue.
@pytest.mark.parametrize(
    ("name", "mpp", "most_kept", "least_tissue"),
    [
        ("pen_black", 8, 0, 0),
        ("pen_green", 24, 0.01, 0.18),
        ("pen_red", 24, 0.25, 0.4),
        ("coverslip_edge", 16, 0.15, 0.5),
    ],
)
def test_real_ink_is_left_out(name, mpp, most_kept, least_tissue, shared_data):
    picture = cv2.cvtColor(cv2.imread(str(shared_data / "overviews" / f"{name}.png")), cv2.COLOR_BGR2RGB)
    marked = cv2.imread(str(shared_data / "overviews" / f"{name}_mask.png"), cv2.IMREAD_GRAYSCALE) > 0
    tissue = find_tissue(picture, mpp).mask(PixelClass.TISSUE)
    assert tissue[marked].mean() <= most_kept
    assert tissue.mean() >= least_tissue
