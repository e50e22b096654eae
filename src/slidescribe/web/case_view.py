"""The JSON that the page shows for one case: its draft, decisions, slides and heat maps."""

from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import CaseError
from slidescribe.reports.fields import Json
from slidescribe.reports.words import capitalised
from slidescribe.runs.draft import Draft, Evidence
from slidescribe.runs.reviews import Decision
from slidescribe.web.editor import form_of_text
from slidescribe.web.pyramid import TILE_PX
from slidescribe.web.session import RunSnapshot, draft_hash
from slidescribe.web.slide_cache import SlideCache
from slidescribe.web.worklist import priority_of, row_state

_BEST_TILES = 12
_MIN_BEST_TILE_PERCENT = 10
_ALWAYS_SHOWN = {"id", "status", "report", "reason", "trained_on", "warnings"}
_HIDDEN_IF_WITHHELD = {"confidence", "cancer_probability", "measurements", "alternatives", "similar_cases"}


def case_view(snapshot: RunSnapshot, draft: Draft, history: list[Decision]) -> Json:
    """Describe a draft and its decisions. A withheld draft's best guess is left out."""
    vocabulary, case = snapshot.run.vocabulary, snapshot.run.cases[draft.id]
    row = row_state(draft, history[-1] if history else None, vocabulary)
    signed = history[-1].report if history else None
    best_guess = None if draft.is_withheld else draft.best_guess
    shown = _ALWAYS_SHOWN if draft.is_withheld else _ALWAYS_SHOWN | _HIDDEN_IF_WITHHELD
    return draft.model_dump(mode="json", include=shown) | {
        "draft_hash": draft_hash(draft),
        "priority": priority_of(draft, vocabulary),
        "row": row,
        "patient": case.patient if case.patient != case.id else None,
        "organ": case.organ,
        "procedure": case.procedure,
        "best_guess": form_of_text(best_guess, vocabulary) if best_guess else None,
        "signed": signed,
        "history": [asdict(decision) for decision in history],
    }


def tissue_view(snapshot: RunSnapshot, draft: Draft) -> Json:
    """The case's slides with their tiles, and a layer of tile scores for each finding and measured quantity."""
    evidence = None if draft.is_withheld else snapshot.run.evidence(draft.id)
    slides = [_slide(source.id, snapshot.slide_cache) for source in snapshot.run.cases[draft.id].sources]
    if evidence is None:
        return {"slides": slides, "layers": []}
    layers = [_layer("support", term, capitalised(term), scores) for term, scores in evidence.support.items()]
    for name, tiles in evidence.counted.items():
        row = snapshot.run.vocabulary.attribute(name)
        whole = f" of {len(tiles):,}" if row.share_of == "specimen" else ""
        layer = _layer("counted", name, capitalised(row.label), tiles.astype(np.float32))
        layers.append(layer | {"tally": f"Tiles: {tiles.sum():,}{whole}"})
    _place_tiles(slides, evidence)
    return {"slides": slides, "layers": layers}


def _slide(slide_id: str, slide_cache: SlideCache) -> Json:
    try:
        pyramid = slide_cache.pyramid(slide_id)
    except CaseError as error:
        return {"id": slide_id, "picture": None, "error": str(error)}
    width, height = pyramid.slide.size_px
    picture = {"width": width, "height": height, "tile_px": TILE_PX, "coarsest": pyramid.coarsest}
    return {"id": slide_id, "picture": picture | {"mpp": slide_cache.mpp(slide_id)}}


def _layer(kind: str, name: str, label: str, scores: NDArray[np.float32]) -> Json:
    percents = np.rint(100 * np.nan_to_num(scores)).astype(np.int64)
    best = np.argsort(-scores, kind="stable")[:_BEST_TILES]
    best = best[percents[best] >= _MIN_BEST_TILE_PERCENT]
    return {"kind": kind, "name": name, "label": label, "percents": percents.tolist(), "best": best.tolist()}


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
