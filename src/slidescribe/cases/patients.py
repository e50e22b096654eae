"""Linking cases to patients, by the tables and the slides' names. A patient taken for two could leak into a test."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple, Self

from slidescribe.cases.case import Case, Source
from slidescribe.cases.ids import fold, name_some, patient_of
from slidescribe.cases.slide_names import accession_key
from slidescribe.errors import SlidescribeError

log = logging.getLogger(__name__)

_PUBLIC_NAMES = {"TCG": "TCGA barcodes", "PIT": "the site and slide in PIT names", "SOB": "BreakHis's biopsy numbers"}
_ROUNDED_NUMBER = re.compile(r"\d[.,]\d{1,5}e\+\d\d", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"'?(\d{1,3}(?:[, ]\d{3})+|\d[\d ]*)(?:[.,]0{1,2})?")


def patient_key(patient: str) -> str:
    """Return the key that patients are matched by. It ignores letter case, and how a spreadsheet wrote a number."""
    key = fold(patient)
    number = _WHOLE_NUMBER.fullmatch(key)
    return (re.sub(r"\D", "", number[1]).lstrip("0") or "0") if number else key


def is_rounded(cell: str) -> bool:
    """Whether a spreadsheet has dropped the last digits of a long number, as in 1.23457E+11."""
    return bool(_ROUNDED_NUMBER.fullmatch(cell))


def with_patients(cases: Sequence[Case]) -> tuple[Case, ...]:
    """Give each case its patient. Those typed as "p1" and as "P1" are one, and so are such sites."""
    implied = [patient_of(case.sources[0].id) for case in cases]
    case_keys = [
        PatientKeys.of(
            case.stated_patient, fold(name or case.id), case.patient_is_a_case_id and bool(name), case.accession
        )
        for case, name in zip(cases, implied, strict=True)
    ]
    keys = link_patients(case_keys)
    names: dict[str, str] = {}
    for key, case in zip(keys, cases, strict=True):
        if case.stated_patient:
            names.setdefault(key, case.stated_patient)
    sites = {fold(case.site): case.site for case in reversed(cases) if case.site}
    return tuple(
        replace(
            case,
            patient=names.setdefault(key, name or case.accession or case.id),
            site=case.site and sites[fold(case.site)],
        )
        for key, case, name in zip(keys, cases, implied, strict=True)
    )


def with_patients_in_common(tables: Sequence[Sequence[Case]]) -> list[list[Case]]:
    """Give cases that were joined table by table the patients that they would have in one."""
    cases = iter(with_patients([*chain(*tables)]))
    return [[*islice(cases, len(table))] for table in tables]


def with_copies_linked(tables: Sequence[Sequence[Case]], tissue_keys: Mapping[Source, Set[str]]) -> list[list[Case]]:
    """Give one patient to cases that hold the same tissue under two names, whatever the tables say."""
    first: dict[str, Case] = {}
    pairs = {
        (first[key].id, case.id): (first[key].patient, case.patient)
        for case in chain(*tables)
        for source in case.sources
        for key in sorted(tissue_keys.get(source, ()))
        if first.setdefault(key, case).patient != case.patient
    }
    if pairs:
        copies = name_some(f"{one} = {other}" for one, other in pairs)
        log.warning("These cases hold the same tissue, so each pair counts as one patient: %s.", copies)
    leader_of = connected_components(pairs.values())
    return [[replace(case, patient=leader_of.get(case.patient, case.patient)) for case in table] for table in tables]


def check_patients(cases: Sequence[Case]) -> None:
    """Before a split: refuse patients that a spreadsheet has rounded, and name the cases that have none."""
    if rounded := [case.stated_patient for case in cases if is_rounded(case.stated_patient or "")]:
        raise SlidescribeError(
            f"The patient {rounded[0]} is a number that a spreadsheet has rounded. Export that column again, as text."
        )
    stated = {case.patient for case in cases if case.stated_patient}
    loose = [case.id for case in cases if case.patient not in stated and not patient_of(case.sources[0].id)]
    if stated and loose:
        log.warning("%s cases have no patient, so each counts as one: %s.", f"{len(loose):,}", name_some(loose))


def patient_rule(cases: Sequence[Case]) -> str:
    """Describe where the patients came from, for the log."""
    return ", else ".join(rule for rule, _ in Counter(map(_rule, cases)).most_common())


def _rule(case: Case) -> str:
    if case.stated_patient:
        return "the patient column"
    if patient := patient_of(case.sources[0].id):
        return _PUBLIC_NAMES[patient[:3]]
    return (
        "accession (there is no patient column)" if case.accession else "each case alone (there is no patient column)"
    )


class PatientKeys(NamedTuple):
    """The keys that identify one case's patient."""

    stated: str
    """Empty where its rows say nothing."""
    implied: str
    """From a TCGA barcode or a REG name, else the case's own id."""
    is_both: bool
    """A `case_id` may number specimens, so the name counts beside it."""
    accession: str = ""

    @classmethod
    def of(cls, stated: str | None, implied: str, is_both: bool, accession: str | None) -> Self:
        return cls(patient_key(stated or ""), implied, is_both, " ".join(accession_key(accession)) if accession else "")


def link_patients(cases: Sequence[PatientKeys]) -> list[str]:
    """Return a key for each case. One patient's cases get the same key."""
    stated = defaultdict(set)
    for case in cases:
        if case.stated:
            stated[case.implied].add(case.stated)
    links = [(case.stated, case.implied) for case in cases if case.stated and case.is_both]
    # An empty cell must not part a case from the others of its barcode or slide.
    unstated = (case.implied for case in cases if not case.stated and len(stated.get(case.implied, ())) == 1)
    links += [(other, implied) for implied in unstated for other in stated[implied]]
    # An accession is one patient's, whatever the rows say. The line break keeps its key apart from all others.
    links += [(case.stated or case.implied, f"\n{case.accession}") for case in cases if case.accession]
    leader_of = connected_components(links)
    return [leader_of.get(key := case.stated or case.implied, key) for case in cases]


def connected_components(links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Map each linked key to its component's representative, by union-find."""
    above: dict[str, str] = {}

    def leader(key: str) -> str:
        while above.setdefault(key, key) != key:
            above[key] = key = above[above[key]]
        return key

    for one, other in links:
        above[leader(other)] = leader(one)
    return {key: leader(key) for key in above}
