"""Which reader opens a file. Each is imported when a file needs it, since the libraries are slow to load."""

from contextlib import suppress
from pathlib import Path

from slidescribe.cases.ids import TIFF_SUFFIXES, UNSUPPORTED_FORMATS, plugin_readers
from slidescribe.errors import CaseError
from slidescribe.slides.readers.faults import UnsupportedError
from slidescribe.slides.readers.openslide import open_with_openslide, vendor_of
from slidescribe.slides.readers.tiff import TiffReader
from slidescribe.slides.scene import SlideFile

_TIFF, _PNG, _JPEG = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"), b"\x89PNG", b"\xff\xd8\xff"
_DICOM_AT, _DICOM = 128, b"DICM"


def open_file(path: Path) -> SlideFile:
    suffix = path.suffix.lower()
    if reader := plugin_readers().get(suffix):
        from slidescribe.slides.readers.plugin import open_with_plugin

        return open_with_plugin(path, reader)
    if suffix in UNSUPPORTED_FORMATS:
        raise UnsupportedError(f"The {UNSUPPORTED_FORMATS[suffix]} format ({suffix})")
    if suffix in (".vsi", ".isyntax", ".i2syntax"):
        from slidescribe.slides.readers.fastslide import open_vsi, open_with_fastslide

        return open_vsi(path) if suffix == ".vsi" else open_with_fastslide(path)

    with path.open("rb") as file:
        head = file.read(_DICOM_AT + len(_DICOM))
    # A file may be both DICOM and TIFF, and then its name decides.
    if head[_DICOM_AT:] == _DICOM and not (head.startswith(_TIFF) and suffix in TIFF_SUFFIXES):
        from slidescribe.slides.readers.dicom import open_dicom

        return open_dicom(path)
    vendor = vendor_of(path)
    if head.startswith(_TIFF) and vendor in (None, "generic-tiff"):
        # Reading plain TIFF directly is much faster, and OpenSlide takes neither strips nor a mislabelled colour space.
        return TiffReader(path).file
    if vendor in ("aperio", "leica"):
        return _open_scanner_tiff(path, vendor)
    if vendor:
        return _open_scanner_file(path, vendor)
    if head.startswith((_PNG, _JPEG)):
        from slidescribe.slides.readers.picture import open_picture

        return open_picture(path, is_png=head.startswith(_PNG))
    raise CaseError(
        "The file is not a slide in a supported format, or a part of it is missing. "
        "Copy it again with any files that belong to it, or export it as TIFF."
    )


def _open_scanner_tiff(path: Path, vendor: str) -> SlideFile:
    """OpenSlide decodes JPEG 2000 faster and places Leica's scenes on the glass, but it reads no z-stack or Versa."""
    try:
        reader = TiffReader(path)
    except CaseError:
        if vendor == "aperio":
            raise
        return open_with_openslide(path)
    if not reader.has_focal_planes and not (vendor == "aperio" and reader.is_jpeg):
        with suppress(CaseError):
            file = open_with_openslide(path)
            reader.close()
            return file
    return reader.file


def _open_scanner_file(path: Path, vendor: str) -> SlideFile:
    try:
        return open_with_openslide(path)
    except CaseError:
        if vendor not in ("zeiss", "ventana"):
            raise
    from slidescribe.slides.readers.fastslide import open_with_fastslide

    return open_with_fastslide(path)
