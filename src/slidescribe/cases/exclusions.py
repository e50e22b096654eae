"""The list of what to leave out. Each line may name a slide, a path, a folder, a case, an accession or a patient."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath

from slidescribe.cases.case import Source
from slidescribe.cases.column_aliases import patient_heading, with_usual_names
from slidescribe.cases.entries import USUAL_COLUMNS, Columns, Entry, id_column_of
from slidescribe.cases.ids import fold, match_key, name_some, patient_of
from slidescribe.cases.patients import PatientKeys, is_rounded, link_patients, patient_key
from slidescribe.cases.slide_names import accession_key
from slidescribe.cases.spreadsheet import unguarded
from slidescribe.cases.tables import MAX_ROWS_ABOVE_HEADER, read_grid, read_table
from slidescribe.cases.workbooks import Grid
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike

log = logging.getLogger(__name__)

_COMMENT = re.compile(r"#(?![\dA-Z]\S*$)")
"""Not a number such as #8, nor a spreadsheet's error such as #REF!."""

_Keys = Mapping[str, set[str]]
_Line = list[tuple[str, str]]
"""Each cell with its kind: "id" or "patient" by its heading, "title" above the heading, or else empty."""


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
    prefixes, bare_names = ({form(name) for name in (*ids, *patients)} for form in (_prefix, _bare))

    def matches(cell: str, kind: str) -> set[str]:
        place = PureWindowsPath(cell)
        by_id = set() if kind == "patient" else ids & {match_key(cell)} | accessions.get(accession_key(cell), set())
        by_patient = patients.get(patient_key(cell), set())
        if by_id and by_patient and not by_id <= by_patient and kind != "id":
            raise SlidescribeError(
                f"In {path}, {cell} is both a slide and another patient. Head the list id or patient."
            )
        if kind == "id" and by_id:
            return by_id
        if by_id or by_patient or kind == "patient":
            return by_id | by_patient
        by_file = ids & {match_key(place.name), match_key(re.sub(r"\.(np[yz]|hdf5)$", "", place.name))}
        return by_file or (folders.get(fold(place.name), set()) if place.name != cell else set())

    def looks_like_an_id(cell: str) -> bool:
        """Whether it starts as the ids or patients do, and is not one of them mistyped, rounded or with a remark."""
        hides_one = is_rounded(cell) or not bare_names.isdisjoint(_bare(match_key(w)) for w in (cell, *cell.split()))
        return _prefix(PureWindowsPath(cell).name) in prefixes and not hides_one

    keys, absent, strange = set[str](), list[str](), list[str]()
    lines = _lines(path, columns)
    for number, line in enumerate(lines):
        found = {cell: matches(cell, kind) for cell, kind in line}
        first, kind = line[0]
        if any(found.values()):
            keys.update(*found.values())
            # Several ids may share a line. Its other cells are remarks, dates or counts.
            others = (cell for cell, kind in line if not (kind or found[cell]) and _prefix(cell) and _has_digit(cell))
            absent += filter(looks_like_an_id, others)
            continue
        # An id that matches nothing is kept too, for the check of ids that lost their leading zeros.
        keys |= {match_key(cell) for cell, kind in line if kind in ("", "id")}
        if number == 0 and not kind and not any(map(_has_digit, found)):
            log.log(logging.INFO if lines[1:] else logging.WARNING, "In %s, %r is taken as a heading.", path, first)
        elif kind != "title" and not _COMMENT.match(first):
            (absent if any(map(looks_like_an_id, found)) else strange).append(first)
    return Exclusions(frozenset(keys), tuple(absent), tuple(strange))


def read_ids(path: PathLike, columns: Columns = USUAL_COLUMNS) -> set[str]:
    """Return the match key of every listed cell, for a caller that knows slides and patients of its own."""
    cells = (cell for line in _lines(Path(path), columns) for cell, _ in line)
    return {match_key(cell if match_key(cell) == fold(cell) else PureWindowsPath(cell).name) for cell in cells}


def require_matched(exclusions: Exclusions, path: Path) -> None:
    """Raise if a line is unlike any id or patient. It may be a withdrawn patient, who must not be trained on."""
    if exclusions.strange:
        raise SlidescribeError(
            f"{path} lists {name_some(exclusions.strange)}, unlike any slide, case or patient here. Write each as "
            "the tables do, give a patient column if they are patients, or remove those lines."
        )


def _lines(path: Path, columns: Columns) -> list[_Line]:
    """Read the lines that are not empty."""
    lines: Iterable[_Line]
    if id_column := id_column_of(path, columns):
        rows = read_table(path, [id_column])
        patient = patient_heading(tuple(rows[0] if rows else ()), fold(id_column))
        # A row about one slide may name its patient too, who is not withdrawn by that.
        named = ((row[fold(id_column)].strip(), row.get(patient or "patient", "")) for row in rows)
        lines = ([(id, "id") if id else (person, "patient")] for id, person in named)
    else:
        lines = _by_heading(read_grid(path, ["patient"]))
    filled = ([(unguarded(cell).strip(), kind) for cell, kind in line if cell.strip()] for line in lines)
    return [line for line in filled if line]


def _by_heading(grid: Grid) -> Iterator[_Line]:
    """Where a heading names the slides or the patients, read only those columns: a row's number is no patient."""
    headings = ((number, _column_kinds(cells)) for number, cells in enumerate(grid[: MAX_ROWS_ABOVE_HEADER + 1]))
    top, kinds = next(((number, kinds) for number, kinds in headings if kinds), (-1, {}))
    for number, cells in enumerate(grid):
        if number < top:
            yield [(cell, "title") for cell in cells]
        elif top < 0 or cells != grid[top]:
            named = [(cell, kinds[column]) for column, cell in enumerate(cells) if column in kinds and cell.strip()]
            beyond = [(cell, "") for cell in cells[len(grid[top]) :]]
            yield named + beyond if named else [(cell, "") for cell in cells]


def _column_kinds(cells: Sequence[str]) -> dict[int, str]:
    """Return the kind of each column of slides or patients, by position, if this row is a heading."""
    if any(map(_has_digit, cells)):
        return {}
    kinds = {}
    for column, heading in enumerate(map(fold, cells)):
        is_id = heading in ("slide", "path") or with_usual_names([heading], ["id"]) == ["id"]
        is_patient = patient_heading((heading,)) is not None
        if is_id or is_patient:
            kinds[column] = "" if is_id and is_patient else "id" if is_id else "patient"
    return kinds


def _has_digit(cell: str) -> bool:
    return any(map(str.isdigit, cell))


def _by_patient(sources: Sequence[Source], entries: Sequence[Entry]) -> _Keys:
    """The keys of each patient's slides and cases, under every name that the tables or the ids give that patient."""
    stated = {match_key(entry.id) for entry in entries if entry.patient}
    rows = [
        entry
        for entry in (*entries, *(Entry(s.id) for s in sources))
        if entry.patient or match_key(entry.id) not in stated
    ]
    implied = [patient_of(row.id) for row in rows]
    row_keys = [
        PatientKeys.of(row.patient, match_key(name or row.id), row.patient_is_a_case_id and bool(name), row.accession)
        for row, name in zip(rows, implied, strict=True)
    ]
    of_person, found = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    people = link_patients(row_keys)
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


def _bare(key: str) -> str:
    """Drop the punctuation and the leading zeros: p-0042 becomes p42."""
    return re.sub(r"(?<!\d)0+", "", re.sub(r"[\W_]", "", key))
