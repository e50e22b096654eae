"""One function a format. In all but a submission, a draft stands as it is shown, so that its doubt goes with it."""

import json
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from slidescribe.cases.ids import name_some
from slidescribe.cases.spreadsheet import write_csv
from slidescribe.files import write_text, writing_file
from slidescribe.reports.fields import Json, fields_as_json
from slidescribe.reports.render import render
from slidescribe.reports.report import OTHER, Value
from slidescribe.reports.words import one_line
from slidescribe.results import Row, Tabular
from slidescribe.runs.accessions import by_accession
from slidescribe.runs.exports.fhir import BUNDLE, entry
from slidescribe.runs.exports.printable import printable_page
from slidescribe.runs.folder import BEST_GUESS_GAP, LISTED, REVIEW_COLUMN, UNREVIEWED
from slidescribe.runs.records import Record

log = logging.getLogger(__name__)

_DRAFT_FACTS = ("status", "confidence", "reason")
_DECISION_FACTS = ("reviewer", "decided_at", "comment")
_SHOWN_RECORDS = 5


class Records(list[Record], Tabular):
    """A list whose repr is short, and whose table is that of `export --to csv`."""

    def rows(self) -> Iterator[Row]:
        return (heading | _cells(record) for record, heading in _with_headings(self))

    def __repr__(self) -> str:
        shown = "".join(f"\n  {record!r}" for record in self[:_SHOWN_RECORDS])
        rest = "\n  ..." if len(self) > _SHOWN_RECORDS else ""
        return f"<Records: {len(self):,}, {sum(bool(record.problems) for record in self):,} with problems{shown}{rest}>"


def write_submission(records: Sequence[Record], output: Path) -> None:
    texts = {r.id: (r.draft.best_guess or "") if r.draft and not r.is_signed else r.written for r in records}
    if empty := [id for id, text in texts.items() if not text.strip()]:
        log.warning("The submission has the empty text for %d with no diagnosis: %s.", len(empty), name_some(empty))
    if any(record.report.doubt and not record.draft for record in records):
        log.warning("Some of these reports are hedged or withheld drafts. For best guesses, export the run's folder.")
    if seen := [record.id for record in records if record.trained_on and not record.is_signed]:
        log.warning("The model was trained on %d of these cases, which flatters it: %s.", len(seen), name_some(seen))
    gaps = {record.id: BEST_GUESS_GAP if record.is_unreviewed_draft else " " for record in records}
    rows = (json.dumps({"id": id, "report": text}, separators=(", ", f":{gaps[id]}")) for id, text in texts.items())
    _write_json_list(output, rows)


def write_json(records: Sequence[Record], output: Path) -> None:
    _write_json_list(output, (json.dumps(heading | _with_specimens(one)) for one, heading in _with_headings(records)))


def write_table(records: Sequence[Record], output: Path) -> None:
    rows = list(Records(records).rows())
    headers = list(dict.fromkeys(name for row in rows for name in row)) or ["id", "report"]
    write_csv(output, headers, [[row.get(name) for name in headers] for row in rows])


def write_fhir(records: Sequence[Record], output: Path) -> None:
    if records:
        _write_json_list(
            output, map(json.dumps, map(entry, by_accession(records))), within=json.dumps(BUNDLE | {"entry": []})
        )
    else:  # FHIR allows no empty list.
        write_text(output, json.dumps(BUNDLE))


def write_html(records: Sequence[Record], output: Path) -> None:
    write_text(output, printable_page(records))


@dataclass(frozen=True)
class Format:
    write: Callable[[Sequence[Record], Path], None]
    suffixes: tuple[str, ...]


FORMATS = {
    "submission": Format(write_submission, (".json",)),
    "json": Format(write_json, (".json",)),
    "csv": Format(write_table, (".csv",)),
    "fhir": Format(write_fhir, (".json", ".fhir")),
    "html": Format(write_html, (".html", ".htm")),
}


def _write_json_list(output: Path, items: Iterable[str], within: str = "[]") -> None:
    """An item a line, each written as it is made. `within` is the whole document, with that list still empty."""
    before, after = within.split("[]")
    with writing_file(output) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.write(f"{before}[")
        file.writelines(f"{',' if index else ''}\n{item}" for index, item in enumerate(items))
        file.write(f"\n]{after}\n")


def _with_headings(records: Sequence[Record]) -> Iterator[tuple[Record, Json]]:
    """An accession's parts stand together, and each has its summary."""
    for accession in by_accession(records):
        for record in accession.records:
            whole = {"accession": record.accession, "part": record.part, "summary": accession.summary}
            origin = {"slides": LISTED.join(record.slides), "model": record.model}
            yield record, _heading(record) | (whole if record.accession else {}) | (origin if record.model else {})


def _heading(record: Record) -> Json:
    heading: Json = {"id": record.id, "report": record.written}
    if decision := record.decision:
        heading |= {REVIEW_COLUMN: decision.verdict} | {name: getattr(decision, name) for name in _DECISION_FACTS}
    elif record.is_unreviewed_draft:
        heading[REVIEW_COLUMN] = UNREVIEWED
        if record.draft:
            heading |= {name: getattr(record.draft, name) for name in _DRAFT_FACTS}
        if record.draft or record.trained_on:
            heading["trained_on"] = record.trained_on
    if record.draft or record.warnings:
        heading["warnings"] = " ".join(record.warnings)
    return heading


def _with_specimens(record: Record) -> Json:
    fields = record.fields_as_json()
    specimens = [
        {"part": one.part, **(fields if one.is_gravest else fields_as_json(one.report, record.vocabulary))}
        for one in record.specimens
    ]
    return fields | {"specimens": specimens}


def _further_cells(record: Record) -> Json:
    """The columns that only a hospital's prose needs."""
    cells: Json = {}
    if details := [f"{kind}: {text}" for kind, text in record.report.details if kind != OTHER]:
        cells["details"] = LISTED.join(details)
    if len(record.specimens) > 1:
        cells["gravest_part"] = next(one.part for one in record.specimens if one.is_gravest)
        others = (one for one in record.specimens if not one.is_gravest)
        cells["other_specimens"] = "\n".join(
            f"{one.part or '?'}: {one_line(render(one.report, record.vocabulary))}" for one in others
        )
    return cells


def _cells(record: Record) -> Json:
    """One row a case, about its gravest specimen. Several findings' values for a column are listed in order."""
    fields, findings = record.fields_as_json(), record.report.findings
    values: dict[str, list[Value]] = {}
    for name, value in (*(pair for finding in findings for pair in finding.attributes), *record.report.notes):
        values.setdefault(name, []).append(" and ".join(value) if isinstance(value, tuple) else value)
    return {
        **{name: fields[name] for name in ("organ", "procedure", "severity", "topography", "doubt")},
        "diagnoses": LISTED.join(finding.term for finding in findings),
        "favored": LISTED.join(finding.favored for finding in findings if finding.favored),
        "accompanied_by": LISTED.join(name for finding in findings for name in finding.accompanied_by),
        "morphology": LISTED.join(filter(None, (finding["morphology"] for finding in fields["findings"]))),
        "unrecognised": LISTED.join(record.report.unrecognised),
        "problems": LISTED.join(f"{problem.kind}: {problem.message}" for problem in record.problems),
        **_further_cells(record),
        **{name: given[0] if len(given) == 1 else LISTED.join(map(str, given)) for name, given in values.items()},
    }
