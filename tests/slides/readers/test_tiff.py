"""Every way of storing a slide gives the same pixels, scale and tissue."""

import itertools
import random

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import ImageCms

from slidescribe.errors import CaseError
from slidescribe.slides.level import Box
from slidescribe.slides.phantoms import write_slide
from slidescribe.slides.slide import open_slide
from slidescribe.slides.survey import TileSpec
from slidescribe.slides.tiles import read_tiles

SCALE = {"resolution": (20_000, 20_000), "resolutionunit": "CENTIMETER", "metadata": None}
JPEG = {"tile": (256, 256), "compression": "jpeg", "compressionargs": {"level": 95}}
JPEG_2000 = {"tile": (256, 256), "compression": "jpeg2000", "compressionargs": {"level": 45}}
SUBSAMPLED = (530, "H", 2, (2, 2))
APERIO = {"description": "Aperio Image Library v12\n1280x1024 (240x240)|AppMag = 20|MPP = 0.5000", "metadata": None}
CHANNELS = {"ome": True, "photometric": "minisblack", "tile": (256, 256)}
OME = {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.5}


def shrink(pixels, factor):
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def difference(one, other):
    return np.abs(one.astype(int) - other).mean()


def plain(change=np.asarray, **options):
    return lambda path, pixels: tifffile.imwrite(path, change(pixels), **options)


def planes(pixels):
    return pixels.transpose(2, 0, 1)


def tagged_rgb(subsampling):
    def write(path, pixels):
        tifffile.imwrite(path, pixels, **JPEG, **SCALE, subsampling=subsampling)
        with tifffile.TiffFile(path, mode="r+") as tiff:
            tiff.pages[0].tags["PhotometricInterpretation"].overwrite(2)

    return write


def jpeg_tiles(pixels, side):
    """Those at the right and bottom edges stop where the image does."""
    for top, left in itertools.product(range(0, len(pixels), side), range(0, pixels.shape[1], side)):
        yield imagecodecs.jpeg8_encode(pixels[top : top + side, left : left + side].copy(), level=95)


def cropped_edge_tiles(path, pixels):
    coded = jpeg_tiles(pixels, 384)
    tifffile.imwrite(path, coded, shape=pixels.shape, dtype="u1", tile=(384, 384), compression="jpeg", **SCALE)


def ycbcr(pixels):
    return cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]]


def ycbcr_jpeg_planes(path, pixels):
    coded = (tile for plane in planes(ycbcr(pixels)) for tile in jpeg_tiles(plane, 64))
    layout = {"shape": planes(pixels).shape, "dtype": "u1", "tile": (64, 64), "planarconfig": "separate"}
    tifffile.imwrite(path, coded, photometric="ycbcr", subsampling=(1, 1), compression="jpeg", **layout, **SCALE)


def with_fourth(value):
    return lambda pixels: np.dstack([pixels, np.full(pixels.shape[:2], value, np.uint8)])


def ome_pyramid(path, pixels):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(pixels, subifds=1, metadata=OME, **JPEG)
        tiff.write(shrink(pixels, 4), subfiletype=1, **JPEG)


def padded_pyramid(path, pixels):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        tiff.write(pixels, subifds=1, metadata=OME, **JPEG)
        tiff.write(np.pad(shrink(pixels, 4), ((0, 0), (0, 192), (0, 0)), "edge"), subfiletype=1, **JPEG)


def ten_bits_with_white_padding(pixels):
    stored = pixels.astype(np.uint16) << 2
    stored[:64] = 65_535
    return stored


def rgb_jpeg_2000_under_the_code_for_ycbcr(software):
    def write(path, pixels):
        side = 64
        corners = itertools.product(range(0, len(pixels), side), range(0, pixels.shape[1], side))
        tiles = (pixels[y : y + side, x : x + side].copy() for y, x in corners)
        coded = (imagecodecs.jpeg2k_encode(tile, level=40, codecformat="j2k", mct=False) for tile in tiles)
        layout = {"shape": pixels.shape, "dtype": "u1", "tile": (side, side), "photometric": "rgb"}
        tifffile.imwrite(path, coded, compression="aperio_jp2000_ycbc", software=software, **layout, **SCALE)

    return write


def label_first(path, pixels):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(np.zeros((90, 200, 3), np.uint8), metadata=None)
        tiff.write(pixels, **JPEG, **SCALE)


def pyramid(path, pixels):
    with tifffile.TiffWriter(path) as tiff:
        for factor in (1, 4, 16):
            tiff.write(shrink(pixels, factor), subfiletype=int(factor > 1), **JPEG, **SCALE)


WRITERS = {
    "small jpeg tiles": plain(**JPEG | {"tile": (64, 64)}, **SCALE),
    "jpeg in rgb": plain(**JPEG | {"compressionargs": {"level": 95, "outcolorspace": "rgb"}}, **SCALE),
    "subsampled ycbcr tagged rgb": tagged_rgb((2, 2)),
    "full ycbcr tagged rgb": tagged_rgb((1, 1)),
    "jpeg strips": plain(compression="jpeg", rowsperstrip=48, **SCALE),
    "lzw strips": plain(compression="lzw", rowsperstrip=7, predictor=True, **SCALE),
    "one raw strip": plain(rowsperstrip=10_000, **SCALE),
    "raw planes": plain(planes, photometric="rgb", planarconfig="separate", **SCALE),
    "tiled planes": plain(
        planes, photometric="rgb", planarconfig="separate", tile=(64, 64), compression="zstd", **SCALE
    ),
    "sixteen bits, big-endian": plain(lambda pixels: pixels.astype(np.uint16) * 257, byteorder=">", **SCALE),
    "twelve bits in sixteen": plain(lambda pixels: pixels.astype(np.uint16) << 4, tile=(256, 256), **SCALE),
    "six bits in eight": plain(lambda pixels: pixels >> 2, **SCALE),
    "seven bits in sixteen": plain(lambda pixels: pixels.astype(np.uint16) >> 1, **SCALE),
    "lossless jpeg": plain(**JPEG | {"compressionargs": {"lossless": True, "outcolorspace": "rgb"}}, **SCALE),
    "levels padded without a word": padded_pyramid,
    "colours beside another unnamed axis": plain(
        lambda pixels: np.stack([planes(pixels)] * 2), photometric="minisblack", **SCALE | {"metadata": {}}
    ),
    "channels named in a phrase": plain(
        lambda pixels: planes(pixels)[::-1],
        metadata=OME | {"axes": "CYX", "Channel": {"Name": ["TL Blue", "TL Green", "TL Red"]}},
        **CHANNELS,
    ),
    "eight bits in sixteen": plain(lambda pixels: pixels.astype(np.uint16), **SCALE),
    "fourteen bits, signed": plain(lambda pixels: pixels.astype(np.int16) << 6, photometric="rgb", **SCALE),
    "ten bits with white padding": plain(ten_bits_with_white_padding, tile=(256, 256), **SCALE),
    "sixteen bits in thirty-two": plain(lambda pixels: pixels.astype(np.uint32) * 257, photometric="rgb", **SCALE),
    "a range that is no power of two": plain(lambda pixels: pixels.astype(np.uint16) * 9, **SCALE),
    "floats up to 255": plain(lambda pixels: pixels.astype(np.float32), photometric="rgb", **SCALE),
    "rgb jpeg 2000 from bio-formats": rgb_jpeg_2000_under_the_code_for_ycbcr("OME Bio-Formats 6.7.0"),
    "rgb jpeg 2000 from another writer": rgb_jpeg_2000_under_the_code_for_ycbcr("other"),
    "ome channels beside time and depth": plain(
        lambda pixels: np.tile(planes(pixels), (2, 2, 1, 1, 1)), **CHANNELS, metadata=OME | {"axes": "TZCYX"}
    ),
    "ome channels before depth": plain(
        lambda pixels: planes(pixels)[:, None].repeat(2, axis=1), **CHANNELS, metadata=OME | {"axes": "CZYX"}
    ),
    "ome channels from blue to red": plain(
        lambda pixels: planes(pixels)[::-1],
        **CHANNELS,
        metadata=OME | {"axes": "CYX", "Channel": {"Name": ["Blue", "Green", "Red"]}},
    ),
    "three grey pages": plain(planes, photometric="minisblack", **SCALE),
    "floats": plain(lambda pixels: pixels / np.float32(255), photometric="rgb", **SCALE),
    "a fourth sample that is no alpha": plain(with_fourth(0), extrasamples=["unspecified"], **SCALE),
    "cropped edge tiles": cropped_edge_tiles,
    "ycbcr jpeg planes": ycbcr_jpeg_planes,
    "jpeg 2000": plain(**JPEG_2000, **SCALE),
    "rgb with a stray subsampling tag": plain(compression="zlib", extratags=[SUBSAMPLED], **SCALE),
    "bigtiff": plain(**JPEG, **SCALE, bigtiff=True),
    "inches": plain(**JPEG, resolution=(50_800, 50_800), resolutionunit="INCH"),
    "imagej": plain(imagej=True, resolution=(2, 2), metadata={"unit": "um"}),
    "ome pyramid": ome_pyramid,
    "ome channels": plain(planes, ome=True, photometric="minisblack", tile=(256, 256), metadata=OME | {"axes": "CYX"}),
    "label first": label_first,
    "pyramid": pyramid,
    "aperio jpeg": plain(**JPEG | {"tile": (240, 240)}, **APERIO),
    "aperio lzw": plain(tile=(240, 240), compression="lzw", **APERIO),
    "aperio lzw with a stray subsampling tag": plain(
        tile=(240, 240), compression="lzw", extratags=[SUBSAMPLED], **APERIO
    ),
}


@pytest.mark.parametrize("form", WRITERS)
def test_each_form_reads_as_what_was_written(form, biopsy, clean, survey_file, tmp_path):
    path = tmp_path / "slide é.tif"
    WRITERS[form](path, biopsy)
    with open_slide(path) as slide:
        assert slide.size_px == (1280, 1024)
        assert difference(slide.read_region(201, 333, 500, 300, (500, 300)), biopsy[333:633, 201:701]) < 7
        for factor in (2, 8):
            assert (
                difference(
                    slide.read_region(0, 0, 1280, 1024, (1280 // factor, 1024 // factor)), shrink(biopsy, factor)
                )
                < 4
            )
    survey = survey_file(path)
    assert (survey.status, survey.mpp, survey.mpp_source, survey.warnings) == ("ok", 0.5, "tag", ())
    assert survey.tissue_mm2 == pytest.approx(clean.tissue_mm2, rel=0.05)


@pytest.mark.parametrize(
    ("stored", "options", "seen"),
    [
        ((200, 100, 0, 102), {"extrasamples": ["unassalpha"]}, (233, 193, 153)),
        ((80, 40, 0, 102), {"extrasamples": ["assocalpha"]}, (233, 193, 153)),
        (55, {"photometric": "miniswhite"}, (200, 200, 200)),
    ],
)
def test_samples_mean_what_the_tags_say(stored, options, seen, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.tile(np.uint8(stored), (16, 16, 1)).squeeze(), **options)
    with open_slide(tmp_path / "a.tif") as slide:
        assert (slide.read_region(0, 0, 16, 16, (16, 16)) == seen).all()


@pytest.mark.parametrize("step", [1, 2])
def test_jpeg_2000_in_ycbcr_is_converted_once(step, biopsy, tmp_path):
    grey = biopsy[400:656, 400:656, [1, 1, 1]]
    coded = bytearray(imagecodecs.jpeg2k_encode(ycbcr(grey), codecformat="j2k", mct=False))
    # Neutral chroma is coded as nothing, so the header alone says how finely it is sampled.
    coded[46] = coded[49] = step
    layout = {"shape": grey.shape, "dtype": "u1", "tile": (256, 256), "extratags": [SUBSAMPLED]}
    tifffile.imwrite(tmp_path / "a.tif", iter([bytes(coded)]), compression="aperio_jp2000_ycbc", **layout)
    with open_slide(tmp_path / "a.tif") as slide:
        assert difference(slide.read_region(0, 0, 256, 256, (256, 256)), grey) < 1


def test_subsampled_ycbcr_without_jpeg_is_not_called_damaged(biopsy, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", biopsy, compression="zlib", extratags=[SUBSAMPLED])
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite(6)
    with pytest.raises(CaseError, match="subsampled YCbCr"):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
@pytest.mark.parametrize("factor", [2, 4, 8, 16])
def test_the_padding_of_edge_tiles_leaves_no_dark_line(compression, factor, tmp_path):
    glass = np.full((301, 299, 3), 240, np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", glass, tile=(256, 256), compression=compression)
    with open_slide(tmp_path / "a.tif") as slide:
        assert slide.read_region(0, 0, 304, 304, (304 // factor,) * 2).min() > 225


def test_the_ripples_in_a_pyramid_of_poor_jpegs_are_not_tissue(biopsy, survey_file, tmp_path):
    scraps = np.tile(biopsy[0, 0], (2048, 2048, 1))
    for top, left in itertools.product((300, 900, 1500), repeat=2):
        scraps[top : top + 300, left : left + 200] = biopsy[350:650, 500:700]
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        for factor in (1, 4, 16):
            poor = JPEG | {"compressionargs": {"level": 70}}
            tiff.write(shrink(scraps, factor), subfiletype=int(factor > 1), **poor, **SCALE)
    flat = survey_file(write_slide(tmp_path / "flat.tif", scraps))
    assert survey_file(tmp_path / "a.tif").tissue_mm2 == pytest.approx(flat.tissue_mm2, rel=0.1)


def tag_bytes(path):
    """Where the header, the tags, their values and the headers of each page's first chunk lie."""
    with tifffile.TiffFile(path) as tiff:
        places = [*range(4, 16)]
        for page in tiff.pages:
            places += range(page.dataoffsets[0], page.dataoffsets[0] + min(200, page.databytecounts[0]))
            for tag in page.tags:
                places += range(tag.offset, tag.offset + tiff.tiff.tagsize)
                places += range(tag.valueoffset, tag.valueoffset + min(tag.valuebytecount, 24))
    return places


@pytest.mark.parametrize("form", [form for form in WRITERS if "aperio lzw" not in form])  # Those are OpenSlide's.
def test_a_scrambled_file_gives_a_result_or_a_plain_error(form, biopsy, survey_file, tmp_path):
    WRITERS[form](path := tmp_path / "a.tif", biopsy[256:576, 256:576])
    whole, places, rng = path.read_bytes(), tag_bytes(path), random.Random(0)
    for _ in range(15):
        scrambled = bytearray(whole)
        for place in rng.sample(places, 2):
            scrambled[place] = rng.choice([0, 1, 255, rng.randrange(256)])
        path.write_bytes(scrambled)
        try:
            survey = survey_file(path, fallback_mpp=0.5)
        except CaseError as error:
            assert "\n" not in str(error)
        else:
            assert survey.reason or (len(survey.tiles) and survey.tissue_mm2)


def test_a_dicom_series_is_read_from_any_of_its_files(biopsy, clean, survey_file, write_dicom, tmp_path):
    square = np.pad(biopsy, ((0, 1024), (0, 768), (0, 0)), mode="edge")
    write_dicom(tmp_path / "full.dcm", square, "series")
    survey = survey_file(write_dicom(tmp_path / "small.dcm", shrink(square, 4), "series", mpp=2))
    assert (survey.status, survey.mpp) == ("ok", 0.5)
    assert survey.tissue_mm2 == pytest.approx(clean.tissue_mm2, rel=0.05)


@pytest.mark.parametrize("subsampling", [(1, 1), (2, 1), (2, 2)])
def test_tiles_decoded_together_equal_those_decoded_alone(subsampling, biopsy, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", biopsy, tile=(64, 64), compression="jpeg", subsampling=subsampling)
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff, open_slide(tmp_path / "a.tif") as slide:
        page, jpeg = tiff.pages[0], slide.levels[0].jpeg
        stored = [data for data, _ in tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts)]
    assert np.array_equal(jpeg.decode_together(stored), [jpeg.decode(tile, 8) for tile in stored])


@pytest.mark.parametrize("compression", ["jpeg", "lzw"])  # One for each reader.
def test_the_colour_profile_is_handed_on(compression, biopsy, tmp_path):
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    tifffile.imwrite(tmp_path / "a.svs", biopsy, tile=(240, 240), compression=compression, iccprofile=profile, **APERIO)
    with open_slide(tmp_path / "a.svs") as slide:
        assert (slide.colour_profile(), slide.origin_px) == (profile, (0, 0))


def test_outside_the_slide_is_white_and_not_damage(biopsy, tmp_path):
    with open_slide(write_slide(tmp_path / "a.tif", biopsy[200:700, 200:700])) as slide:
        pixels, unreadable = slide.read(Box(-100, -100, 600, 600), (700, 700))
        assert (slide.read_region(5000, 0, 10, 10, (5, 5)) == 255).all()
    assert not unreadable
    assert difference(pixels[100:600, 100:600], biopsy[200:700, 200:700]) < 7
    pixels[100:600, 100:600] = 255
    assert (pixels == 255).all()


def test_a_region_too_large_for_one_read_has_no_seams(biopsy, tmp_path):
    large = np.tile(biopsy, (2, 3, 1))
    tifffile.imwrite(tmp_path / "a.tif", large)
    with open_slide(tmp_path / "a.tif") as slide:
        assert np.array_equal(slide.read_region(3, 5, 3001, 2001, (3001, 2001)), large[5:2006, 3:3004])


def test_levels_padded_to_whole_tiles_lie_over_the_full_image(biopsy, tmp_path):
    pixels = np.tile(biopsy, (2, 2, 1))[:1800, :2300]
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=True) as tiff:
        for factor in (1, 4):
            level = shrink(pixels, factor)
            level = np.pad(level, [(0, -side % 128) for side in level.shape[:2]] + [(0, 0)], constant_values=255)
            scale = SCALE | {"resolution": (20_000 / factor,) * 2, "metadata": {}}
            tiff.write(level, tile=(128, 128), **scale, **({"subfiletype": 1} if factor > 1 else {"subifds": 1}))
    with open_slide(tmp_path / "a.tif") as slide:
        assert [level.downsample for level in slide.levels] == [1, 4]
        assert difference(slide.read_region(0, 0, 2300, 1800, (575, 450)), shrink(pixels, 4)) < 1


def test_tiles_come_in_order_at_the_scale_asked_for(biopsy, survey_file, tmp_path):
    path = write_slide(tmp_path / "40x.tif", biopsy.repeat(2, 0).repeat(2, 1), mpp=0.25)
    tiles = survey_file(path).tiles
    with open_slide(path) as slide:
        batches = list(read_tiles(slide, tiles, TileSpec(), batch_size=5))
    assert tiles.side_px == 448
    assert np.concatenate([batch.indices for batch in batches]).tolist() == list(range(len(tiles)))
    for (x, y), pixels in zip(tiles.coords // 2, np.concatenate([batch.pixels for batch in batches]), strict=True):
        assert difference(pixels, biopsy[y : y + 224, x : x + 224]) < 4
