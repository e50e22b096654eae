"""Which cases are held out together: whole hospitals where that is possible, and whole patients always."""

import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from slidescribe.cases.splits import stratified_folds
from slidescribe.models.dataset import Example
from slidescribe.models.registry import FOLDS

_FEWEST_PATIENTS = 2 * FOLDS
_RESERVED_SHARE = 0.25
_FEWEST_RESERVED, _MOST_RESERVED = 250, 1_500


@dataclass(frozen=True)
class CrossValidation:
    folds: list[list[Example]]
    """None at all where there are too few patients to spare any."""
    whole_sites: frozenset[str]
    """The sites that lie in one fold, and so are new to the member that holds that fold out."""


def split_into_folds(examples: Sequence[Example], seed: int, *, by_site: bool = True) -> CrossValidation:
    cases = [example.bags.case for example in examples]
    if len({case.patient for case in cases}) < _FEWEST_PATIENTS:
        return CrossValidation([], frozenset())
    sites = _dispensable_sites(examples) if by_site else set()
    strata = [((), (e.report.organ,), (e.report.organ, e.report.findings[0].term)) for e in examples]
    folds = [[examples[n] for n in fold] for fold in stratified_folds(cases, strata, FOLDS, seed, sites)]
    spread = Counter(site for fold in folds for site in {example.bags.case.site for example in fold})
    return CrossValidation(folds, frozenset(site for site in sites if spread[site] == 1))


def reserve(folds: Sequence[Sequence[Example]], seed: int) -> dict[tuple[int, ...], list[Example]]:
    """In a large cohort, hide some patients from two more members than their own fold's, to try three as an ensemble.

    The result is by the numbers of the members that may not see them. It is empty unless every fold is held out.
    """
    patients = {example.bags.case.patient: number for number, fold in enumerate(folds) for example in fold}
    cases, rng = sum(map(len, folds)), random.Random(seed)
    share = min(_RESERVED_SHARE, _MOST_RESERVED / max(1, cases))
    if len(folds) < FOLDS or share * cases < _FEWEST_RESERVED:
        return {}
    hidden_from = {
        patient: tuple(sorted([patients[patient], *rng.sample(sorted({*range(FOLDS)} - {patients[patient]}), 2)]))
        for patient in rng.sample(sorted(patients), round(share * len(patients)))
    }
    reserved: dict[tuple[int, ...], list[Example]] = {}
    for example in (example for fold in folds for example in fold if example.bags.case.patient in hidden_from):
        reserved.setdefault(hidden_from[example.bags.case.patient], []).append(example)
    return reserved


def _dispensable_sites(examples: Sequence[Example]) -> set[str]:
    """The sites with under half of each organ's cases. A member trained without a larger one would be too weak."""
    organs = Counter(example.report.organ for example in examples)
    pairs = Counter((example.bags.case.site, example.report.organ) for example in examples)
    needed = {site for (site, organ), count in pairs.items() if 2 * count >= organs[organ]}
    return {site for site, _ in pairs if site is not None and site not in needed}
