"""The list of what to leave out. Each line may name a slide, a path, a folder, a case, an accession or a patient."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from slidescribe.cases.case import Source
from slidescribe.cases.column_aliases import aliases_among
from slidescribe.cases.entries import USUAL_COLUMNS, Columns, Entry, id_column_of
from slidescribe.cases.ids import fold, match_key, name_some, patient_of
from slidescribe.cases.patients import PatientKeys, link_patients, patient_key
from slidescribe.cases.slide_names import accession_key
from slidescribe.cases.spreadsheet import unguarded
from slidescribe.cases.tables import read_grid, read_table
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike

_Keys = Mapping[str, set[str]]


@dataclass(frozen=True)
class Exclusions:
    keys: frozenset[str] = frozenset()
    """The match keys of the slides and cases to leave out."""
    absent: tuple[str, ...] = ()
    """The lines that match nothing, but look like the ids or the patients: their slides may be gone already."""
    strange: tuple[str, ...] = ()
    """The other lines that match nothing."""


def read_exclusions(path: Path, columns: Columns, sources: Sequence[Source], entries: Sequence[Entry]) -> Exclusions:
    """Match each line against the inputs and the tables' rows."""
    known = [*(source.id for source in sources), *(id for entry in entries for id in (entry.id, entry.case) if id)]
    ids, patients, folders = {match_key(id) for id in known}, _by_patient(sources, entries), _by_folder(sources)
    accessions = defaultdict(set)
    for entry in entries:
        if entry.accession:
            accessions[accession_key(entry.accession)].add(match_key(entry.id))
    prefixes = {_prefix(name) for name in (*ids, *patients)}

    def matches(cell: str, kind: str) -> set[str]:
        place = PureWindowsPath(cell)
        by_id = set() if kind == "patient" else ids & {match_key(cell)} | accessions.get(accession_key(cell), set())
        by_patient = patients.get(patient_key(cell), set())
        if by_id and by_patient and not by_id <= by_patient and not kind:
            raise SlidescribeError(
                f"In {path}, {cell} is both a slide and another patient. Head the list id or patient."
            )
        if kind == "id" and by_id:
            return by_id
        if by_id or by_patient or kind == "patient":
            return by_id | by_patient
        by_file = ids & {match_key(place.name), match_key(re.sub(r"\.(np[yz]|hdf5)$", "", place.name))}
        return by_file or (folders.get(fold(place.name), set()) if place.name != cell else set())

    keys, absent, strange = set[str](), list[str](), list[str]()
    for number, line in enumerate(_lines(path, columns)):
        found = {key for cell, kind in line for key in matches(cell, kind)}
        # An id that matches nothing is kept too, for the check of ids that lost their leading zeros.
        keys |= found or {match_key(cell) for cell, kind in line if kind != "patient"}
        is_heading = number == 0 and not any(kind or re.search(r"\d", cell) for cell, kind in line)
        if not found and not is_heading and not line[0][0].startswith("#"):
            is_familiar = any(_prefix(PureWindowsPath(cell).name) in prefixes for cell, _ in line)
            (absent if is_familiar else strange).append(line[0][0])
    return Exclusions(frozenset(keys), tuple(absent), tuple(strange))


def read_ids(path: PathLike, columns: Columns = USUAL_COLUMNS) -> set[str]:
    """The match key of every cell of the list, for a caller that knows slides and patients of its own."""
    cells = (cell for line in _lines(Path(path), columns) for cell, _ in line)
    return {match_key(cell if match_key(cell) == fold(cell) else PureWindowsPath(cell).name) for cell in cells}


def require_matched(exclusions: Exclusions, path: Path) -> None:
    """For training: a line that cannot be placed may be a withdrawn patient."""
    if exclusions.strange:
        raise SlidescribeError(
            f"{path} lists {name_some(exclusions.strange)}, unlike any slide, case or patient here. Write each as "
            "the tables do, give a patient column if they are patients, or remove those lines."
        )


def _lines(path: Path, columns: Columns) -> list[list[tuple[str, str]]]:
    """Each line's cells, with what the heading calls them: "id", "patient" or nothing."""
    id_column = id_column_of(path, columns)
    grid = [] if id_column else read_grid(path, [USUAL_COLUMNS.id])
    rows = read_table(path, [id_column]) if id_column else []
    headings = tuple(rows[0] if rows else map(fold, next(filter(any, grid), [])))
    aliases = [one.heading for one in aliases_among(headings, fold(id_column or "")) if one.fact == "patient"]
    patient = "patient" if "patient" in headings else next(iter(aliases), "")
    lines: Iterable[list[tuple[str, str]]]
    if id_column:
        # A row about one slide may name its patient too, who is not withdrawn by that.
        named = ((row[fold(id_column)].strip(), row.get(patient, "")) for row in rows)
        lines = ([(id, "id") if id else (person, "patient")] for id, person in named)
    elif patient and sum(map(bool, headings)) == 1:
        lines = ([(cell, "patient") for cell in cells] for cells in [*filter(any, grid)][1:])
    else:
        lines = ([(cell, "") for cell in cells] for cells in grid)
    filled = ([(unguarded(cell).strip(), kind) for cell, kind in line if cell.strip()] for line in lines)
    return [line for line in filled if line]


def _by_patient(sources: Sequence[Source], entries: Sequence[Entry]) -> _Keys:
    """The keys of each patient's slides and cases, under every name that the tables or the ids give that patient."""
    stated = {match_key(entry.id) for entry in entries if entry.patient}
    rows = [
        entry
        for entry in (*entries, *(Entry(s.id) for s in sources))
        if entry.patient or match_key(entry.id) not in stated
    ]
    implied = [patient_of(row.id) for row in rows]
    clues = [
        PatientKeys.of(row.patient, match_key(name or row.id), row.patient_is_a_case_id and bool(name), row.accession)
        for row, name in zip(rows, implied, strict=True)
    ]
    of_person, found = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    people = link_patients(clues)
    for row, person in zip(rows, people, strict=True):
        of_person[person] |= {match_key(id) for id in (row.id, row.case) if id}
    names = {
        (patient_key(name), person)
        for row, barcode, person in zip(rows, implied, people, strict=True)
        for name in (row.patient, barcode, *(cell for alias, cell in row.aliased if alias.fact == "patient"))
        if name
    }
    for name, person in names:
        found[name] |= of_person[person]
    return dict(found)


def _by_folder(sources: Sequence[Source]) -> _Keys:
    found = defaultdict(set)
    for source in sources:
        for name in source.path.parts[:-1]:
            found[fold(name)].add(match_key(source.id))
    return dict(found)


def _prefix(name: str) -> str:
    return re.split(r"[\W\d_]", fold(name))[0]
