"""The rows of the tables that people bring: reports, and facts about cases."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

from slidescribe.cases.column_aliases import ColumnAlias, aliases_among
from slidescribe.cases.ids import fold, match_key, name_some, patient_of
from slidescribe.cases.parts import part_name
from slidescribe.cases.spreadsheet import unguarded
from slidescribe.cases.tables import read_grid, read_table
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike

log = logging.getLogger(__name__)

FACTS = ("case", "patient", "site", "organ", "procedure", "mpp", "accession", "part", "stain")
_SPREADSHEET_ERRORS = ("#div/0!", "#n/a", "#name?", "#null!", "#num!", "#ref!", "#spill!", "#value!")
_WAYS_TO_SAY_NOTHING = frozenset({"", "-", "?", "n/a", "na", "nan", "none", "null", "unknown", *_SPREADSHEET_ERRORS})
_MOST_ROWS_A_PATIENT = 100
_MOST_PATIENTS_BY_MISTAKE, _MOST_ROWS_OF_A_LONE_ACCESSION = 3, 12


@dataclass(frozen=True)
class Columns:
    id: str = "id"
    report: str = "report"
    chosen_by: tuple[str, str] = ("--id-column", "--report-column")
    """The settings that name them, for messages."""


USUAL_COLUMNS = Columns()


@dataclass(frozen=True, slots=True)
class Entry:
    """One row, as text. A fact that the row does not give is None."""

    id: str
    case: str | None = None
    patient: str | None = None
    site: str | None = None
    organ: str | None = None
    procedure: str | None = None
    mpp: str | None = None
    report: str | None = None
    accession: str | None = None
    part: str | None = None
    stain: str | None = None
    patient_cell: str | None = field(default=None, compare=False)
    """As it was typed, which tells an empty cell from "unknown". None where there is no such column."""
    patient_is_a_case_id: bool = False
    aliased: tuple[tuple[ColumnAlias, str], ...] = ()
    """Its cells in columns such as MRN or Hospital. `with_aliased_columns` decides whether they count."""


def read_reports(path: PathLike, columns: Columns = USUAL_COLUMNS) -> list[Entry]:
    """Read a table of reports. Every entry has a report, though it may be the empty text."""
    return reports_in(read_report_rows(path, columns), path, columns)


def read_report_rows(path: PathLike, columns: Columns) -> list[dict[str, str]]:
    return read_table(Path(path), (columns.id, columns.report), FACTS, columns.chosen_by)


def reports_in(rows: list[dict[str, str]], path: PathLike, columns: Columns) -> list[Entry]:
    id_key, report_key = fold(columns.id), fold(columns.report)
    entries = [_entry(row, id_key, row[report_key]) for row in rows]
    if nameless := [entry.report for entry in entries if not entry.id and entry.report]:
        raise SlidescribeError(f"In {path}, the report {nameless[0][:40]!r} has no id. Give it one, or remove it.")
    return _each_id_once(_without_a_studys_accession([entry for entry in entries if entry.id]), path)


def _without_a_studys_accession(entries: list[Entry]) -> list[Entry]:
    """A repository's number for a whole study, such as GSE1234, would make all its patients one."""
    patients: dict[str, set[str | None]] = defaultdict(set)
    for entry in entries:
        if entry.accession and not entry.part:
            patients[entry.accession].add(entry.patient or patient_of(entry.id))
    studies = {accession for accession, own in patients.items() if len(own - {None}) > _MOST_PATIENTS_BY_MISTAKE}
    if len(entries) > _MOST_ROWS_OF_A_LONE_ACCESSION and len({(one.accession, one.part) for one in entries}) == 1:
        studies |= patients.keys()
    if not studies:
        return entries
    log.info("Too many patients or rows share these accessions, so they are ignored: %s.", name_some(sorted(studies)))
    return [replace(entry, accession=None) if entry.accession in studies else entry for entry in entries]


def read_case_table(path: PathLike, columns: Columns = USUAL_COLUMNS) -> list[Entry]:
    id_column = id_column_of(Path(path), columns) or columns.id
    entries = (_entry(row, fold(id_column)) for row in read_table(Path(path), [id_column], FACTS, columns.chosen_by))
    return _each_id_once([entry for entry in dict.fromkeys(entries) if entry.id], path)


def with_aliased_columns(
    reports: Sequence[Entry], table: Sequence[Entry], quiet: bool = False
) -> tuple[list[Entry], list[Entry]]:
    """Where neither table gives any patient, or any site, take it from a column such as MRN or Hospital."""
    entries = [*table, *reports]
    for alias in dict.fromkeys(alias for entry in entries for alias, cell in entry.aliased if stated_cell(cell)):
        if not any(getattr(entry, alias.fact) for entry in entries):
            if not quiet:
                log.info("The column %r is taken as the %s.", alias.heading, alias.fact)
            entries = [_with_alias(alias, entry) for entry in entries]
    settled = {match_key(id) for entry in entries if entry.patient_cell for id in (entry.id, entry.case) if id}
    return _filled_down(entries[len(table) :], settled, quiet), _filled_down(entries[: len(table)], settled, quiet)


def _filled_down(rows: list[Entry], settled: Set[str], quiet: bool) -> list[Entry]:
    """Give empty patient cells the patient above, in a table that names each on their first row only.

    Taking it so can only keep two patients together in a split, where the other reading would part one.
    """
    gaps = [len(list(run)) for is_empty, run in groupby(rows, lambda row: row.patient_cell == "") if is_empty]
    if not gaps or max(gaps) > _MOST_ROWS_A_PATIENT or not rows[0].patient or len(rows) - sum(gaps) < 2:
        return rows
    if any(one.patient and one.patient == below.patient for one, below in pairwise(rows)):
        return rows
    filled, ids, above = [], [], rows[0]
    for row in rows:
        is_open = not patient_of(row.id) and settled.isdisjoint(map(match_key, (row.id, row.case or row.id)))
        if row.patient_cell:
            above = row
        elif row.patient_cell == "" and is_open and above.patient:
            row = replace(row, patient=above.patient, patient_is_a_case_id=above.patient_is_a_case_id)
            ids.append(row.id)
        filled.append(row)
    if ids and not quiet:
        log.warning(
            "Rows with an empty patient cell are taken as the patient above them: %s. Where that is wrong, write "
            "the patient or `unknown`.",
            name_some(ids),
        )
    return filled


def _with_alias(alias: ColumnAlias, entry: Entry) -> Entry:
    typed = dict(entry.aliased).get(alias)
    cell = stated_cell(typed)
    if alias.fact == "site":
        return replace(entry, site=cell)
    return replace(entry, patient=cell, patient_cell=typed, patient_is_a_case_id=alias.is_a_case_id and bool(cell))


def stated_cell(cell: str | None) -> str | None:
    return None if cell is None or fold(cell) in _WAYS_TO_SAY_NOTHING else cell


def id_column_of(path: Path, columns: Columns) -> str | None:
    """Return the table's id column, under the name that the reports use or as `id`. None if it has neither."""
    for name in dict.fromkeys([columns.id, USUAL_COLUMNS.id]):
        if any(fold(cell) == fold(name) for cells in read_grid(path, [name]) for cell in cells):
            return name
    return None


def _entry(row: dict[str, str], id_key: str, report: str | None = None) -> Entry:
    def cell(heading: str) -> str:
        return unguarded(row[heading]).strip()

    aliased = tuple((one, cell(one.heading)) for one in aliases_among(tuple(row), id_key))
    facts: dict[str, Any] = {name: stated_cell(cell(name)) for name in FACTS if name in row}
    facts["part"] = part_name(facts["part"]) if facts.get("part") else None
    patient_cell = cell("patient") if "patient" in row else None
    return Entry(cell(id_key), report=report, patient_cell=patient_cell, aliased=aliased, **facts)


def _each_id_once(entries: list[Entry], path: PathLike) -> list[Entry]:
    """Raise if an id repeats. Rows that share an accession's id and differ in their part first get ids of their own."""
    if any(entry.part for entry in entries) and len({match_key(entry.id) for entry in entries}) < len(entries):
        entries = [
            replace(one, id=f"{one.id}_{one.part}", accession=one.accession or one.id)
            if one.part and match_key(one.id) == fold(one.id)
            else one
            for one in entries
        ]
    keys = [match_key(entry.id) for entry in entries]
    counts = Counter(keys)
    if repeated := {key: entry.id for key, entry in zip(keys, entries, strict=True) if counts[key] > 1}:
        raise SlidescribeError(
            f"{path} has duplicate ids: {name_some(repeated.values())}. Keep one row for each. If they are an "
            "accession's parts, head the column of their letters `part`."
        )
    return entries
