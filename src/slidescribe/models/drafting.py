"""Drafts and their evidence, from a model and cases' features."""

import logging
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from slidescribe.errors import CaseError
from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.models.beside_torch import product_beside
from slidescribe.models.dataset import read_bags, slide_identities
from slidescribe.models.measuring import TileLayout, counted_tiles
from slidescribe.models.storage import Model
from slidescribe.models.uncertainty.drafts import DraftBuilder
from slidescribe.models.uncertainty.ensemble import Ensemble, PooledPrediction, RawPrediction
from slidescribe.models.uncertainty.neighbours import Neighbourhood
from slidescribe.runs.draft import Draft, Evidence, Status

log = logging.getLogger(__name__)


class Predicted(NamedTuple):
    raw: RawPrediction
    unadapted: RawPrediction
    pooled: PooledPrediction
    neighbourhood: Neighbourhood
    layout: TileLayout


class Drafter:
    def __init__(self, model: Model, *, for_adapting: bool = False) -> None:
        """For adapting, every quantity is measured."""
        self._model = model
        self._ensemble = Ensemble(
            model.members,
            model.cohort,
            model.detector,
            model.vocabulary,
            measures_all=for_adapting or model.local is not None,
        )
        self.builder = DraftBuilder(
            model.calibration, model.cohort, model.vocabulary, model.neighbours_vote, model.by_setting
        )

    def predict(self, case_bags: CaseBags) -> Predicted:
        """Raises CaseError for features that cannot be read."""
        model, case, index = self._model, case_bags.case, self._model.neighbours
        bags = read_bags(case_bags, model.kinds)
        product = product_beside(model.members)
        near = index.search(bags[MAIN], slide_identities(case_bags), product) if index else Neighbourhood()
        raw, pooled, layout = self._ensemble.predict(
            bags,
            case.organ,
            case.procedure,
            near.similar if model.neighbours_vote else (),
            slide_ids=[file.id for file in case_bags.files[MAIN]],
            is_site_known=index is not None and index.knows_site(case.site),
        )
        adapted = model.local.applied(raw, model.vocabulary) if model.local else raw
        return Predicted(adapted, raw, pooled, near, layout)

    def evidence(self, draft: Draft, predicted: Predicted) -> Evidence:
        bag, pooled = predicted.layout.bag, predicted.pooled
        boxes_px = None
        if bag.in_level0_px and bag.coords is not None and bag.tile_side is not None:
            boxes_px = np.column_stack([bag.coords, bag.tile_side]).round().astype(np.int64)
        support = {term: pooled.support(organ, term) for term, organ in _shown_terms(draft, predicted.raw).items()}
        measured = [quantity.attribute for quantity in draft.measurements]
        return Evidence(
            slide_index=bag.slide_index,
            boxes_px=boxes_px,
            support={term: scores for term, scores in support.items() if scores is not None},
            counted={name: counted_tiles(pooled.shares(name), predicted.layout) for name in measured},
            is_relative=pooled.is_support_relative,
        )


def _shown_terms(draft: Draft, raw: RawPrediction) -> dict[str, str | None]:
    """The findings of the best guess and then of its alternatives, each with the organ in which it is likeliest."""
    assert draft.fields is not None
    organs: dict[str, str | None] = {}
    for outline in chain([draft.fields], raw.outlines, *(slide.outlines for slide in raw.slides.values())):
        for finding in outline.findings:
            organs.setdefault(finding.term, outline.organ)
    terms = chain((finding.term for finding in draft.fields.findings), *(other.terms for other in draft.alternatives))
    return {term: organs[term] for term in terms}


def draft_cases(
    model: Model, cases: Sequence[CaseBags], *, with_evidence: bool = True
) -> Iterator[tuple[Draft, Evidence | None]]:
    """A draft for each case, in order, given its organ and procedure if it has them. An unreadable case fails alone."""
    for caveat in model.card.caveats:
        log.warning("%s", caveat)
    drafter = Drafter(model)
    for case_bags in cases:
        try:
            predicted = drafter.predict(case_bags)
        except CaseError as error:
            yield Draft.unread(case_bags.case.id, Status.FAILED, str(error)), None
            continue
        draft = drafter.builder.draft(case_bags.case.id, predicted.raw, predicted.neighbourhood)
        shown = with_evidence and draft.status is not Status.OUT_OF_SCOPE
        yield draft, drafter.evidence(draft, predicted) if shown else None
