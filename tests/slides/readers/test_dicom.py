"""DICOM in each coding and layout gives the same pixels, scale and tissue."""

import itertools
import random
import shutil
from functools import partial

import cv2
import imagecodecs
import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate
from pydicom.pixels import get_encoder

from slidescribe.errors import CaseError
from slidescribe.features.discovery import find_inputs
from slidescribe.slides.discovery import find_slides
from slidescribe.slides.slide import open_slide


def dataset(**elements):
    made = Dataset()
    made.update(elements)
    return made


def shrink(pixels, factor):
    return cv2.resize(pixels, None, fx=1 / factor, fy=1 / factor, interpolation=cv2.INTER_AREA)


def padded(pixels, to_px, fill=255):
    return np.pad(pixels, [(0, -side % to_px) for side in pixels.shape[:2]] + [(0, 0)], constant_values=fill)


def ycbcr(pixels):
    return np.ascontiguousarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2YCrCb)[..., [0, 2, 1]])


def bare_jpeg(samples):
    """The samples as they are, with no header that says what they mean."""
    stream = bytes(imagecodecs.jpeg8_encode(samples, 95, colorspace="ycbcr", outcolorspace="ycbcr", subsampling="444"))
    return stream[:2] + stream[stream.index(b"\xff\xdb") :]


def run_lengths(tile):
    about = {"bits_allocated": 8, "bits_stored": 8, "pixel_representation": 0, "planar_configuration": 0}
    shape = {"rows": 256, "columns": 256, "samples_per_pixel": 3, "number_of_frames": 1}
    return get_encoder(uid.RLELossless).encode(tile, photometric_interpretation="RGB", **about, **shape)


def coding(encode, syntax, colours, **elements):
    return {"encode": encode, "syntax": syntax, "PhotometricInterpretation": colours, **elements}


jpeg_2000 = partial(imagecodecs.jpeg2k_encode, level=42, codecformat="j2k")
rgb_jpeg = partial(imagecodecs.jpeg8_encode, colorspace="rgb", outcolorspace="rgb")
JPEG, RAW = uid.JPEGBaseline8Bit, uid.ExplicitVRLittleEndian
FORMS = {
    "jpeg in ybr_full": coding(partial(imagecodecs.jpeg8_encode, level=95, subsampling="444"), JPEG, "YBR_FULL"),
    "subsampled ycbcr tagged rgb": {"PhotometricInterpretation": "RGB"},
    "bare ycbcr tagged rgb": coding(lambda tile: bare_jpeg(ycbcr(tile)), JPEG, "RGB"),
    "bare rgb": coding(bare_jpeg, JPEG, "RGB"),
    "bare rgb tagged ycbcr": coding(bare_jpeg, JPEG, "YBR_FULL_422"),
    "rgb under a header that says ycbcr": coding(
        partial(imagecodecs.jpeg8_encode, level=95, colorspace="ycbcr", outcolorspace="ycbcr", subsampling="444"),
        JPEG,
        "RGB",
    ),
    "ycbcr under a header that says rgb": coding(lambda tile: rgb_jpeg(ycbcr(tile), level=95), JPEG, "YBR_FULL"),
    "lossless jpeg": coding(partial(rgb_jpeg, lossless=True), uid.JPEGLosslessSV1, "RGB"),
    "jpeg-ls": coding(imagecodecs.jpegls_encode, uid.JPEGLSLossless, "RGB"),
    "jpeg-ls in ybr_full": coding(lambda tile: imagecodecs.jpegls_encode(ycbcr(tile)), uid.JPEGLSLossless, "YBR_FULL"),
    "jpeg 2000": coding(jpeg_2000, uid.JPEG2000, "YBR_ICT"),
    "jpeg 2000 with ycbcr left as it is": coding(
        lambda tile: jpeg_2000(ycbcr(tile), mct=False), uid.JPEG2000, "YBR_ICT"
    ),
    "jpeg 2000 of rgb tagged ycbcr": coding(partial(jpeg_2000, mct=False), uid.JPEG2000, "YBR_ICT"),
    "run lengths": coding(run_lengths, uid.RLELossless, "RGB"),
    "raw": coding(np.ndarray.tobytes, uid.ImplicitVRLittleEndian, "RGB"),
    "raw ycbcr": coding(lambda tile: ycbcr(tile).tobytes(), RAW, "YBR_FULL"),
    "raw ycbcr tagged rgb": coding(lambda tile: ycbcr(tile).tobytes(), RAW, "RGB"),
    "raw planes": coding(lambda tile: tile.transpose(2, 0, 1).tobytes(), RAW, "RGB", PlanarConfiguration=1),
    "raw twelve bits": coding(
        lambda tile: (tile.astype("<u2") << 4).tobytes(), RAW, "RGB", BitsAllocated=16, BitsStored=12, HighBit=11
    ),
    "no table of offsets": {"pack": partial(encapsulate, has_bot=False)},
    "frames in fragments": {"pack": partial(encapsulate, fragments_per_frame=3)},
    "frames in fragments with no table": {"pack": partial(encapsulate, fragments_per_frame=2, has_bot=False)},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_reads_as_what_was_written(form, biopsy, write_dicom, assert_reads_as, tmp_path):
    assert not assert_reads_as(write_dicom(tmp_path / "a.dcm", biopsy, "a", **FORMS[form]), biopsy).warnings


@pytest.mark.parametrize("pad_px", [256, 512, 2048])
def test_padded_levels_lie_over_the_full_image(pad_px, biopsy, write_dicom, assert_reads_as, tmp_path):
    for factor in (1, 2, 4, 8, 16):
        level = padded(shrink(biopsy, factor), pad_px)
        write_dicom(tmp_path / f"{factor}.dcm", level, "a", mpp=0.5 * factor)
    assert_reads_as(tmp_path / "8.dcm", biopsy)
    with open_slide(tmp_path / "1.dcm") as slide:
        assert [level.downsample for level in slide.levels] == [1, 2, 4, 8, 16]


@pytest.mark.parametrize("fill", [0, 255])
@pytest.mark.parametrize(("full_px", "level_px"), [(4096, 256), (256, 2048)])
def test_padding_of_any_width_adds_no_tissue(full_px, level_px, fill, biopsy, write_dicom, assert_reads_as, tmp_path):
    for factor, pad_px in ((1, full_px), (2, level_px)):
        write_dicom(tmp_path / f"{factor}.dcm", padded(shrink(biopsy, factor), pad_px, fill), "a", mpp=0.5 * factor)
    assert_reads_as(tmp_path / "1.dcm", biopsy)
    with open_slide(tmp_path / "1.dcm") as slide:
        assert [level.downsample for level in slide.levels] == [1, 2]


@pytest.mark.parametrize("pad_px", [256, 2048])
def test_padded_levels_that_all_state_one_spacing(pad_px, biopsy, write_dicom, assert_reads_as, tmp_path):
    for factor in (1, 2, 4):
        write_dicom(tmp_path / f"{factor}.dcm", padded(shrink(biopsy, factor), pad_px), "a")
    assert not assert_reads_as(tmp_path / "1.dcm", biopsy).warnings


def test_a_padded_scene_at_another_scale_is_no_level(biopsy, other_biopsy, write_dicom, assert_reads_as, tmp_path):
    write_dicom(tmp_path / "a.dcm", padded(biopsy, 2048), "a")
    write_dicom(tmp_path / "b.dcm", padded(shrink(other_biopsy, 2), 2304)[:1024], "a", mpp=1)
    assert_reads_as(tmp_path / "a.dcm", biopsy, times=2)


def test_levels_that_all_state_one_spacing(biopsy, write_dicom, assert_reads_as, tmp_path):
    for factor in (1, 4, 16):
        write_dicom(tmp_path / f"{factor}.dcm", shrink(biopsy, factor), "a")
    assert not assert_reads_as(tmp_path / "1.dcm", biopsy).warnings


def test_a_label_and_a_second_copy_change_nothing(biopsy, other_biopsy, write_dicom, assert_reads_as, tmp_path):
    shutil.copy(write_dicom(tmp_path / "a.dcm", biopsy, "a"), tmp_path / "a copy.dcm")
    label = write_dicom(tmp_path / "b.dcm", other_biopsy, "a", ImageType=["ORIGINAL", "PRIMARY", "LABEL", "NONE"])
    assert not assert_reads_as(label, biopsy).warnings


def test_sparse_frames_in_any_order(biopsy, write_dicom, assert_reads_as, tmp_path):
    wide = np.pad(biopsy, ((0, 0), (0, 512), (0, 0)), "edge")
    stored = random.Random(0).sample(list(itertools.product(range(4), range(5))), 20)
    places = [
        dataset(
            RowPositionInTotalImagePixelMatrix=256 * row + 1,
            ColumnPositionInTotalImagePixelMatrix=256 * column + 1,
            ZOffsetInSlideCoordinateSystem=row,
        )
        for row, column in stored
    ]
    path = write_dicom(
        *(tmp_path / "a.dcm", wide, "a"),
        frames=[7 * row + column for row, column in stored],
        DimensionOrganizationType="TILED_SPARSE",
        PerFrameFunctionalGroupsSequence=[dataset(PlanePositionSlideSequence=[place]) for place in places],
    )
    assert not assert_reads_as(path, biopsy).warnings


def test_a_concatenation_is_read_whole_or_not_at_all(biopsy, write_dicom, assert_reads_as, tmp_path):
    for name, number, frames in (("b", 1, range(8)), ("a", 2, range(8, 20))):
        about = {"ConcatenationUID": "1.2.3", "InConcatenationNumber": number}
        write_dicom(tmp_path / f"{name}.dcm", biopsy, "a", frames=frames, **about)
    assert_reads_as(tmp_path / "a.dcm", biopsy)
    (tmp_path / "b.dcm").unlink()
    with pytest.raises(CaseError, match="missing"):
        open_slide(tmp_path / "a.dcm")


def test_the_sharpest_focal_plane_is_read(biopsy, blurred, write_dicom, assert_reads_as, tmp_path):
    assert_reads_as(write_dicom(tmp_path / "one" / "a.dcm", np.stack([blurred, blurred, biopsy]), "a"), biopsy)
    for name, pixels in (("a", blurred), ("b", biopsy)):
        path = write_dicom(tmp_path / "each" / f"{name}.dcm", pixels, "a")
    assert_reads_as(path, biopsy)


def test_every_scene_of_a_series_is_read(biopsy, other_biopsy, write_dicom, assert_reads_as, tmp_path):
    for (name, pixels, x_mm), factor in itertools.product((("a", biopsy, 5), ("b", other_biopsy, 9)), (1, 4)):
        origin = [dataset(XOffsetInSlideCoordinateSystem=x_mm, YOffsetInSlideCoordinateSystem=20)]
        level = shrink(pixels, factor)
        write_dicom(tmp_path / f"{name}{factor}.dcm", level, "a", 0.5 * factor, TotalPixelMatrixOriginSequence=origin)
    assert_reads_as(tmp_path / "a1.dcm", biopsy, times=2)


def test_a_search_finds_files_with_no_suffix(biopsy, write_dicom, tmp_path):
    for name in ("first/IM0001", "first/IM0002", "second/1.2.826.0.1"):
        write_dicom(tmp_path / name, biopsy[:256, :256], name[:5])
    (tmp_path / "README").write_text("Scans")
    assert [slide.id for slide in find_slides(tmp_path)] == ["first.dcm", "1.2.826.0.1"]
    assert find_inputs(tmp_path).slides == find_slides(tmp_path)


@pytest.mark.parametrize("elements", [{"SOPClassUID": uid.CTImageStorage}, {"syntax": uid.MPEG2MPML}])
def test_what_cannot_be_read_is_not_called_damaged(elements, biopsy, write_dicom, tmp_path):
    with pytest.raises(CaseError, match=r"is unsupported\. Export it"):
        open_slide(write_dicom(tmp_path / "a.dcm", biopsy, "a", **elements))


@pytest.mark.filterwarnings("ignore:::pydicom.valuerep")
@pytest.mark.parametrize("form", ["jpeg in ybr_full", "jpeg 2000", "raw", "no table of offsets"])
def test_a_scrambled_or_cut_file_gives_a_result_or_a_plain_error(form, biopsy, write_dicom, survey_file, tmp_path):
    whole = write_dicom(path := tmp_path / "a.dcm", biopsy[256:576, 256:576], "a", **FORMS[form]).read_bytes()
    rng = random.Random(0)
    for _ in range(40):
        scrambled = bytearray(whole)
        for place in rng.sample(range(132, 1000), 2):
            scrambled[place] = rng.choice([0, 1, 255, rng.randrange(256)])
        path.write_bytes(scrambled)
        try:
            survey_file(path, fallback_mpp=0.5)
        except CaseError as error:
            assert "\n" not in str(error)
    for kept in (700, len(whole) // 2, len(whole) - 20):
        path.write_bytes(whole[:kept])
        with pytest.raises(CaseError, match="cut short"):
            open_slide(path)
