"""Scanners' own containers, and pictures, written here with just the parts that a reader needs."""

import itertools
import struct

import cv2
import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image

from slidescribe.errors import CaseError
from slidescribe.slides.phantoms import write_slide
from slidescribe.slides.slide import open_slide

JPEG = {"tile": (256, 256), "compression": "jpeg", "compressionargs": {"level": 95}, "metadata": None}


@pytest.mark.parametrize("direction", ["RIGHT", "LEFT"])
def test_ventana_tiles_are_stitched(direction, biopsy, assert_reads_as, tmp_path):
    overlap, columns, rows = 32, 6, 4
    wide = np.pad(biopsy, ((0, 0), (0, 256), (0, 0)), "edge")
    stored = np.hstack([wide[:, left : left + 256] for left in range(0, columns * (256 - overlap), 256 - overlap)])
    joint = '<TileJointInfo Direction="{}" Tile1="{}" Tile2="{}" OverlapX="{}" OverlapY="0" '
    joint += 'FlagJoined="1" Confidence="100"/>'
    joints = [joint.format(direction, n, n + 1, overlap) for n in range(1, columns)] + [joint.format("UP", 6, 7, 0)]
    stitching = (
        f'<EncodeInfo><SlideStitchInfo><ImageInfo AOIScanned="1" NumCols="{columns}" NumRows="{rows}" Width="256" '
        f'Height="256" Pos-X="0" Pos-Y="0">{"".join(joints)}</ImageInfo></SlideStitchInfo>'
        '<AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    with tifffile.TiffWriter(tmp_path / "a.bif", bigtiff=True) as tiff:
        for pixels, description, xmp in (
            (biopsy[::8, ::8], "Label_Image", '<iScan Magnification="20" ScanRes="0.5"/>'),
            (stored, "level=0 mag=20 quality=95", stitching),
        ):
            tiff.write(pixels, description=description, extratags=[(700, 1, len(xmp), xmp.encode())], **JPEG)
    assert_reads_as(tmp_path / "a.bif", biopsy)


def write_leica(path, *images):
    """Each image is its focal planes, its nanometres a pixel and its objective. None covers the whole glass."""
    xml, pages = "", []
    for number, (planes, nm, objective) in enumerate(images, 1):
        height, width, _ = planes[0].shape
        size = f'sizeX="{width}" sizeY="{height}"'
        dimensions = "".join(f'<dimension {size} r="0" z="{z}" ifd="{len(pages) + z}"/>' for z in range(len(planes)))
        xml += (
            f'<image><pixels {size}>{dimensions}</pixels><view sizeX="{width * nm}" sizeY="{height * nm}" '
            f'offsetX="{number}000000" offsetY="0"/><scanSettings><objectiveSettings><objective>{objective}'
            "</objective></objectiveSettings><illuminationSettings><illuminationSource>brightfield"
            "</illuminationSource></illuminationSettings></scanSettings></image>"
        )
        pages += planes
    xml = (
        '<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="26000000" sizeY="76000000">{xml}</collection></scn>'
    )
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for number, pixels in enumerate(pages):
            tiff.write(pixels, description=None if number else xml, **JPEG)
    return path


def test_leica_versa_with_two_scenes_and_a_z_stack(biopsy, blurred, other_biopsy, assert_reads_as, tmp_path):
    macro = [np.tile(other_biopsy, (2, 1, 1))], 16_000, 0.6
    path = write_leica(tmp_path / "a.scn", macro, ([blurred, biopsy], 500, 20), ([other_biopsy], 500, 20))
    assert_reads_as(path, biopsy, times=2)


def write_czi(path, blocks):
    """Each block is its pixels, left edge, scene and focal plane. All are JPEG XR."""

    def segment(name, body):
        body += bytes(-len(body) % 32)
        return name.ljust(16, b"\0") + struct.pack("<qq", len(body), len(body)) + body

    data, entries, first_at = b"", b"", 544
    for pixels, left, scene, plane in blocks:
        spans = {
            b"X": (left, pixels.shape[1]),
            b"Y": (0, len(pixels)),
            b"S": (scene, 1),
            b"Z": (plane, 1),
            b"C": (0, 1),
        }
        entry = struct.pack("<2siqii6xi", b"DV", 3, first_at + len(data), 0, 4, len(spans))
        entry += b"".join(struct.pack("<4siifi", axis, at, size, 0, size) for axis, (at, size) in spans.items())
        coded = bytes(imagecodecs.jpegxr_encode(pixels, level=0.95))
        data += segment(b"ZISRAWSUBBLOCK", (struct.pack("<8xq", len(coded)) + entry).ljust(256, b"\0") + coded)
        entries += entry
    scaling = "".join(f'<Distance Id="{axis}"><Value>5e-7</Value></Distance>' for axis in "XY")
    xml = f"<ImageDocument><Metadata><Scaling><Items>{scaling}</Items></Scaling></Metadata></ImageDocument>".encode()
    metadata = segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml)
    directory = segment(b"ZISRAWDIRECTORY", struct.pack("<i124x", len(blocks)) + entries)
    places = first_at + len(data) + len(metadata), first_at + len(data)
    header = segment(b"ZISRAWFILE", struct.pack("<i48xqq", 1, *places).ljust(512, b"\0"))
    path.write_bytes(header + data + metadata + directory)
    return path


def test_zeiss_jpeg_xr_with_two_scenes_and_a_z_stack(biopsy, blurred, other_biopsy, assert_reads_as, tmp_path):
    blocks = [(blurred, 0, 0, 0), (biopsy, 0, 0, 1), (other_biopsy, 9000, 1, 0)]
    path = write_czi(tmp_path / "a.czi", blocks)
    assert_reads_as(path, biopsy, times=2)
    path.write_bytes(path.read_bytes()[:100_000])
    with pytest.raises(CaseError, match="cut short"):
        open_slide(path)


def write_stack(vsi, number, pixels):
    """One image in the folder beside a .vsi file."""
    tiles, table, first_at = b"", b"", 64 + 232
    for row, column in itertools.product(range(len(pixels) // 256), range(pixels.shape[1] // 256)):
        coded = imagecodecs.jpeg8_encode(pixels[256 * row :, 256 * column :][:256, :256].copy(), level=95)
        table += struct.pack("<5IQI4x", 4, column, row, 0, 0, first_at + len(tiles), len(coded))
        tiles += coded
    outer = struct.pack("<4s3IQI4xQI20x", b"SIS", 64, 2, 4, 64, 228, first_at + len(tiles), len(table) // 36)
    inner = struct.pack("<4s9I68x3B", b"ETS", 0x30003, 2, 3, 4, 2, 95, 256, 256, 1, 255, 255, 255).ljust(232, b"\0")
    path = vsi.with_name(f"_{vsi.stem}_") / f"stack{number}" / "frame_t.ets"
    path.parent.mkdir(parents=True)
    path.write_bytes(outer + inner + tiles + table)
    return path


def test_olympus_scans_are_read_and_never_the_overview(biopsy, other_biopsy, assert_reads_as, tmp_path):
    vsi = write_slide(tmp_path / "a.tif", other_biopsy).rename(tmp_path / "a.vsi")
    with pytest.raises(CaseError, match="_a_, is not beside it"):
        open_slide(vsi)
    write_stack(vsi, 1, np.tile(other_biopsy, (2, 1, 1)))
    with pytest.raises(CaseError, match="only an overview"):
        open_slide(vsi)
    write_stack(vsi, 10001, biopsy)
    last = write_stack(vsi, 10004, other_biopsy)
    assert_reads_as(vsi, biopsy, times=2, mpp=0.5)
    last.write_bytes(last.read_bytes()[:-500])
    with pytest.raises(CaseError, match="cut short"):
        open_slide(vsi)


@pytest.mark.parametrize("name", ["a.kfb", "a.SDPC"])
def test_an_unsupported_format_says_what_to_export(name, tmp_path):
    (tmp_path / name).write_text("a scan")
    with pytest.raises(CaseError, match=r"format \(\.\w+\) is unsupported\. Export it"):
        open_slide(tmp_path / name)


def with_transparent_glass(path, pixels):
    tissue = (pixels != pixels[0, 0]).any(axis=2, keepdims=True)
    tissue[300:700, 150:750] = True
    Image.fromarray(np.dstack([pixels * tissue, tissue * np.uint8(255)])).save(path)


PICTURES = {
    "plain.png": lambda path, pixels: Image.fromarray(pixels).save(path, dpi=(600, 600), compress_level=1),
    "twelve bits.png": lambda path, pixels: cv2.imwrite(str(path), pixels[..., ::-1].astype(np.uint16) << 4),
    "transparent.png": with_transparent_glass,
    "progressive.JPG": lambda path, pixels: Image.fromarray(pixels).save(path, quality=95, progressive=True),
    "cmyk.jpeg": lambda path, pixels: Image.fromarray(pixels).convert("CMYK").save(path, quality=95),
}


@pytest.mark.parametrize("name", PICTURES)
def test_a_picture_is_read_at_a_scale_that_is_given(name, biopsy, assert_reads_as, survey_file, tmp_path):
    PICTURES[name](path := tmp_path / name, biopsy)
    assert_reads_as(path, biopsy, mpp=0.5)
    with pytest.raises(CaseError, match="--mpp"):
        survey_file(path)
    path.write_bytes(path.read_bytes()[:20_000])
    with pytest.raises(CaseError, match="cut short"):
        open_slide(path)
