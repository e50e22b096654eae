"""The other headings that columns go by. Ignoring one that gives the patient would let patients leak into tests."""

import re
from collections.abc import Iterable, Sequence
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
_ACCESSION = (
    rf"(surgical|pathology|path|lab|case)?accession({_NUMBER})?|acc({_NUMBER})",
    r"(lab|laboratory|surgical|surgpath|path|pathology|histology|request|episode|specimen|case)(no|nr|num|number)",
)
_USUAL_HEADINGS = {
    "id": (r"(slide|image|wsi)?file(name)?|(slide|image|wsi)(id|name)", *_ACCESSION, "specimenid", "case(id)?"),
    "report": (
        r"final(pathologic|pathological|pathology)?(diagnosis|diagnoses|dx)(text)?",
        r"(final|pathology|path|histology|histopathology|full)report(text)?|reporttext",
        r"(pathologic|pathological|histological|microscopic)?(diagnosis|diagnoses|dx)(text)?|conclusions?",
    ),
    "accession": _ACCESSION,
    "part": (rf"(specimen)?part({_NUMBER}|letter|label|designator)?|specimen(letter|designator)",),
    "stain": (r"stain(name|type|ing)",),
}
_ADDENDUM = re.compile(r"(?P<kind>addend(um|a)|supplementary|amend(ment|ed))s?(report|diagnosis)?(text)?\d*")


def addendum_columns(headings: Sequence[str]) -> dict[str, str]:
    """Find the columns that go on with a report, each with the heading that its text would have there."""
    found = {heading: _ADDENDUM.fullmatch(re.sub(r"[\W_]", "", heading)) for heading in headings}
    return {name: "AMENDMENT" if "amend" in one["kind"] else "ADDENDUM" for name, one in found.items() if one}


def with_usual_names(headings: Sequence[str], wanted: Iterable[str]) -> list[str]:
    """Rename folded headings such as "accession #" and "final diagnosis" to the `wanted` names that none has."""
    renamed, bare = list(headings), [re.sub(r"[\W_]", "", heading.replace("#", "no")) for heading in headings]
    for name in wanted:
        forms = () if name in renamed else _USUAL_HEADINGS.get(name, ())
        fitting = (i for form in forms for i, own in enumerate(bare) if re.fullmatch(form, own))
        if (column := next((i for i in fitting if renamed[i] == headings[i]), None)) is not None:
            renamed[column] = name
    return renamed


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


def patient_heading(headings: tuple[str, ...], id_heading: str = "") -> str | None:
    """Return the one of these folded headings that gives the patient, if any."""
    aliases = (one.heading for one in aliases_among(headings, id_heading) if one.fact == "patient")
    return "patient" if "patient" in headings else next(aliases, None)
