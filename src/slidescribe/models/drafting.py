"""Drafts and their evidence, from a model and cases' features."""

import logging
from collections.abc import Iterator, Sequence

import numpy as np

from slidescribe.errors import CaseError
from slidescribe.features.bag import Bag
from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.models.dataset import read_bags, slide_identities
from slidescribe.models.measuring import counted_tiles
from slidescribe.models.storage import Model
from slidescribe.models.uncertainty.drafts import DraftBuilder
from slidescribe.models.uncertainty.ensemble import Ensemble, PooledPrediction
from slidescribe.models.uncertainty.neighbours import Neighbourhood
from slidescribe.runs.draft import Draft, Evidence, Status

log = logging.getLogger(__name__)


def draft_cases(
    model: Model, cases: Sequence[CaseBags], *, with_evidence: bool = True
) -> Iterator[tuple[Draft, Evidence | None]]:
    """A draft for each case, in order, given its organ and procedure if it has them. An unreadable case fails alone."""
    if caveat := model.card.caveat:
        log.warning("%s", caveat)
    measures = {scale.measure for scale in model.calibration.scales.values()}
    ensemble = Ensemble(model.members, model.cohort, model.detector, model.vocabulary, measures)
    builder = DraftBuilder(model.calibration, model.cohort, model.vocabulary, model.neighbours_vote)
    for case_bags in cases:
        case = case_bags.case
        try:
            bags = read_bags(case_bags, model.kinds)
            near = (
                model.neighbours.search(bags[MAIN], slide_identities(case_bags))
                if model.neighbours
                else Neighbourhood()
            )
        except CaseError as error:
            yield Draft.unread(case.id, Status.FAILED, str(error)), None
            continue
        raw, pooled = ensemble.predict(bags, case.organ, case.procedure, near.similar if model.neighbours_vote else ())
        draft = builder.draft(case.id, raw, near)
        shown = with_evidence and draft.status is not Status.OUT_OF_SCOPE
        yield draft, _evidence(draft, pooled, bags[MAIN]) if shown else None


def _evidence(draft: Draft, pooled: PooledPrediction, bag: Bag) -> Evidence:
    assert draft.fields is not None
    boxes_px = None
    if bag.in_level0_px and bag.coords is not None and bag.tile_side is not None:
        boxes_px = np.column_stack([bag.coords, bag.tile_side]).round().astype(np.int64)
    support = {finding.term: pooled.support(draft.fields.organ, finding.term) for finding in draft.fields.findings}
    measured = [quantity.attribute for quantity in draft.measurements]
    return Evidence(
        slide_index=bag.slide_index,
        boxes_px=boxes_px,
        support={term: scores for term, scores in support.items() if scores is not None},
        counted={name: counted_tiles(pooled.shares(name), bag) for name in measured},
    )
