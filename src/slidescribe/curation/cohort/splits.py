"""Who goes into which split. A patient is never in two, and once placed never moves."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from slidescribe.cases.ids import match_key, patient_of
from slidescribe.cases.linking import Clue, leaders, patient_keys
from slidescribe.cases.patients import patient_key
from slidescribe.curation.cohort.ledger import Specimen
from slidescribe.curation.folders import Split


@dataclass(frozen=True)
class Patient:
    key: str
    stratum: tuple[str, str]
    """Organ and site."""
    cases: int
    split: Split | None
    """None where it is still to be chosen."""


def own_patient_key(specimen: Specimen) -> str:
    return patient_key(specimen.patient or "") or _implied_patient(specimen)


def _implied_patient(specimen: Specimen) -> str:
    """With no patient stated, a barcode gives one, or else the slide stands for its patient."""
    return patient_key(patient_of(specimen.slide) or match_key(specimen.slide))


def group_by_patient(specimens: Mapping[str, Specimen], copies: Iterable[tuple[str, str]]) -> list[list[str]]:
    """The keys of each person's specimens. Two patients who share a scan are taken for one."""
    clues = [
        Clue(
            patient_key(one.patient or ""),
            _implied_patient(one),
            one.patient_is_a_case_id and bool(patient_of(one.slide)),
        )
        for one in specimens.values()
    ]
    firsts: dict[tuple[str, str], str] = {}
    links = list(copies)
    for (key, specimen), patient in zip(specimens.items(), patient_keys(clues), strict=True):
        links += ((key, firsts.setdefault(trait, key)) for trait in (("patient", patient), ("case", specimen.case_key)))
    leader_of, groups = leaders(links), defaultdict(list)
    for key in sorted(specimens):
        groups[leader_of[key]].append(key)
    return list(groups.values())


def choose_splits(patients: Sequence[Patient], test_share: float, seed: int) -> dict[str, Split]:
    """Give each stratum its share of test cases, counting those already placed.

    What rounding leaves over goes on to the next stratum, so that many small ones still add up to the share.
    """
    strata = defaultdict(list)
    for patient in sorted(patients, key=lambda p: hashlib.sha256(f"{seed} {p.key}".encode(errors="replace")).digest()):
        if patient.split != "phase2":
            strata[patient.stratum].append(patient)
    splits = {patient.key: patient.split for patient in patients if patient.split}
    owed = 0.0
    for _, members in sorted(strata.items()):
        owed += sum(patient.cases * (test_share - (patient.split == "phase1")) for patient in members)
        for patient in (patient for patient in members if patient.split is None):
            is_test = test_share > 0 and owed >= patient.cases / 2
            splits[patient.key] = "phase1" if is_test else "train"
            owed -= patient.cases * is_test
        owed = max(-1, min(1, owed))
    return splits
