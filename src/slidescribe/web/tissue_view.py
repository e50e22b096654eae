"""The JSON that the page draws a case's tissue from: its slides, their tiles, and layers of tile scores."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import CaseError
from slidescribe.reports.fields import Json
from slidescribe.reports.vocabulary import Severity, Vocabulary
from slidescribe.reports.words import capitalised
from slidescribe.runs.draft import PLAUSIBLE_CANCER, Draft, Evidence
from slidescribe.web.pyramid import TILE_PX
from slidescribe.web.slide_cache import SlideCache

BEST_TILES = 12
_STRONG_PERCENT = 50
_MIN_BEST_TILE_PERCENT = 10


def tissue_view(
    slide_ids: Sequence[str], slide_cache: SlideCache, tiles: Evidence | None = None, layers: Sequence[Json] = ()
) -> Json:
    """`tiles` says where the rows of the layers lie."""
    slides = [_slide(slide_id, slide_cache) for slide_id in slide_ids]
    if tiles:
        for layer in layers:
            strong = tiles.slide_index[np.array(layer["percents"]) >= _STRONG_PERCENT]
            layer["strong_tiles"] = np.bincount(strong, minlength=len(slides)).tolist()
        _place_tiles(slides, tiles)
    return {"slides": slides, "layers": layers}


def evidence_layers(draft: Draft, evidence: Evidence, vocabulary: Vocabulary) -> list[Json]:
    """Return a layer for each finding and measured quantity.

    The page opens on the first, which is a cancer's wherever that is plausible. A case opens bare on a finding that is
    no neoplasm, or a slide with no tumor would be as yellow as one that is full of it.
    """
    organ = draft.fields.organ if draft.fields else None
    is_plausible = (draft.cancer_probability or 0) >= PLAUSIBLE_CANCER
    severities = {name: vocabulary.term(name, organ).severity for name in evidence.support}
    layers = [
        layer_of("support", name, capitalised(name), evidence.support[name])
        | {"is_relative": evidence.is_relative, "opens_bare": severities[name] is Severity.NON_NEOPLASTIC}
        for name in sorted(severities, key=lambda name: not (is_plausible and severities[name] >= Severity.IN_SITU))
    ]
    for name, tiles in evidence.counted.items():
        row = vocabulary.attribute(name)
        whole = f" of {len(tiles):,}" if row.share_of == "specimen" else ""
        layer = layer_of("counted", name, capitalised(row.label), tiles.astype(np.float32))
        layers.append(layer | {"tally": f"Tiles: {tiles.sum():,}{whole}"})
    return layers


def layer_of(kind: str, name: str, label: str, scores: NDArray[np.float32]) -> Json:
    percents = np.rint(100 * np.nan_to_num(scores)).astype(np.int64)
    best = np.argsort(-scores, kind="stable")[:BEST_TILES]
    best = best[percents[best] >= _MIN_BEST_TILE_PERCENT]
    return {"kind": kind, "name": name, "label": label, "percents": percents.tolist(), "best": best.tolist()}


def _slide(slide_id: str, slide_cache: SlideCache) -> Json:
    try:
        pyramid = slide_cache.pyramid(slide_id)
    except CaseError as error:
        return {"id": slide_id, "picture": None, "error": str(error)}
    width, height = pyramid.slide.size_px
    picture = {"width": width, "height": height, "tile_px": TILE_PX, "coarsest": pyramid.coarsest}
    return {"id": slide_id, "picture": picture | {"mpp": slide_cache.mpp(slide_id)}}


def _place_tiles(slides: list[Json], evidence: Evidence) -> None:
    """Add to each slide its `first_tile` (a row of every layer) and its `boxes` (left, top, side, flattened)."""
    for index, slide in enumerate(slides):
        rows = np.flatnonzero(evidence.slide_index == index)
        if evidence.boxes_px is None or not len(rows):
            continue
        boxes, picture = evidence.boxes_px[rows], slide["picture"]
        if picture and (boxes[:, :2].max(axis=0) >= [picture["width"], picture["height"]]).any():
            slide["picture"] = None
            slide["error"] = "The slide of this name is smaller than the one that was drafted, so it is not shown."
        slide |= {"first_tile": int(rows[0]), "boxes": boxes.ravel().tolist()}
