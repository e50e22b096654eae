"""Which cases are held out together: whole hospitals where that is possible, and whole patients always."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from slidescribe.models.dataset import Example

FOLDS = 5
_FEWEST_PATIENTS = 2 * FOLDS


@dataclass(frozen=True)
class CrossValidation:
    folds: list[list[Example]]
    """None at all where there are too few patients to spare any."""
    whole_sites: frozenset[str]
    """The sites that lie in one fold, and so are new to the member that holds that fold out."""


def split_into_folds(examples: Sequence[Example], seed: int, *, by_site: bool = True) -> CrossValidation:
    patients = defaultdict(list)
    for example in examples:
        patients[example.bags.case.patient].append(example)
    if len(patients) < _FEWEST_PATIENTS:
        return CrossValidation([], frozenset())
    sites = _dispensable_sites(examples) if by_site else set()
    units: dict[Hashable, list[Example]] = defaultdict(list)
    for patient, cases in patients.items():
        site = cases[0].bags.case.site
        units[("site", site) if site in sites else patient] += cases
    folds = _balanced(list(units.values()), seed)
    spread = Counter(site for fold in folds for site in {example.bags.case.site for example in fold})
    return CrossValidation(folds, frozenset(site for site in sites if spread[site] == 1))


def _dispensable_sites(examples: Sequence[Example]) -> set[str]:
    """A site with half of an organ's cases is not one: without it, a member would be far worse than the model."""
    organs = Counter(example.report.organ for example in examples)
    pairs = Counter((example.bags.case.site, example.report.organ) for example in examples)
    needed = {site for (site, organ), count in pairs.items() if 2 * count >= organs[organ]}
    return {site for site, _ in pairs if site is not None and site not in needed}


def _balanced(units: list[list[Example]], seed: int) -> list[list[Example]]:
    """Largest first, each unit joins the fold that has least of its organs and diagnoses."""
    totals = Counter(stratum for unit in units for example in unit for stratum in _strata(example))
    loads: dict[Hashable, np.ndarray] = defaultdict(lambda: np.zeros(FOLDS))
    folds: list[list[Example]] = [[] for _ in range(FOLDS)]
    shuffled = [units[index] for index in np.random.default_rng(seed).permutation(len(units))]
    for unit in sorted(shuffled, key=len, reverse=True):
        counts = Counter(stratum for example in unit for stratum in _strata(example))
        fold = np.sum([loads[stratum] * count / totals[stratum] for stratum, count in counts.items()], axis=0).argmin()
        folds[fold] += unit
        for stratum, count in counts.items():
            loads[stratum][fold] += count / totals[stratum]
    return [fold for fold in folds if fold]


def _strata(example: Example) -> tuple[Hashable, ...]:
    report = example.report
    return (), (report.organ,), (report.organ, report.findings[0].term)
