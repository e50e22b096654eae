"""Columns that give the patient or the site under another name. Ignoring them would let patients leak into tests."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from slidescribe.cases.ids import fold, is_barcode, patient_of
from slidescribe.cases.linking import linked_groups

_NUMBER = "id|identifier|no|nr|num|number|code"
# The surest first. They are whole headings, since "patient age" and "biopsy site" are something else.
_HEADINGS = (
    ("patient", rf"(patient|pat|pt|subject|participant)s?({_NUMBER}|mrn)?"),
    ("patient", r"mrn|(medicalrecord|hospital|nhs)(no|number)"),
    ("patient", r"patientname"),
    ("patient", r"caseid"),  # CLAM's name for it.
    ("site", rf"site({_NUMBER}|name)"),
    (
        "site",
        r"(source|referring|submitting|study|medical)?(hospital|institution|institute|centre|center)(id|code|name)?",
    ),
)


class StandIn(NamedTuple):
    fact: str
    heading: str


@lru_cache
def stand_ins_among(headings: tuple[str, ...], id_heading: str) -> list[StandIn]:
    """At most one for each fact, from folded headings."""
    found: dict[str, StandIn] = {}
    for fact, form in _HEADINGS:
        for heading in headings:
            if heading not in (fact, id_heading) and re.fullmatch(form, re.sub(r"[\W_]", "", heading)):
                found.setdefault(fact, StandIn(fact, heading))
    return [*found.values()]


def patients_from(cells: Sequence[str | None], ids: Sequence[str]) -> list[str | None]:
    """Each row's patient. The column may number specimens, so it never parts those whose ids name one patient."""
    spellings = {fold(cell): cell for cell in cells if cell}
    rows = [(cell and fold(cell), patient_of(id)) for cell, id in zip(cells, ids, strict=True)]
    names: dict[str, str] = {}
    for group in linked_groups((cell, implied) for cell, implied in rows if cell and implied):
        # A barcode is the same in every table, so a test's patient is known among the training ones.
        barcodes = [name for name in group if is_barcode(name)]
        name = min(barcodes).upper() if barcodes else spellings[min(spellings.keys() & group)]
        names |= dict.fromkeys(group, name)
    return [names.get(cell or implied or "") or (cell and spellings[cell]) for cell, implied in rows]
