"""Decisions on runs of format 1, which did not record their tissue.

When such a run is drafted again, a decision is carried over only if the new draft shows that the tissue is the same.
"""

from collections.abc import Callable

import numpy as np

from slidescribe.runs.draft import Draft, Evidence
from slidescribe.runs.reviews import Reviews

EarlierDraft = Callable[[str], tuple[Draft, Evidence | None] | None]
"""A case's draft and evidence in the run of format 1, if it had as many slides there."""

_SAME_SIMILARITY_WITHIN = 0.002


class EarlierDecisions:
    def __init__(self, reviews: Reviews, model_fingerprint: str, earlier_draft: EarlierDraft) -> None:
        self._reviews, self._model_fingerprint, self._earlier_draft = reviews, model_fingerprint, earlier_draft
        self._without_tissue = {id: decision for id, decision in reviews.latest().items() if decision.tissue is None}

    def carry_over(self, draft: Draft, evidence: Evidence | None) -> None:
        """Tie an earlier decision to this draft's tissue, if that is the same. Call it before writing evidence."""
        if not draft.tissue or not (decision := self._without_tissue.get(draft.id)):
            return
        seen, model_fingerprint = self._reviews.seen(decision)
        earlier = self._earlier_draft(draft.id)
        if model_fingerprint == self._model_fingerprint and len(seen.similar_cases) == len(draft.similar_cases):
            # Only the earlier run shows that a slide without tiles was not added, or that an unread one is the same.
            has_proof = earlier or (draft.similar_cases and seen.warnings == draft.warnings)
            is_same = bool(has_proof) and _are_alike(seen, draft)
        else:
            is_same = earlier is not None and _are_alike(seen, earlier[0]) and _have_same_tiles(earlier[1], evidence)
        if is_same:
            self._reviews.record_tissue(decision, draft.tissue)


def _are_alike(one: Draft, other: Draft) -> bool:
    """Whether one model made two drafts from the same features, judged by the distances to its training cases."""
    ours, theirs = ([case.similarity for case in draft.similar_cases] for draft in (one, other))
    if not ours or len(ours) != len(theirs):
        return one.report == other.report
    return bool(np.allclose(ours, theirs, rtol=0, atol=_SAME_SIMILARITY_WITHIN))


def _have_same_tiles(one: Evidence | None, other: Evidence | None) -> bool:
    if one is None or other is None or one.boxes_px is None or other.boxes_px is None:
        return False
    return np.array_equal(one.boxes_px, other.boxes_px)
