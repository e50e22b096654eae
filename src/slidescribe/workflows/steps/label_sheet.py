"""A sheet of every case's text beside its label. Corrected, it is a reports table."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from slidescribe.cases.case import Case
from slidescribe.cases.ids import match_key
from slidescribe.cases.sheet import FACTS
from slidescribe.cases.spreadsheet import cut_to_a_cell, write_csv
from slidescribe.reports.labels import Label
from slidescribe.reports.render import render
from slidescribe.reports.vocabulary import Vocabulary

_HEADERS = ("id", "original", "report", "status", "reason")

Row = dict[str, object]


def write_label_sheet(path: Path, labelled: Iterable[tuple[Case, Label]], vocabulary: Vocabulary) -> None:
    cases = {match_key(case.id): (case, label) for case, label in labelled}.values()
    rows = [_case_row(case, label, vocabulary) for case, label in cases]
    rows += [row for case, _ in cases for row in _slide_rows(case)]
    headers = [*_HEADERS, *(fact for fact in FACTS if any(row.get(fact) for row in rows))]
    for row in rows[: len(cases)]:
        row["patient"] = row["patient"] or "unknown"  # An empty cell could be read as the patient above.
    write_csv(path, headers, ([row.get(name) for name in headers] for row in rows))


def _case_row(case: Case, label: Label, vocabulary: Vocabulary) -> Row:
    namesake = next((slide for slide in case.sources if match_key(slide.id) == match_key(case.id)), None)
    return {
        "id": case.id,
        "original": cut_to_a_cell(case.report or ""),
        "report": label.report and render(label.report, vocabulary),
        "status": "held back" if label.cause else "main tumor" if label.is_the_main_tumor else "read",
        "reason": label.cause and f"{label.cause}: {label.reason}",
        "case": None if case.sources == (namesake,) else case.id,
        # Not its own cell: that may number a specimen, and the patient has the links that were found since.
        "patient": case.patient if case.stated_patient else None,
        "site": case.site,
        "organ": case.organ,
        "procedure": case.procedure,
        "mpp": namesake and namesake.mpp,
    }


def _slide_rows(case: Case) -> Iterator[Row]:
    """They only say whose slides they are, so that a case's label is corrected in one cell."""
    for slide in case.sources:
        if match_key(slide.id) != match_key(case.id):
            yield {"id": slide.id, "status": "slide of a case", "case": case.id, "mpp": slide.mpp}
