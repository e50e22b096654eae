"""Normalising ids for matching, and reading the patient and site from them."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from slidescribe.plugins import Registry

TIFF_SUFFIXES = frozenset({".btf", ".tf2", ".tf8", ".tif", ".tiff"})
UNSUPPORTED_FORMATS = {
    ".ims": "Imaris", ".jp2": "JPEG 2000", ".kfb": "KFBIO", ".lif": "Leica LAS", ".mds": "Motic",
    ".mdsx": "Motic", ".nd2": "Nikon", ".oir": "Olympus OIR", ".sdpc": "Sqray", ".tmap": "UNIC",
    ".zarr": "OME-Zarr", ".zvi": "AxioVision",
}  # fmt: skip
"""A search finds these too, so that each fails by name."""
OFTEN_CONVERTED_SUFFIXES = frozenset({".i2syntax", ".isyntax", ".qptiff", ".vsi", *UNSUPPORTED_FORMATS})
"""Few tools read these, so a converted copy often lies beside them."""
SLIDE_SUFFIXES = TIFF_SUFFIXES.union(
    OFTEN_CONVERTED_SUFFIXES,
    {".avs", ".bif", ".czi", ".dcm", ".dicom", ".mrxs", ".ndpi", ".scn", ".svs", ".svslide", ".vms", ".vmu"},
)
PICTURE_SUFFIXES = frozenset({".jpeg", ".jpg", ".png"})
READERS: Registry[type] = Registry("readers", type, {})
NAMED_IN_A_MESSAGE = 5

_CUT_FROM_IDS = SLIDE_SUFFIXES | PICTURE_SUFFIXES | {".ome", ".h5", ".pt"}
_TCGA_BARCODE = re.compile(r"TCGA-(?P<site>[A-Z0-9]{2})-[A-Z0-9]{4}(?![A-Z0-9])", re.IGNORECASE)
_REG_NAME = re.compile(r"PIT_(?P<site>\d+)_\d+(?=_\d+)", re.IGNORECASE)
_BREAKHIS_NAME = re.compile(r"SOB_[BM]_[A-Z]+-(?P<biopsy>\d\d-\d+)", re.IGNORECASE)


def plugin_readers() -> dict[str, type]:
    """The readers from other packages, by the suffixes of their files."""
    return {suffix.lower(): reader for reader in READERS.values() for suffix in getattr(reader, "suffixes", ())}


def slide_suffixes() -> frozenset[str]:
    """What a search takes for a slide, other packages' formats included."""
    return SLIDE_SUFFIXES.union(plugin_readers())


def fold(text: str) -> str:
    """The text without what retyping changes: letter case, spacing, full-width forms, and how accents are stored."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@lru_cache(maxsize=2**17)
def match_key(id: str) -> str:
    """Return the key that ids are matched by. It ignores a slide's suffix, letter case and spacing."""
    key = fold(id)
    while (dot := key.rfind(".")) > 0 and (key[dot:] in _CUT_FROM_IDS or key[dot:] in plugin_readers()):
        key = key[:dot]
    return key


def patient_of(id: str) -> str | None:
    """The patient in a public data set's name. REG names none, so its pieces are grouped by site and slide."""
    if patch := _BREAKHIS_NAME.match(id):
        return f"SOB-{patch['biopsy']}"
    match = _TCGA_BARCODE.match(id) or _REG_NAME.match(id)
    return match[0].upper() if match else None


def site_of(id: str) -> str | None:
    match = _TCGA_BARCODE.match(id) or _REG_NAME.match(id)
    return match["site"].upper() if match else None


def name_some(ids: Iterable[str]) -> str:
    """The first few ids for a message, and how many more there are."""
    every = list(ids)
    named, more = ", ".join(every[:NAMED_IN_A_MESSAGE]), len(every) - NAMED_IN_A_MESSAGE
    return f"{named} and {more:,} more" if more > 0 else named
