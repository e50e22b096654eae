"""Splitting cases by patient. No patient is ever on both sides of a split."""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Sequence

import numpy as np

from slidescribe.cases.case import Case


def held_out_patients(cases: Sequence[Case], one_in: int, seed: int) -> list[Case]:
    """The cases of a random share of the patients."""
    patients = sorted({case.patient for case in cases})
    drawn = set(random.Random(seed).sample(patients, math.ceil(len(patients) / one_in)))
    return [case for case in cases if case.patient in drawn]


def stratified_folds(
    cases: Sequence[Case],
    strata: Sequence[Sequence[Hashable]],
    folds: int,
    seed: int,
    whole_sites: Container[str | None] = (),
) -> list[list[int]]:
    """Each fold's positions in `cases`. A fold is made of whole patients, and each of `whole_sites` lies in one.

    `strata` has each case's classes. Largest first, each group joins the fold that has least of its classes.
    """
    patients, groups = defaultdict(list), defaultdict[Hashable, list[int]](list)
    for position, case in enumerate(cases):
        patients[case.patient].append(position)
    for patient, positions in patients.items():
        site = cases[positions[0]].site
        groups[("site", site) if site in whole_sites else patient] += positions

    totals, ordered = Counter(stratum for own in strata for stratum in own), list(groups.values())
    loads: dict[Hashable, np.ndarray] = defaultdict(lambda: np.zeros(folds))
    members: list[list[int]] = [[] for _ in range(folds)]
    shuffled = [ordered[index] for index in np.random.default_rng(seed).permutation(len(ordered))]
    for group in sorted(shuffled, key=len, reverse=True):
        counts = Counter(stratum for position in group for stratum in strata[position])
        fold = np.sum([loads[stratum] * count / totals[stratum] for stratum, count in counts.items()], axis=0).argmin()
        members[fold] += group
        for stratum, count in counts.items():
            loads[stratum][fold] += count / totals[stratum]
    return [fold for fold in members if fold]
