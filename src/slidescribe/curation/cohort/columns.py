"""Columns that were meant to give the patient or the site. A split that is made without them cannot be mended."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from slidescribe.cases.ids import fold
from slidescribe.cases.sheet import USUAL_COLUMNS, Columns, Entry
from slidescribe.cases.tables import read_grid
from slidescribe.errors import SlidescribeError

_NUMBER = "id|identifier|no|nr|num|number|code"
# Whole headings, since "patient age" and "biopsy site" are something else.
_HEADINGS = {
    "patient": re.compile(
        rf"(patient|pat|pt|subject|participant)s?({_NUMBER}|name|mrn)?|mrn|(medicalrecord|hospital|nhs)(no|number)"
    ),
    "site": re.compile(
        rf"(source|referring|submitting|study|medical)?(hospital|institution|institute|centre|center|clinic|site)s?"
        rf"(id|code|name)?|site({_NUMBER})"
    ),
}


def refuse_misnamed_columns(entries: Sequence[Entry], reports: Path, cases: Path | None, columns: Columns) -> None:
    """`entries` are the rows of both tables."""
    missing = {fact: form for fact, form in _HEADINGS.items() if not any(getattr(entry, fact) for entry in entries)}
    for path, required in ((reports, [columns.id, columns.report]), (cases, [columns.id])):
        if path and missing and (renames := _renames(path, required, missing)):
            raise SlidescribeError(
                f"In {path}, rename the column {' and '.join(renames)}, or the splits would ignore it. "
                "If it holds something else, remove it."
            )


def _renames(path: Path, required: Sequence[str], missing: Mapping[str, re.Pattern[str]]) -> list[str]:
    ids, taken = {fold(required[0]), USUAL_COLUMNS.id}, {*map(fold, required), *_HEADINGS}
    header = next((row for row in read_grid(path, required) if ids & set(map(fold, row))), [])
    unread = {name: re.sub(r"[\W_]", "", fold(name)) for name in header if fold(name) not in taken}
    likely = {fact: [name for name, bare in unread.items() if form.fullmatch(bare)] for fact, form in missing.items()}
    return [f"{' or '.join(map(repr, names))} to {fact!r}" for fact, names in likely.items() if names]
