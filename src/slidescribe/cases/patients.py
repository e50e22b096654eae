"""Whose each case is. A patient taken for two could land in two splits."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, islice

from slidescribe.cases.case import Case
from slidescribe.cases.ids import fold, patient_of


def with_every_patient(cases: Sequence[Case]) -> tuple[tuple[Case, ...], str]:
    """Fill in the patients that are empty, and say in words where they all came from."""
    implied = [_implied_patient(case) for case in cases]
    stated: dict[str | None, dict[str, str]] = defaultdict(dict)
    for case, name in zip(cases, implied, strict=True):
        if name and case.patient:
            stated[name][fold(case.patient)] = case.patient
    sole = {name: patient for name, patients in stated.items() if len(patients) == 1 for patient in patients.values()}
    patients, rules = [], Counter[str]()
    for case, name in zip(cases, implied, strict=True):
        # An empty cell must not part a case from the others of its barcode or slide.
        if patient := case.patient or sole.get(name):
            rules["the patient column"] += 1
        elif patient := name:
            rules["TCGA barcodes" if name.startswith("TCGA") else "the site and slide in PIT names"] += 1
        else:
            rules["each case alone (there is no patient column)"] += 1
        patients.append(patient or case.id)
    return _in_one_spelling(cases, patients), ", else ".join(rule for rule, _ in rules.most_common())


def with_patients_in_common(tables: Sequence[Sequence[Case]]) -> list[list[Case]]:
    """Give cases that were joined table by table the patients that they would have in one."""
    unstated = [replace(c, patient="") if c.patient == _implied_patient(c) else c for c in chain(*tables)]
    cases = iter(with_every_patient(unstated)[0])
    return [[*islice(cases, len(table))] for table in tables]


def _implied_patient(case: Case) -> str | None:
    return patient_of(case.sources[0].id)


def _in_one_spelling(cases: Sequence[Case], patients: Sequence[str]) -> tuple[Case, ...]:
    """Patients typed as "p1" and as "P1" are one, and so are sites."""
    spelled, sites = _first_spellings(patients), _first_spellings(case.site for case in cases)
    return tuple(
        replace(case, patient=spelled[fold(patient)], site=case.site and sites[fold(case.site)])
        for case, patient in zip(cases, patients, strict=True)
    )


def _first_spellings(names: Iterable[str | None]) -> dict[str, str]:
    return {fold(name): name for name in reversed(dict.fromkeys(names)) if name}
