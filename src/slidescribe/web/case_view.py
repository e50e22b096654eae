"""The JSON that the page shows for one case: its draft, decisions, slides and heat maps."""

from dataclasses import asdict

import numpy as np
from numpy.typing import NDArray

from slidescribe.errors import CaseError
from slidescribe.reports.fields import Json
from slidescribe.reports.render import render
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Severity, Vocabulary
from slidescribe.reports.words import capitalised
from slidescribe.runs.draft import PLAUSIBLE_CANCER, Draft, Evidence
from slidescribe.runs.reviews import Decision, Verdict
from slidescribe.web.editor import form_of_text
from slidescribe.web.pyramid import TILE_PX
from slidescribe.web.session import RunSnapshot, draft_hash
from slidescribe.web.slide_cache import SlideCache
from slidescribe.web.worklist import row_state

_BEST_TILES = 12
_STRONG_PERCENT = 50
_MIN_BEST_TILE_PERCENT = 10
_ALWAYS_SHOWN = {"id", "status", "report", "reason", "trained_on", "warnings"}
_HIDDEN_IF_WITHHELD = {"confidence", "cancer_probability", "measurements", "alternatives", "similar_cases"}


def case_view(snapshot: RunSnapshot, draft: Draft, history: list[Decision]) -> Json:
    """Describe a draft and its decisions. A withheld draft's best guess is left out.

    Every report that a correction can start from comes with its form, so that the editor opens with no request.
    """
    vocabulary, case = snapshot.run.vocabulary, snapshot.run.cases[draft.id]
    row = row_state(draft, history[-1] if history else None, vocabulary)
    signed = history[-1].report if row["verdict"] else None
    undone = history[-2] if len(history) > 1 and history[-1].verdict is Verdict.REOPENED else None
    best_guess = None if draft.is_withheld else draft.best_guess
    start = signed or (undone.report if undone and undone.verdict is Verdict.CORRECTED else None) or best_guess
    shown = _ALWAYS_SHOWN if draft.is_withheld else _ALWAYS_SHOWN | _HIDDEN_IF_WITHHELD
    view = draft.model_dump(mode="json", include=shown)
    for alternative in view.get("alternatives", ()):
        alternative["form"] = form_of_text(alternative["report"], vocabulary)
    return view | {
        "draft_hash": draft_hash(draft),
        "row": row,
        "patient": case.patient if case.patient != case.id else None,
        "best_guess": form_of_text(best_guess, vocabulary) if best_guess else None,
        "start": form_of_text(start or render(Report(case.organ, case.procedure, ()), vocabulary), vocabulary),
        "signed": signed,
        "undone": undone and asdict(undone),
        "history": [asdict(decision) for decision in history],
    }


def tissue_view(snapshot: RunSnapshot, draft: Draft) -> Json:
    """Describe the case's slides and tiles, and a layer of tile scores for each finding and measured quantity."""
    evidence = None if draft.is_withheld else snapshot.run.evidence(draft.id)
    slides = [_slide(source.id, snapshot.slide_cache) for source in snapshot.run.cases[draft.id].sources]
    if evidence is None:
        return {"slides": slides, "layers": []}
    vocabulary = snapshot.run.vocabulary
    layers = _support_layers(draft, evidence, vocabulary)
    for name, tiles in evidence.counted.items():
        row = vocabulary.attribute(name)
        whole = f" of {len(tiles):,}" if row.share_of == "specimen" else ""
        layer = _layer("counted", name, capitalised(row.label), tiles.astype(np.float32))
        layers.append(layer | {"tally": f"Tiles: {tiles.sum():,}{whole}"})
    for layer in layers:
        strong = evidence.slide_index[np.array(layer["percents"]) >= _STRONG_PERCENT]
        layer["strong_tiles"] = np.bincount(strong, minlength=len(slides)).tolist()
    _place_tiles(slides, evidence)
    return {"slides": slides, "layers": layers}


def _support_layers(draft: Draft, evidence: Evidence, vocabulary: Vocabulary) -> list[Json]:
    """Return a heat map for each finding. The page opens on the first, which is cancer's wherever that is plausible."""
    organ = draft.fields.organ if draft.fields else None
    layers = []
    for name, scores in evidence.support.items():
        term = vocabulary.term(name, organ)
        facts = {"is_cancer": term.severity >= Severity.IN_SITU, "is_neoplasm": term.severity >= Severity.BENIGN}
        layers.append(_layer("support", name, capitalised(name), scores) | facts)
    is_plausible = (draft.cancer_probability or 0) >= PLAUSIBLE_CANCER
    return sorted(layers, key=lambda layer: not (is_plausible and layer["is_cancer"]))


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
