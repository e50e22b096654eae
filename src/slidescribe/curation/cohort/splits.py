"""Assign patients to splits, and held-out sites to phase 2. A patient is never in two splits, and never moves."""

import hashlib
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import OSA

from slidescribe.cases.ids import match_key, name_some, patient_of
from slidescribe.cases.patients import PatientKeys, connected_components, link_patients, patient_key
from slidescribe.curation.cohort.ledger import HOW_TO_START_AGAIN, Ledger, ScannedSpecimen, site_key
from slidescribe.curation.folders import Split
from slidescribe.errors import SlidescribeError

_SHORTEST_MISSPELT_WORD = 4


@dataclass(frozen=True)
class Patient:
    key: str
    stratum: tuple[str, str]
    """Organ and site."""
    cases: int
    split: Split | None
    """None where it is still to be chosen."""


def own_patient_key(specimen: ScannedSpecimen) -> str:
    return patient_key(specimen.patient or "") or _implied_patient(specimen)


def _implied_patient(specimen: ScannedSpecimen) -> str:
    """With no patient stated, a barcode gives one, or else the slide stands for its patient."""
    return patient_key(patient_of(specimen.slide) or match_key(specimen.slide))


def group_by_patient(specimens: Mapping[str, ScannedSpecimen], copies: Iterable[tuple[str, str]]) -> list[list[str]]:
    """The keys of each person's specimens. Two patients who share a scan are taken for one."""
    patient_keys = [
        PatientKeys.of(
            s.patient, _implied_patient(s), s.patient_is_a_case_id and bool(patient_of(s.slide)), s.accession
        )
        for s in specimens.values()
    ]
    firsts: dict[tuple[str, str], str] = {}
    links = list(copies)
    for (key, specimen), patient in zip(specimens.items(), link_patients(patient_keys), strict=True):
        links += ((key, firsts.setdefault(trait, key)) for trait in (("patient", patient), ("case", specimen.case_key)))
    leader_of, groups = connected_components(links), defaultdict(list)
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


def hold_out_sites(sites: Iterable[str], ledger: Ledger) -> None:
    """Add held-out sites to the ledger. A slide with no site, or a near spelling of one of them, is an error."""
    specimens = ledger.specimens.values()
    known = {site_key(specimen.site): specimen.site for specimen in specimens if specimen.site}
    for site in (site for site in sites if site_key(site) not in ledger.held_out_sites):
        if site_key(site) not in known:
            others = f"The sites are {name_some(sorted(known.values()))}" if known else "Add a site column"
            raise SlidescribeError(f"No slide is from {site!r}, which --hold-out names. {others}.")
        theirs = (specimen.key for specimen in specimens if site_key(specimen.site) == site_key(site))
        if any(ledger.placements[key].split != "phase2" for key in theirs if key in ledger.placements):
            raise SlidescribeError(f"{site!r} already has slides in other splits. {HOW_TO_START_AGAIN}")
        ledger.held_out_sites.append(site_key(site))
    for held in ledger.held_out_sites:
        if alike := [repr(known[key]) for key in known if key not in ledger.held_out_sites and _is_misspelt(key, held)]:
            raise SlidescribeError(
                f"{known.get(held, held)!r} is held out, but the table also has {name_some(alike)}. "
                "Spell one site in one way, or give another site a clearly different name."
            )
    if ledger.held_out_sites and (blank := [one.id for one in specimens if one.report and not one.site]):
        raise SlidescribeError(
            f"These slides have no site, and may be from one that is held out: {name_some(blank)}. "
            "Fill in their site, or write 'other' where it is surely none of those."
        )
    if known and all(is_held_out(specimen, ledger) for specimen in specimens):
        raise SlidescribeError("--hold-out names every site, which leaves nothing to train on. Name fewer.")


def is_held_out(specimen: ScannedSpecimen, ledger: Ledger) -> bool:
    return site_key(specimen.site) in ledger.held_out_sites


def _is_misspelt(one: str, other: str) -> bool:
    """Whether only accents, spacing, punctuation or one typo differ. "Lab A" and "Lab B" are two sites."""
    words, others = _unaccented_words(one), _unaccented_words(other)
    edits = OSA.distance("".join(words), "".join(others))
    differing = set(words) ^ set(others)
    is_in_a_name = all(map(str.isalpha, differing)) and any(len(w) >= _SHORTEST_MISSPELT_WORD for w in differing)
    return edits == 0 or (edits == 1 and is_in_a_name)


def _unaccented_words(site: str) -> list[str]:
    letters = "".join(mark for mark in unicodedata.normalize("NFD", site) if not unicodedata.combining(mark))
    return re.findall(r"\d+|[^\W\d_]+", letters)
