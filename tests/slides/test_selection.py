"""In a file of several images, every scene is read at its sharpest plane, and no label or overview is."""

import cv2
import numpy as np
import pytest
import tifffile

from slidescribe.errors import CaseError
from slidescribe.slides.level import Box
from slidescribe.slides.scene import Scene
from slidescribe.slides.slide import open_slide

JPEG = {"tile": (256, 256), "compression": "jpeg", "compressionargs": {"level": 95}}


def shrink(pixels, factor):
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def write(path, *images, ome=True):
    """Each image is its pixels, its scale and its name."""
    with tifffile.TiffWriter(path, ome=ome) as tiff:
        for pixels, mpp, name in images:
            if ome:
                about = {"metadata": {"Name": name} | ({"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {})}
            else:
                scale = {"resolution": (1e4 / mpp,) * 2, "resolutionunit": "CENTIMETER"} if mpp else {}
                about = {"metadata": None, "description": name, **scale}
            tiff.write(pixels, **JPEG, **about)
    return path


@pytest.fixture(scope="module")
def label():
    paper = np.full((500, 700, 3), 235, np.uint8)
    return cv2.putText(paper, "DOE, JANE", (30, 250), cv2.FONT_HERSHEY_SIMPLEX, 3, (20, 20, 20), 12)


@pytest.mark.parametrize("ome", [True, False])
@pytest.mark.parametrize("mpp", [0.5, None])
def test_every_scene_is_read(ome, mpp, biopsy, other_biopsy, assert_reads_as, tmp_path):
    scenes = [other_biopsy[100:-100, ::-1], biopsy, other_biopsy]
    path = write(tmp_path / "a.tif", *((pixels, mpp, "core") for pixels in scenes), ome=ome)
    assert "3 scenes" in assert_reads_as(path, biopsy, times=3, mpp=0.5).warnings[0]


def test_a_scene_at_another_scale_is_resampled(biopsy, other_biopsy, assert_reads_as, tmp_path):
    path = write(tmp_path / "a.tif", (biopsy, 0.5, "20x"), (shrink(other_biopsy[:, 100:], 2), 1, "10x"))
    assert_reads_as(path, biopsy, times=2)


def test_the_tiles_of_a_later_scene_show_it_at_every_level(biopsy, other_biopsy, tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif", ome=True) as tiff:
        for pixels in (biopsy, other_biopsy):
            tiff.write(pixels, subifds=1, metadata={"PhysicalSizeX": 0.5}, **JPEG)
            tiff.write(shrink(pixels, 4), subfiletype=1, **JPEG)
    with open_slide(path) as slide:
        left, top = slide.size_px[0] - 1280, slide.size_px[1] - 1024
        for factor in (1, 2, 4, 16):
            read = slide.read_region(left, top, 1280, 1024, (1280 // factor, 1024 // factor))
            assert np.abs(read.astype(int) - shrink(other_biopsy, factor)).mean() < 7


def test_damage_in_a_later_scene_is_placed_there(biopsy, other_biopsy, tmp_path):
    path = write(tmp_path / "a.tif", (biopsy, 0.5, "1"), (other_biopsy, 0.5, "2"))
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages[1].dataoffsets[0])
        file.write(bytes(200))
    with open_slide(path) as slide:
        left, top = slide.size_px[0] - 1280, slide.size_px[1] - 1024
        assert slide.read(Box(0, 0, *slide.size_px), (544, 128)).unreadable == [Box(left, top, left + 256, top + 256)]


@pytest.mark.parametrize("ome", [True, False])
def test_labels_overviews_and_copies_are_no_scenes(ome, biopsy, other_biopsy, label, assert_reads_as, tmp_path):
    path = write(
        tmp_path / "a.tif",
        (np.tile(other_biopsy, (2, 1, 1)), 8, "#1"),
        (biopsy, 0.5, "#2"),
        (shrink(biopsy, 2), 0.5, "#3"),
        (shrink(biopsy, 5), None, "#4"),
        (label, 0.5, "#5"),
        (other_biopsy[:600], 0.5, "macro image"),
        ome=ome,
    )
    assert not assert_reads_as(path, biopsy).warnings
    with open_slide(path) as slide:
        assert slide.size_px == (1280, 1024)


def test_a_word_in_the_files_own_name_hides_no_scene(biopsy, other_biopsy, assert_reads_as, tmp_path):
    path = write(tmp_path / "a.tif", (biopsy, 0.5, "no_label.czi #1"), (other_biopsy, 0.5, "no_label.czi #2"))
    assert_reads_as(path, biopsy, times=2)


def test_an_image_of_unknown_scale_is_named_and_left(biopsy, other_biopsy, assert_reads_as, tmp_path):
    path = write(tmp_path / "a.tif", (biopsy, 0.5, "1"), (other_biopsy[:900], None, "2"))
    assert "1,280 by 900 pixels in the file was not read" in assert_reads_as(path, biopsy).warnings[0]


def test_a_dim_scene_is_no_label(biopsy, other_biopsy, survey_file, tmp_path):
    scenes = (((pixels * 0.6).astype(np.uint8), 0.5, "core") for pixels in (biopsy, other_biopsy))
    assert "2 scenes" in survey_file(write(tmp_path / "a.tif", *scenes)).warnings[0]


@pytest.mark.parametrize("lights", [(0.6, 0.6, 0.6), (0.45, 0.45, 0.45), (1, 0.5, 0.7), (0.5, 1, (1, 0.95, 0.82))])
def test_each_scene_is_judged_in_its_own_light(lights, biopsy, other_biopsy, survey_file, tmp_path):
    def survey(lights):
        lit = zip((biopsy, other_biopsy, biopsy[::-1]), lights, strict=True)
        scenes = (((pixels * np.array(light)).astype(np.uint8), 0.5, "core") for pixels, light in lit)
        return survey_file(write(tmp_path / "a.tif", *scenes))

    dim, bright = survey(lights), survey((1, 1, 1))
    assert (dim.status, dim.warnings) == ("ok", bright.warnings)
    assert dim.tissue_mm2 == pytest.approx(bright.tissue_mm2, rel=0.03)


@pytest.mark.parametrize(
    ("lights", "cause"),
    [
        ((0.3,), "Too dark"),
        ((0.3, 0.3), "Too dark"),
        ((1, 0.3), "Too dark"),
        ((1, 0.15), "Too dark"),
        ((0.15, 0.15), "the image is dark"),
    ],
)
def test_a_scene_too_dark_to_read_is_refused(lights, cause, biopsy, other_biopsy, survey_file, tmp_path):
    lit = zip((biopsy, other_biopsy), lights, strict=False)
    scenes = (((pixels * light).astype(np.uint8), 0.5, "core") for pixels, light in lit)
    survey = survey_file(write(tmp_path / "a.tif", *scenes))
    assert survey.status == "inadequate"
    assert cause in survey.reason


def test_tissue_that_is_taken_for_a_label_is_named(biopsy, other_biopsy, assert_reads_as, tmp_path):
    inked = cv2.line(other_biopsy.copy(), (200, 0), (200, 1024), (30, 30, 35), 1000)
    path = write(tmp_path / "a.tif", (biopsy, 0.5, "1"), (inked, 0.5, "2"))
    assert "more ink than stain" in assert_reads_as(path, biopsy).warnings[0]


def test_a_later_scene_cut_short_fails_the_slide(biopsy, other_biopsy, tmp_path):
    path = write(tmp_path / "a.tif", (biopsy, 0.5, "1"), (other_biopsy[:900], 0.5, "2"), ome=False)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(CaseError, match="cut short"):
        open_slide(path)


SCALE = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER"}
Z_STACKS = {
    "ome": {"ome": True, "metadata": {"axes": "ZYXS", "PhysicalSizeX": 0.5}, **JPEG},
    "imagej": {"imagej": True, "resolution": (2, 2), "metadata": {"axes": "ZYXS", "unit": "um"}},
    "plain pages": {"metadata": None, **JPEG, **SCALE},
    "one page with depth": {"volumetric": True, "tile": (1, 256, 256), "metadata": None, **SCALE},
}


@pytest.mark.parametrize("sharp", [0, 3])
@pytest.mark.parametrize("form", Z_STACKS)
def test_the_sharpest_focal_plane_is_read(form, sharp, biopsy, blurred, assert_reads_as, tmp_path):
    planes = [blurred, cv2.GaussianBlur(biopsy, (0, 0), 1.5), blurred, blurred]
    planes[sharp] = biopsy
    tifffile.imwrite(tmp_path / "a.tif", np.stack(planes), **Z_STACKS[form])
    assert not assert_reads_as(tmp_path / "a.tif", biopsy).warnings


def defocused(pixels, sigma_px):
    return cv2.GaussianBlur(pixels, (0, 0), sigma_px) if sigma_px else pixels


@pytest.mark.parametrize("ome", [True, False])
@pytest.mark.parametrize("sigmas_px", [(0, 4), (4, 0, 2), (16, 0), (24, 0, 10)])
def test_focal_planes_stored_as_images_count_once(sigmas_px, ome, biopsy, assert_reads_as, tmp_path):
    path = write(tmp_path / "a.tif", *((defocused(biopsy, sigma), 0.5, "scan") for sigma in sigmas_px), ome=ome)
    assert not assert_reads_as(path, biopsy).warnings
    with open_slide(path) as slide:
        assert slide.is_first_plane == (sigmas_px[0] == 0)


@pytest.mark.parametrize("drift_px", [(2, -2), (-7, 10), (15, 0)])
def test_planes_between_which_the_stage_drifted(drift_px, biopsy, blurred, assert_reads_as, tmp_path):
    path = write(tmp_path / "a.tif", (np.roll(blurred, drift_px, (0, 1)), 0.5, "1"), (biopsy, 0.5, "2"))
    assert_reads_as(path, biopsy)


def test_the_planes_of_two_scenes_in_turn(biopsy, other_biopsy, assert_reads_as, tmp_path):
    images = ((defocused(pixels, sigma), 0.5, "scan") for sigma in (4, 0, 2) for pixels in (biopsy, other_biopsy))
    assert "2 scenes" in assert_reads_as(write(tmp_path / "a.tif", *images), biopsy, times=2).warnings[0]


@pytest.mark.parametrize("scenes", [1, 2])
def test_a_scrap_on_wide_striped_glass_tells_planes_from_scenes(scenes, biopsy, other_biopsy, tmp_path):
    """Uneven lighting leaves the same stripes in every scene."""

    def scan(scrap):
        pixels = np.tile(biopsy[0, 0], (512, 16_384, 1))
        pixels[100:400, 1000:1300] = scrap[350:650, 500:800]
        return pixels - (np.arange(16_384) % 256 // 16).astype(np.uint8)[:, None], 0.5, "scan"

    second = defocused(biopsy, 4) if scenes == 1 else other_biopsy
    with open_slide(write(tmp_path / "a.tif", scan(biopsy), scan(second))) as slide:
        assert len(slide.scene_boxes) == scenes


@pytest.mark.parametrize("stated", [True, False])
@pytest.mark.parametrize("side_px", [768, 2048])
def test_a_padded_level_stored_as_an_image_is_no_scene(side_px, stated, biopsy, assert_reads_as, tmp_path):
    level = np.pad(shrink(biopsy, 2), ((0, side_px - 512), (0, side_px - 640), (0, 0)), constant_values=255)
    path = write(tmp_path / "a.tif", (biopsy, 0.5, "1"), (level, 1 if stated else 0.5, "2"))
    assert not assert_reads_as(path, biopsy).warnings


def test_a_finer_scan_of_one_corner_does_not_replace_the_whole(biopsy, tmp_path):
    path = write(tmp_path / "a.tif", (shrink(biopsy, 2), 1, "10x"), (biopsy[:640, :640], 0.5, "20x"))
    with open_slide(path) as slide:
        assert len(slide.scene_boxes) == 2


def test_cores_of_one_outline_are_not_read_pair_by_pair(biopsy, tmp_path, monkeypatch):
    disc = cv2.circle(np.zeros((1024, 1024, 1), np.uint8), (512, 512), 400, 1, -1)
    tissue = np.tile(biopsy[300:700, 400:900], (4, 4, 1))
    corners = np.random.default_rng(0).integers(0, 400, (12, 2))
    cores = (np.where(disc, tissue[y : y + 1024, x : x + 1024], biopsy[0, 0]) for x, y in corners)
    path = write(tmp_path / "a.tif", *((core, 0.5, "core") for core in cores))
    reads, read = [], Scene.read
    monkeypatch.setattr(Scene, "read", lambda *arguments: reads.append(1) or read(*arguments))
    with open_slide(path) as slide:
        assert len(slide.scene_boxes) == 12
    assert len(reads) < 12 * 100


@pytest.mark.parametrize("compression", ["jpeg", "lzw"])
def test_an_aperio_z_stack(compression, biopsy, blurred, assert_reads_as, tmp_path):
    about = {"description": "Aperio Image Library v12\n1280x1024|MPP = 0.5", "metadata": None}
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        for pixels, tile in ((blurred, (256, 256)), (shrink(blurred, 8), None), (biopsy, (256, 256))):
            tiff.write(pixels, tile=tile, compression=compression, **about)
    assert_reads_as(tmp_path / "a.svs", biopsy)
