"""Evidence as QuPath imports it: a file a slide, with a tile object for each tile and its scores as measurements."""

import hashlib
import json
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from slidescribe.cases.ids import fold
from slidescribe.files import write_text
from slidescribe.reports.fields import Json
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import Evidence, Status
from slidescribe.runs.records import Record

# Not plain ".geojson", which is what QuPath calls the annotations that a person drew on that slide.
_SUFFIX = ".evidence.geojson"
_NOT_IN_A_FILE_NAME = re.compile(r'^\.|[\x00-\x1f<>:"/\\|?*]')
# A file's name may have 255 bytes, with the digest and the suffix.
_LONGEST_NAME_BYTES = 220
_COUNTED_COLOUR = [0, 170, 110]
_DIGITS = 3


def file_names(slide_ids: list[str]) -> dict[str, str]:
    """Return a file name for each id. One that had to be changed gets a digest, so that no two are the same."""
    names: dict[str, str] = {}
    taken = set()
    for id in slide_ids:
        name = _NOT_IN_A_FILE_NAME.sub("_", id).encode()[:_LONGEST_NAME_BYTES].decode(errors="ignore")
        if name != id or fold(name) in taken:
            name += f"-{hashlib.sha256(id.encode()).hexdigest()[:8]}"
        taken.add(fold(name))
        names[id] = name + _SUFFIX
    return names


def write_geojson(path: Path, record: Record, evidence: Evidence, slide_index: int, origin_px: tuple[int, int]) -> None:
    """`origin_px` is the level-0 pixel that QuPath calls (0, 0): it crops a slide to the scanned area."""
    features = list(_tiles(record, evidence, slide_index, origin_px))
    write_text(path, json.dumps({"type": "FeatureCollection", "features": features}, separators=(",", ":")))


def _tiles(record: Record, evidence: Evidence, slide_index: int, origin_px: tuple[int, int]) -> Iterator[Json]:
    assert record.draft is not None and evidence.boxes_px is not None
    rows = np.flatnonzero(evidence.slide_index == slide_index)
    draft = "uncertain draft" if record.draft.status is Status.UNCERTAIN else "draft"
    if record.decision and record.written != record.draft.best_guess:
        draft = "overruled draft"
    # QuPath reads nothing of a collection but its objects.
    said_of_each = {"metadata": {"Warning": " ".join(record.cautions)}} if record.cautions else {}
    support = {f"Support for {term} ({draft})": scores[rows].tolist() for term, scores in evidence.support.items()}
    counted = {_counted_in(name, record.vocabulary): tiles[rows].tolist() for name, tiles in evidence.counted.items()}
    for row, (left, top, side) in enumerate((evidence.boxes_px[rows] - [*origin_px, 0]).tolist()):
        corners = [[left, top], [left + side, top], [left + side, top + side], [left, top + side], [left, top]]
        measurements = {name: round(float(values[row]), _DIGITS) for name, values in (support | counted).items()}
        properties: Json = {"objectType": "tile", "measurements": measurements, **said_of_each}
        if names := [name for name, tiles in counted.items() if tiles[row]]:
            # QuPath refuses a class that has a name and no colour.
            properties["classification"] = {"name": names[-1], "color": _COUNTED_COLOUR}
        yield {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [corners]}, "properties": properties}


def _counted_in(attribute: str, vocabulary: Vocabulary) -> str:
    return f"Counted in {vocabulary.attribute(attribute).label}"
