import itertools

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from pydicom.encaps import encapsulate
from pydicom.uid import JPEGBaseline8Bit, VLWholeSlideMicroscopyImageStorage, generate_uid

from slidescribe.cases.case import Source
from slidescribe.slides.phantoms import draw_biopsy, write_slide
from slidescribe.slides.slide import open_slide
from slidescribe.slides.survey import TileSpec, survey_slide


@pytest.fixture(scope="session")
def biopsy():
    """1280 by 1024 pixels, of which the tissue takes the middle 960 by 704."""
    pixels = draw_biopsy("crypts", (960, 704)).pixels
    pixels.flags.writeable = False
    return pixels


@pytest.fixture(scope="session")
def survey_file():
    def survey(path, fallback_mpp=None, table_mpp=None):
        with open_slide(path) as slide:
            return survey_slide(slide, Source(path.name, path, table_mpp), TileSpec(), fallback_mpp)

    return survey


@pytest.fixture
def survey_pixels(tmp_path, survey_file):
    return lambda pixels, mpp=0.5: survey_file(write_slide(tmp_path / "drawn.tiff", pixels.astype(np.uint8), mpp))


@pytest.fixture(scope="session")
def clean(biopsy, survey_file, tmp_path_factory):
    return survey_file(write_slide(tmp_path_factory.mktemp("clean") / "clean.tiff", biopsy))


@pytest.fixture(scope="session")
def damage():
    """Overwrite the start of some stored tiles of a TIFF with zeros."""

    def overwrite(path, indices, level=0):
        with tifffile.TiffFile(path) as tiff:
            offsets = tiff.series[0].levels[level].keyframe.dataoffsets
        with path.open("r+b") as file:
            for index in indices:
                file.seek(offsets[index])
                file.write(bytes(200))
        return path

    return overwrite


def dataset(**elements):
    made = pydicom.Dataset()
    made.update(elements)
    return made


def ycbcr_jpeg(tile):
    return imagecodecs.jpeg8_encode(tile, level=90, subsampling="422")


@pytest.fixture(scope="session")
def write_dicom():
    """Write one level of a DICOM slide, in frames of 256 pixels. `pixels` may be a stack of focal planes.

    `frames` chooses among the frames, `pack` wraps them, and the other keywords are the file's elements.
    """

    def write(path, pixels, series, mpp=0.5, bad_frames=(), encode=ycbcr_jpeg, syntax=JPEGBaseline8Bit, **options):
        planes = pixels.reshape(-1, *pixels.shape[-3:])
        _, height, width, _ = planes.shape
        planes = np.pad(planes, ((0, 0), (0, -height % 256), (0, -width % 256), (0, 0)), "edge")
        corners = list(itertools.product(range(0, height, 256), range(0, width, 256)))
        frames = [bytes(encode(plane[y : y + 256, x : x + 256].copy())) for plane in planes for y, x in corners]
        frames = [bytes(len(frame)) if n in bad_frames else frame for n, frame in enumerate(frames)]
        frames = [frames[n] for n in options.pop("frames", range(len(frames)))]
        image = dataset(
            SOPClassUID=VLWholeSlideMicroscopyImageStorage,
            SOPInstanceUID=generate_uid(entropy_srcs=[str(path)]),
            SeriesInstanceUID=generate_uid(entropy_srcs=[series]),
            ImageType=["ORIGINAL", "PRIMARY", "VOLUME", "NONE"],
            DimensionOrganizationType="TILED_FULL",
            TotalPixelMatrixColumns=width,
            TotalPixelMatrixRows=height,
            TotalPixelMatrixFocalPlanes=len(planes),
            Rows=256,
            Columns=256,
            NumberOfFrames=len(frames),
            SamplesPerPixel=3,
            PhotometricInterpretation="YBR_FULL_422",
            PlanarConfiguration=0,
            BitsAllocated=8,
            BitsStored=8,
            HighBit=7,
            PixelRepresentation=0,
            SharedFunctionalGroupsSequence=[dataset(PixelMeasuresSequence=[dataset(PixelSpacing=[mpp / 1000] * 2)])],
        )
        image.add_new("PixelData", "OB", options.pop("pack", encapsulate if syntax.is_compressed else b"".join)(frames))
        image.update(options)
        image.file_meta = pydicom.dataset.FileMetaDataset(dataset(TransferSyntaxUID=syntax))
        path.parent.mkdir(parents=True, exist_ok=True)
        image.save_as(path, enforce_file_format=True)
        return path

    return write


@pytest.fixture(scope="session")
def blurred(biopsy):
    return cv2.GaussianBlur(biopsy, (0, 0), 4)


@pytest.fixture(scope="session")
def other_biopsy():
    """Of the same size as `biopsy`, with about as much tissue."""
    return draw_biopsy("adenoma", (960, 704), seed=1).pixels


@pytest.fixture(scope="session")
def assert_reads_as(clean, survey_file):
    """The file is adequate, shows these pixels at its origin, and has so many times the tissue of `biopsy`."""

    def check(path, pixels, times=1, mpp=None):
        with open_slide(path) as slide:
            read = slide.read_region(201, 333, 500, 300, (500, 300))
        assert np.abs(read.astype(int) - pixels[333:633, 201:701]).mean() < 7
        survey = survey_file(path, mpp)
        assert (survey.status, survey.mpp) == ("ok", 0.5)
        assert survey.tissue_mm2 == pytest.approx(times * clean.tissue_mm2, rel=0.06)
        return survey

    return check
