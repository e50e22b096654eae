"""Notices a batch of drafts that looks like another laboratory's, where the calibration applies to none of them."""

import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence

from slidescribe.cases.case import Case
from slidescribe.models.uncertainty.calibration import IN_SCOPE_SHARE, UNSHIFTED_SHARE, Calibration
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.draft import Draft

log = logging.getLogger(__name__)

_TIMES_EXPECTED = 4
_FEWEST_PATIENTS = 3
_SIGNIFICANCE = 0.001


def with_batch_warnings(
    drafts: Sequence[Draft], cases: Mapping[str, Case], calibration: Calibration, vocabulary: Vocabulary
) -> list[Draft]:
    """Warn of each site whose cases are shifted far more often than expected. Cases that name none are one batch."""
    expected = 1 - (UNSHIFTED_SHARE if calibration.shift_limits else IN_SCOPE_SHARE)
    batches = defaultdict(list)
    for draft in drafts:
        if draft.fields:
            batches[cases[draft.id].site].append(draft)
    warnings = {}
    for site, batch in batches.items():
        shifted = [cases[draft.id].patient for draft in batch if draft.shifted]
        if len(set(shifted)) >= _FEWEST_PATIENTS and _is_far_above(expected, len(shifted), len(batch)):
            warnings[site] = (
                f"{f'The cases of site {site}' if site else 'These cases'} look like another laboratory's: "
                f"{len(shifted):,} of {len(batch):,} are unlike those that the model was calibrated on, where "
                f"up to {expected:.0%} are expected. So none of their drafts is confident, and their probabilities "
                "may be wrong. Label a few dozen of them, and run `slidescribe adapt`."
            )
            log.warning("%s", warnings[site])
    return [_warned(d, warning, vocabulary) if (warning := warnings.get(cases[d.id].site)) else d for d in drafts]


def _warned(draft: Draft, warning: str, vocabulary: Vocabulary) -> Draft:
    draft = draft.made_uncertain("The cases that it was drafted with look like another laboratory's.", vocabulary)
    return draft.model_copy(update={"batch_warning": warning})


def _is_far_above(expected: float, count: int, cases: int) -> bool:
    if count < _TIMES_EXPECTED * expected * cases:
        return False
    from scipy.special import bdtrc

    return bool(bdtrc(count - 1, cases, expected) < _SIGNIFICANCE)
