"""Damage costs only the area that it touches, and is never taken for empty glass."""

import os
import struct

import numpy as np
import pytest
import tifffile

from slidescribe.errors import CaseError
from slidescribe.slides import limits
from slidescribe.slides.level import Box
from slidescribe.slides.phantoms import write_slide
from slidescribe.slides.slide import open_slide
from slidescribe.slides.survey import TileSpec
from slidescribe.slides.tiles import read_tiles

SCALE = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER", "metadata": None}
TILE_MM2 = (256 * 0.0005) ** 2
MIDDLE_TILE = 7


def write_pyramid(path, pixels):
    with tifffile.TiffWriter(path) as tiff:
        for step in (1, 4):
            tiff.write(pixels[::step, ::step], subfiletype=int(step > 1), tile=(256, 256), compression="jpeg", **SCALE)
    return path


def assert_lost_one_tile(survey, clean):
    assert survey.status == "ok"
    assert survey.unreadable_mm2 == pytest.approx(TILE_MM2)
    assert survey.tissue_mm2 == pytest.approx(clean.tissue_mm2 - TILE_MM2, rel=0.05)
    assert "0.016 mm²" in survey.warnings[0]


@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
def test_one_bad_tile(compression, biopsy, clean, damage, survey_file, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", biopsy, tile=(256, 256), compression=compression, **SCALE)
    assert_lost_one_tile(survey_file(damage(tmp_path / "a.tif", [MIDDLE_TILE])), clean)


def test_a_tile_damaged_within_its_data_on_a_wide_slide(biopsy, clean, survey_file, tmp_path):
    path = write_slide(tmp_path / "a.tif", np.pad(biopsy, ((0, 0), (0, 4096), (0, 0)), mode="edge"))
    with tifffile.TiffFile(path) as tiff:
        offset = tiff.pages[0].dataoffsets[21 + 2]
    with path.open("r+b") as file:
        file.seek(offset + 2000)
        file.write(b"\xff\xd9" * 100)
    assert_lost_one_tile(survey_file(path), clean)


def test_one_bad_dicom_frame(biopsy, clean, survey_file, write_dicom, tmp_path):
    assert_lost_one_tile(survey_file(write_dicom(tmp_path / "a.dcm", biopsy, "a", bad_frames=[MIDDLE_TILE])), clean)


def test_a_bad_tile_high_in_a_pyramid_costs_nothing(biopsy, clean, damage, survey_file, tmp_path):
    survey = survey_file(damage(write_pyramid(tmp_path / "a.tif", biopsy), [0], level=1))
    assert survey.tissue_mm2 == pytest.approx(clean.tissue_mm2, rel=0.05)
    assert not survey.warnings


def test_damage_under_a_pyramid_shows_when_tiles_are_read(biopsy, damage, survey_file, tmp_path):
    path = damage(write_pyramid(tmp_path / "a.tif", biopsy), [MIDDLE_TILE, MIDDLE_TILE + 1])
    survey = survey_file(path)
    with open_slide(path) as slide:
        (batch,) = read_tiles(slide, survey.tiles, TileSpec(), batch_size=100)
    assert len(batch.indices) == len(survey.tiles) - 1
    assert 0 < batch.unreadable_share.max() <= 0.5
    assert "unreadable" in survey.warnings[0]


def test_mostly_damaged_is_inadequate(biopsy, damage, survey_file, tmp_path):
    for path in (write_slide(tmp_path / "flat.tif", biopsy), write_pyramid(tmp_path / "pyramid.tif", biopsy)):
        assert "unreadable" in survey_file(damage(path, range(14))).reason


def test_wholly_damaged_fails(biopsy, damage, survey_file, tmp_path):
    with pytest.raises(CaseError, match="damaged"):
        survey_file(damage(write_slide(tmp_path / "a.tif", biopsy), range(20)))


@pytest.mark.parametrize("kept_bytes", [6, 8, 100, 100_000, -10])
def test_a_file_cut_short_says_so(kept_bytes, biopsy, survey_file, tmp_path):
    path = write_slide(tmp_path / "a.tif", biopsy)
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(CaseError, match="cut short"):
        survey_file(path)


def test_a_dicom_file_cut_short_says_so(biopsy, survey_file, write_dicom, tmp_path):
    path = write_dicom(tmp_path / "a.dcm", biopsy, "a")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(CaseError, match="cut short"):
        survey_file(path)


@pytest.mark.parametrize(("content", "cause"), [(None, "no such file"), (b"", "empty"), (b"<html>", "not a slide")])
def test_what_is_not_a_slide(content, cause, tmp_path):
    if content is not None:
        (tmp_path / "a.svs").write_bytes(content)
    with pytest.raises(CaseError, match=cause):
        open_slide(tmp_path / "a.svs")


@pytest.mark.parametrize(("tags", "side"), [("Image", 2_000_000), ("Tile", 32_768)])
def test_impossible_sizes_are_refused(tags, side, biopsy, tmp_path):
    with tifffile.TiffFile(write_slide(tmp_path / "a.tif", biopsy), mode="r+") as tiff:
        for name in ("Width", "Length"):
            tiff.pages[0].tags[tags + name].overwrite(side)
    with pytest.raises(CaseError, match="the limit is"):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize(("width", "cause"), [(1_900_000, "cannot be decoded"), (15_000_000, "the limit is")])
@pytest.mark.parametrize("compression", [None, "lzw", "jpeg"])
def test_strips_that_claim_a_vast_width_are_refused_on_opening(compression, width, cause, biopsy, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", biopsy, compression=compression, rowsperstrip=16, **SCALE)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["ImageWidth"].overwrite(width)
    with pytest.raises(CaseError, match=cause):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("compression", "marker", "claim"),
    [
        ("jpeg", b"\xff\xc0", bytes.fromhex("000b08") + struct.pack(">HH", 4000, 4000)),
        ("jpeg2000", b"\xff\x4f\xff\x51", bytes.fromhex("00290000") + struct.pack(">II", 4000, 4000)),
    ],
)
def test_a_tile_that_claims_a_vast_size_is_not_decoded(compression, marker, claim, biopsy, tmp_path, monkeypatch):
    tifffile.imwrite(path := tmp_path / "a.tif", biopsy[:256, :512, 1], tile=(256, 256), compression=compression)
    stored = bytearray(path.read_bytes())
    at = stored.rindex(marker) + len(marker)
    stored[at : at + len(claim)] = claim
    path.write_bytes(stored)
    decoded, decode = set(), tifffile.TiffPage.decode.func

    def spy(page):
        return lambda data, index, **options: decoded.add(index) or decode(page)(data, index, **options)

    monkeypatch.setattr(tifffile.TiffPage, "decode", property(spy))
    with open_slide(path) as slide:
        assert slide.read(Box(0, 0, 512, 256), (512, 256)).unreadable == [Box(256, 0, 512, 256)]
    assert decoded == {0}


def test_a_damaged_byte_count_does_not_have_the_whole_file_read(biopsy, tmp_path):
    path = write_slide(tmp_path / "a.tif", biopsy)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        counts = tiff.pages[0].tags["TileByteCounts"]
        counts.overwrite((20_000_000, *counts.value[1:]), dtype="I")
    os.truncate(path, 30_000_000)
    with open_slide(path) as slide:
        assert len(slide.levels[0].stored_run(0, 1)[0]) < 5_000_000


@pytest.mark.parametrize("tag", ["ImageWidth", "TileLength"])
def test_a_size_that_is_no_whole_number_is_damage(tag, biopsy, tmp_path):
    with tifffile.TiffFile(write_slide(tmp_path / "a.tif", biopsy), mode="r+") as tiff:
        tiff.pages[0].tags[tag].overwrite(256.5, dtype="f")
    with pytest.raises(CaseError, match="damaged"):
        open_slide(tmp_path / "a.tif")


def test_an_image_without_samples_is_damage_said_in_one_line(biopsy, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", biopsy[..., 1], tile=(256, 256), **SCALE)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["SamplesPerPixel"].overwrite(0)
    with pytest.raises(CaseError, match=r"^The file is .*damaged.*\Z"):
        open_slide(tmp_path / "a.tif")


def test_a_tile_wider_than_jpeg_allows_is_damage(biopsy, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", biopsy[:64, :64, 1], tile=(64, 64), compression="jpeg")
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["TileWidth"].overwrite(100_000)
    with pytest.raises(CaseError, match="damaged"):
        open_slide(tmp_path / "a.tif")


def test_a_palette_that_is_not_of_three_colours_is_damage(biopsy, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", biopsy[..., 1], colormap=np.zeros((3, 256), np.uint16))
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["ColorMap"].overwrite((0,) * 512)
    with pytest.raises(CaseError, match="palette"):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize(("limit", "most"), [("CHUNKS", 19), ("SLIDE_MM2", 0.3), ("TILES", 5)])
def test_each_other_limit_is_refused(limit, most, biopsy, survey_file, tmp_path, monkeypatch):
    monkeypatch.setattr(limits, limit, most)
    with pytest.raises(CaseError, match=f"the limit is {most}"):
        survey_file(write_slide(tmp_path / "a.tif", biopsy))


@pytest.mark.parametrize(
    "error", [MemoryError(), ValueError("Insufficient memory (case 4)"), RuntimeError("inflate returned Z_MEM_ERROR")]
)
@pytest.mark.parametrize("on_opening", [True, False])
def test_running_out_of_memory_is_not_damage(error, on_opening, biopsy, tmp_path, monkeypatch):
    def decode(*_, **__):
        raise error

    path = write_slide(tmp_path / "a.tif", biopsy)
    with open_slide(path) as slide, pytest.raises(CaseError, match="ran out of memory"):
        monkeypatch.setattr("simplejpeg.decode_jpeg", decode)
        open_slide(path) if on_opening else slide.read_region(0, 0, 512, 512, (512, 512))
