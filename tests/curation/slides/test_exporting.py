import io
import struct

import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image, ImageCms

from slidescribe.curation.slides.exporting import export_slide
from slidescribe.curation.slides.icc import without_text
from slidescribe.curation.slides.perceptual_hash import find_copies
from slidescribe.curation.slides.schema import ExportJob
from slidescribe.errors import CaseError
from slidescribe.slides.level import resized
from slidescribe.slides.phantoms import draw_biopsy, write_slide
from slidescribe.slides.slide import open_slide

SECRET = "Zephyrine 7710445"
ALLOWED_TAGS = {254, 256, 257, 258, 259, 262, 277, 282, 283, 284, 296, 322, 323, 324, 325, 530, 532, 34675}
TISSUE = draw_biopsy(size_px=(960, 704)).pixels
JPEG = {"tile": (256, 256), "compression": "jpeg", "metadata": None}


def scale(mpp):
    return {"resolution": ((10**8, round(mpp * 1e4)),) * 2, "resolutionunit": "CENTIMETER"}


@pytest.fixture
def export(tmp_path):
    def run(source, **options):
        target = tmp_path / f"{source.stem}-copy.tiff"
        return export_slide(ExportJob(source.name, source, **options), target, threads=1), target

    return run


def seen(path, level=0):
    with openslide.OpenSlide(path) as slide:
        return np.asarray(slide.read_region((0, 0), level, slide.level_dimensions[level]).convert("RGB"))


def mpp_of(path):
    with openslide.OpenSlide(path) as slide:
        return float(slide.properties["openslide.mpp-x"])


def difference(one, other):
    return np.abs(one.astype(int) - other).mean()


def assert_same_but_for_edge_tiles(copy, source, level=0):
    pixels, original = seen(copy), seen(source, level)
    with tifffile.TiffFile(copy) as tiff:
        height, width = (side - side % tiff.pages[0].tilewidth for side in pixels.shape[:2])
    assert np.array_equal(pixels[:height, :width], original[:height, :width])
    assert difference(pixels, original) < 0.5


def segment(marker, text):
    return bytes([0xFF, marker]) + (len(text) + 2).to_bytes(2) + text.encode()


def greenest(path):
    """How far green exceeds red in any stored tile, with its padding."""
    with tifffile.TiffFile(path) as tiff:
        tiles = np.array([tile for page in tiff.pages for tile, *_ in page.segments()], int)
    return (tiles[..., 1] - tiles[..., 0]).max()


def write_tiles(path, change, **tags):
    squares = (TISSUE[y : y + 256, x : x + 256].copy() for y in range(0, 1024, 256) for x in range(0, 1280, 256))
    tiles = (change(n, imagecodecs.jpeg8_encode(square, level=90)) for n, square in enumerate(squares))
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(tiles, shape=TISSUE.shape, dtype="u1", **JPEG, **scale(0.5), **tags)
        tiff.write(np.frombuffer(SECRET.encode() * 32, "u1").reshape(32, -1), description="label", metadata=None)
    return path


def profile_with_secret():
    profile = bytearray(ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes())
    profile[100:117] = SECRET.encode()
    at = profile.index("No copyright".encode("utf-16-be"))
    profile[at : at + 34] = SECRET.encode("utf-16-be")
    return bytes(profile)


@pytest.mark.parametrize(
    "coding",
    [
        {},
        {"subsampling": (1, 1)},
        {"subsampling": (2, 1)},
        {"compressionargs": {"outcolorspace": "rgb"}, "tile": (240, 240)},
    ],
)
def test_tiles_at_20x_are_copied_pixel_for_pixel(tmp_path, export, coding):
    tifffile.imwrite(source := tmp_path / "a.tiff", TISSUE, **JPEG | coding, **scale(0.46))
    made, copy = export(source)
    assert made.copied_share == (20 / 30 if "tile" in coding else 1)
    assert made.fault is None
    assert_same_but_for_edge_tiles(copy, source)
    assert difference(tifffile.imread(copy), seen(copy)) < 0.1
    assert mpp_of(copy) == pytest.approx(0.46)
    assert difference(seen(copy, 1), resized(TISSUE, (320, 256))) < 5


def test_a_wide_slide_gets_every_level_of_its_pyramid(tmp_path, export):
    wide = np.tile(TISSUE[200:712], (1, 7, 1))[:-16, :-48]
    _, copy = export(write_slide(tmp_path / "a.tiff", wide))
    with open_slide(copy) as slide:
        assert [level.downsample for level in slide.levels] == [1, 4, 16]
    assert difference(seen(copy, 2), resized(wide, (557, 31))) < 5


def test_the_padding_of_edge_tiles_leaves_no_dark_line_in_the_pyramid(tmp_path, export):
    tifffile.imwrite(source := tmp_path / "a.tiff", np.full((1301, 1297, 3), 240, np.uint8), **JPEG, **scale(0.5))
    assert seen(export(source)[1], 1).min() > 225


@pytest.mark.parametrize(("height", "width"), [(900, 1100), (1024, 1277), (1019, 1280)])
def test_nothing_is_left_of_what_lay_in_the_padding(tmp_path, export, height, width):
    padded = np.full_like(TISSUE, (0, 160, 0))
    padded[:height, :width] = TISSUE[:height, :width]
    tifffile.imwrite(source := tmp_path / "a.tiff", padded, **JPEG, subsampling=(1, 1), **scale(0.5))
    with tifffile.TiffFile(source, mode="r+") as tiff:
        tiff.pages[0].tags["ImageLength"].overwrite(height)
        tiff.pages[0].tags["ImageWidth"].overwrite(width)
    assert greenest(source) > 150
    _, copy = export(source)
    assert greenest(copy) < 80
    assert_same_but_for_edge_tiles(copy, source)


def test_ycbcr_tagged_as_rgb_comes_out_in_the_right_colours(tmp_path, export):
    with tifffile.TiffFile(source := write_slide(tmp_path / "a.tiff", TISSUE), mode="r+") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(2)
    assert difference(seen(export(source)[1]), TISSUE) < 4


@pytest.mark.parametrize(("mpp", "wanted_mpp"), [(0.25, 0.5), (0.23, 0.46), (0.35, 0.5), (1.0, 1.0)])
def test_other_scales_keep_their_size_in_micrometres(tmp_path, export, mpp, wanted_mpp):
    _, copy = export(write_slide(tmp_path / "a.tiff", TISSUE, mpp))
    pixels = seen(copy)
    assert mpp_of(copy) == pytest.approx(wanted_mpp)
    assert pixels.shape[1] * wanted_mpp == pytest.approx(TISSUE.shape[1] * mpp, abs=0.5)
    assert difference(pixels, resized(TISSUE, pixels.shape[1::-1])) < 6


def test_the_20x_level_of_a_40x_pyramid_is_copied(tmp_path, export):
    with tifffile.TiffWriter(source := tmp_path / "a.tiff") as tiff:
        tiff.write(TISSUE, **JPEG, **scale(0.25))
        tiff.write(resized(TISSUE, (640, 512)), **JPEG, subfiletype=1)
    made, copy = export(source)
    assert (made.copied_share, mpp_of(copy)) == (4 / 6, 0.5)
    assert_same_but_for_edge_tiles(copy, source, level=1)


def test_no_text_survives_in_tags_tiles_labels_or_the_profile(tmp_path, export):
    def plant(number, tile):
        note = segment((0xFE, 0xE1, 0xED)[number % 3], SECRET)
        before_the_end = tile[:-2] + note + tile[-2:]
        return (tile[:2] + note + tile[2:], tile + SECRET.encode(), before_the_end, tile)[number % 4]

    tags = {"description": SECRET, "software": SECRET, "datetime": "2019:03:04 05:06:07"}
    tags |= {"iccprofile": profile_with_secret(), "extratags": [(65001, "s", 0, SECRET, True)]}
    source = write_tiles(tmp_path / "a.tiff", plant, **tags)
    before = source.read_bytes()
    made, copy = export(source)
    assert source.read_bytes() == before
    for trace in (SECRET.encode(), SECRET.encode("utf-16-be"), b"2019:03", b"label", b"tifffile"):
        assert trace not in copy.read_bytes()
    assert made.copied_share == 0.75
    assert difference(seen(copy), TISSUE) < 4
    with tifffile.TiffFile(copy) as tiff:
        assert {code for page in tiff.pages for code in page.tags.keys()} <= ALLOWED_TAGS  # noqa: SIM118
    with openslide.OpenSlide(copy) as slide:
        assert not slide.associated_images
        assert slide.color_profile is not None


def converted(profile):
    colours = Image.fromarray(np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8))
    source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
    return ImageCms.profileToProfile(colours, source, ImageCms.createProfile("LAB"), outputMode="LAB").tobytes()


def test_a_profile_without_its_text_gives_the_same_colours():
    profile = profile_with_secret()
    assert converted(without_text(profile)) == converted(profile)
    assert without_text(profile)[24:36] == bytes(12)
    with pytest.raises(CaseError, match="damaged"):
        without_text(profile[:128] + struct.pack(">I", 2**30))


def test_real_scanner_files_keep_their_pixels_and_profile(shared_data, export):
    source = shared_data / "slides" / "CMU-1-Small-Region.svs"
    _, copy = export(source)
    assert_same_but_for_edge_tiles(copy, source)
    assert b"Aperio" not in copy.read_bytes()
    with open_slide(shared_data / "slides" / "TCGA-CR-7395-01A-01-TS1.svs") as slide:
        assert converted(without_text(slide.colour_profile())) == converted(slide.colour_profile())


def test_a_damaged_tile_is_white_and_told(tmp_path, export):
    source = write_tiles(tmp_path / "a.tiff", lambda number, tile: tile[: len(tile) // 2] if number == 7 else tile)
    made, copy = export(source)
    assert seen(copy)[256:512, 512:768].min() == 255
    assert made.fault is None
    assert "0.016 mm² is damaged" in made.warnings[0]


@pytest.mark.parametrize("layout", [JPEG, {"compression": "zlib", "metadata": None}])
def test_nothing_outside_an_outline_is_left(tmp_path, export, layout):
    y, x = np.mgrid[:1024, :1280] + 0.5
    inside = (
        (x > 200) & (y > 100) & (x + y < 1500) & (x < 1100) & (y < 900) & ((abs(x - 900) > 50) | (abs(y - 250) > 50))
    )
    edge, hole = (
        ((200, 100), (1100, 100), (1100, 400), (600, 900), (200, 900)),
        ((850, 200), (950, 200), (950, 300), (850, 300)),
    )
    green = np.array([0, 160, 0], np.uint8)
    tifffile.imwrite(source := tmp_path / "a.tiff", np.where(inside[..., None], TISSUE, green), **layout, **scale(0.5))
    made, copy = export(source, outline=((edge, hole),))
    pixels = seen(copy)
    assert pixels.shape[:2] == ((900, 1100) if layout is JPEG else (800, 900))
    assert (made.copied_share > 0) == (layout is JPEG)
    for level in (pixels, seen(copy, 1)):
        assert (level[..., 1].astype(int) - level[..., 0]).max() < 80
    assert difference(pixels[-600:-300, -800:-400], TISSUE[300:600, 300:700]) < 4
    # Nor in the padding of the last tiles.
    assert greenest(copy) < 80


def test_an_outline_beside_the_slide_fails(tmp_path, export):
    with pytest.raises(CaseError, match="outside the slide"):
        export(write_slide(tmp_path / "a.tiff", TISSUE), outline=((((5000, 0), (6000, 0), (6000, 900)),),))


def test_copies_are_found_however_they_were_saved_and_lookalikes_are_not(tmp_path, export):
    tifffile.imwrite(rough := tmp_path / "rough.tiff", TISSUE, **JPEG, compressionargs={"level": 25}, **scale(0.5))
    sources = [
        write_slide(tmp_path / "first.tiff", TISSUE),
        write_slide(tmp_path / "lookalike.tiff", draw_biopsy(size_px=(960, 704), seed=1).pixels),
        rough,
        write_slide(tmp_path / "retagged.tiff", TISSUE, 0.47),
        write_slide(tmp_path / "enlarged.tiff", resized(TISSUE, (1829, 1463)), 0.35),
    ]
    assert find_copies([export(source)[0] for source in sources]) == {2: 0, 3: 0, 4: 0}


@pytest.mark.parametrize("size", [np.s_[:, :], np.s_[:931, :1197]])
def test_a_copy_is_found_in_every_rotation_and_reflection(tmp_path, export, size):
    turned = [np.rot90(side, turns) for side in (TISSUE[size], TISSUE[size][::-1]) for turns in range(4)]
    first, *others = (export(write_slide(tmp_path / f"{n}.tiff", one.copy()))[0] for n, one in enumerate(turned))
    assert [find_copies([first, other]) for other in others] == [{1: 0}] * 7
