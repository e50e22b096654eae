"""A colour profile without its text. Scanners put their model, serial number and date of calibration there."""

import struct

from slidescribe.errors import CaseError

_HEADER_BYTES, _ENTRY = 128, struct.Struct(">4sII")
# Version, class, colour spaces; the magic word; rendering intent and illuminant. Not the date, makers or device.
_KEPT_OF_HEADER = (slice(8, 24), slice(36, 40), slice(64, 80))
_COLOUR_TAGS = {b"wtpt", b"bkpt", b"chad", b"chrm", b"lumi", b"gamt", b"cicp", b"kTRC"}
_COLOUR_TAGS |= {colour + part for colour in (b"r", b"g", b"b") for part in (b"XYZ", b"TRC")}
_COLOUR_TAGS |= {b"%s%d" % (way, intent) for way in (b"A2B", b"B2A", b"D2B", b"B2D") for intent in range(4)}
_NUMERIC_TYPES = {b"XYZ ", b"curv", b"para", b"sf32", b"chrm", b"cicp", b"mft1", b"mft2", b"mAB ", b"mBA ", b"mpet"}
# The two texts that every profile must have.
_DESCRIPTION, _COPYRIGHT = "Slide colours", "See the data card"


def without_text(profile: bytes) -> bytes:
    """A profile that converts colours just as this one does, built from its numbers alone."""
    tags = _texts(version=profile[8:9]) | _colour_tags(profile)
    header = bytearray(_HEADER_BYTES)
    for part in _KEPT_OF_HEADER:
        header[part] = profile[part]
    table, body = struct.pack(">I", len(tags)), b""
    body_start = _HEADER_BYTES + len(table) + _ENTRY.size * len(tags)
    # Tags often share one large table.
    offsets: dict[bytes, int] = {}
    for name, content in tags.items():
        if content not in offsets:
            offsets[content] = body_start + len(body)
            body += content + bytes(-len(content) % 4)
        table += _ENTRY.pack(name, offsets[content], len(content))
    struct.pack_into(">I", header, 0, body_start + len(body))
    return bytes(header) + table + body


def _colour_tags(profile: bytes) -> dict[bytes, bytes]:
    start = _HEADER_BYTES + 4
    end = start + _ENTRY.size * int.from_bytes(profile[_HEADER_BYTES:start])
    if profile[36:40] != b"acsp" or end > len(profile):
        raise CaseError("The colour profile is damaged, and was left out.")
    entries = (entry for entry in _ENTRY.iter_unpack(profile[start:end]) if entry[0] in _COLOUR_TAGS)
    return {name: profile[at : at + size] for name, at, size in entries if profile[at : at + 4] in _NUMERIC_TYPES}


def _texts(version: bytes) -> dict[bytes, bytes]:
    if version >= b"\x04":
        return {b"desc": _localised(_DESCRIPTION), b"cprt": _localised(_COPYRIGHT)}
    # A version 2 description ends in room for a Unicode and a Macintosh spelling.
    description = struct.pack(">4s4xI", b"desc", len(_DESCRIPTION) + 1) + _DESCRIPTION.encode() + bytes(79)
    return {b"desc": description, b"cprt": b"text" + bytes(4) + _COPYRIGHT.encode() + bytes(1)}


def _localised(text: str) -> bytes:
    encoded = text.encode("utf-16-be")
    return struct.pack(">4s4xII4sII", b"mluc", 1, 12, b"enUS", len(encoded), 28) + encoded
