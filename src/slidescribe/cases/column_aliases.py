"""Columns that give the patient or the site under another name. Ignoring them would let patients leak into tests."""

import re
from functools import lru_cache
from typing import NamedTuple

_NUMBER = "id|identifier|no|nr|num|number|code"
_CASE_ID = "caseid"
"""CLAM's name for a patient, and others' for a specimen."""
# The surest first. They are whole headings, since "patient age" and "biopsy site" are something else.
_HEADINGS = (
    ("patient", rf"(patient|pat|pt|subject|participant)s?({_NUMBER}|mrn)?"),
    ("patient", r"mrn|(medicalrecord|hospital|nhs)(no|number)"),
    ("patient", r"patientname"),
    ("patient", _CASE_ID),
    ("site", rf"site({_NUMBER}|name)"),
    (
        "site",
        r"(source|referring|submitting|study|medical)?(hospital|institution|institute|centre|center)(id|code|name)?",
    ),
)


class ColumnAlias(NamedTuple):
    fact: str
    heading: str
    is_a_case_id: bool


@lru_cache
def aliases_among(headings: tuple[str, ...], id_heading: str) -> list[ColumnAlias]:
    """Find at most one alias for each of patient and site, among folded headings."""
    found: dict[str, ColumnAlias] = {}
    for fact, form in _HEADINGS:
        for heading in headings:
            if heading not in (fact, id_heading) and re.fullmatch(form, re.sub(r"[\W_]", "", heading)):
                found.setdefault(fact, ColumnAlias(fact, heading, form == _CASE_ID))
    return [*found.values()]
