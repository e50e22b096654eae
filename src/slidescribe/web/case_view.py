"""All that the page shows of one case."""

from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import CaseError
from slidescribe.reports.fields import Json
from slidescribe.reports.words import capitalised
from slidescribe.runs.draft import Draft, Evidence
from slidescribe.runs.reviews import Decision
from slidescribe.web.desk import OpenRun, edition_of
from slidescribe.web.editor import form_of_text
from slidescribe.web.pyramid import TILE_PX
from slidescribe.web.shelf import Shelf
from slidescribe.web.worklist import decided, need_of

_BEST_TILES = 12
_WORTH_A_LOOK_PERCENT = 10
_SAID_OF_ANY_DRAFT = {"id", "status", "report", "reason", "trained_on", "warnings"}
_SAID_OF_A_DIAGNOSIS = {"confidence", "cancer_probability", "measurements", "alternatives", "similar_cases"}


def case_view(open_run: OpenRun, draft: Draft, history: list[Decision]) -> Json:
    """A withheld draft's best guess never reaches the page."""
    vocabulary, case = open_run.run.vocabulary, open_run.run.cases[draft.id]
    row = decided(draft, history[-1] if history else None, vocabulary)
    signed = history[-1].report if history else None
    best_guess = None if draft.is_withheld else draft.best_guess
    told = _SAID_OF_ANY_DRAFT if draft.is_withheld else _SAID_OF_ANY_DRAFT | _SAID_OF_A_DIAGNOSIS
    return draft.model_dump(mode="json", include=told) | {
        "edition": edition_of(draft),
        "need": need_of(draft, vocabulary),
        "row": row,
        "patient": case.patient if case.patient != case.id else None,
        "organ": case.organ,
        "procedure": case.procedure,
        "best_guess": form_of_text(best_guess, vocabulary) if best_guess else None,
        "signed": signed,
        "history": [asdict(decision) for decision in history],
    }


def tissue_view(open_run: OpenRun, draft: Draft) -> Json:
    """The case's slides with their tiles, and a layer of tile scores for each finding and measured quantity."""
    evidence = None if draft.is_withheld else open_run.run.evidence(draft.id)
    slides = [_slide(source.id, open_run.shelf) for source in open_run.run.cases[draft.id].sources]
    if evidence is None:
        return {"slides": slides, "layers": []}
    layers = [_layer("support", term, capitalised(term), scores) for term, scores in evidence.support.items()]
    for name, tiles in evidence.counted.items():
        row = open_run.run.vocabulary.attribute(name)
        whole = f" of {len(tiles):,}" if row.share_of == "specimen" else ""
        layer = _layer("counted", name, capitalised(row.label), tiles.astype(np.float32))
        layers.append(layer | {"tally": f"Tiles: {tiles.sum():,}{whole}"})
    _place_tiles(slides, evidence)
    return {"slides": slides, "layers": layers}


def _slide(slide_id: str, shelf: Shelf) -> Json:
    try:
        pyramid = shelf.pyramid(slide_id)
    except CaseError as error:
        return {"id": slide_id, "picture": None, "why_not": str(error)}
    width, height = pyramid.slide.size_px
    picture = {"width": width, "height": height, "tile_px": TILE_PX, "coarsest": pyramid.coarsest}
    return {"id": slide_id, "picture": picture | {"mpp": shelf.mpp(slide_id)}}


def _layer(kind: str, name: str, label: str, scores: NDArray[np.float32]) -> Json:
    percents = np.rint(100 * np.nan_to_num(scores)).astype(np.int64)
    best = np.argsort(-scores, kind="stable")[:_BEST_TILES]
    best = best[percents[best] >= _WORTH_A_LOOK_PERCENT]
    return {"kind": kind, "name": name, "label": label, "percents": percents.tolist(), "best": best.tolist()}


def _place_tiles(slides: list[Json], evidence: Evidence) -> None:
    """A slide's tiles are the rows of each layer from `first_tile` on, and `boxes` has three numbers for each."""
    for index, slide in enumerate(slides):
        rows = np.flatnonzero(evidence.slide_index == index)
        if evidence.boxes_px is None or not len(rows):
            continue
        boxes, picture = evidence.boxes_px[rows], slide["picture"]
        if picture and (boxes[:, :2].max(axis=0) >= [picture["width"], picture["height"]]).any():
            slide["picture"] = None
            slide["why_not"] = "The slide of this name is smaller than the one that was drafted, so it is not shown."
        slide |= {"first_tile": int(rows[0]), "boxes": boxes.ravel().tolist()}
