"""Reading and merging vocabulary files."""

import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeGuard

from pydantic import ValidationError

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.reports.toml_files import Tables, read_toml
from slidescribe.reports.vocabulary.schema import VocabularyRows
from slidescribe.reports.vocabulary.validation import validation_errors

FORMAT_VERSION = 2
_DATA = Path(__file__).with_name("data")
_CURE = "docs/reports.md describes the fields."
_IN_TOML_TERMS = {
    "tuple_type": "this must be a list: put values in [brackets], and start each row with two, as in [[term]]",
    "extra_forbidden": "there is no such field",
    "missing": "this field is needed",
    "string_pattern_mismatch": "a name needs a letter or a digit, and an attribute's can hold only those and _",
}


def core_tables() -> Tables:
    """The grammar, and the terms of REG's seven organs."""
    return _with_files(
        {"version": FORMAT_VERSION}, [*sorted(_DATA.glob("grammar/*.toml")), *sorted(_DATA.glob("reg/*.toml"))]
    )


def built_in_tables() -> Tables:
    return _with_files(core_tables(), sorted(_DATA.glob("general/*.toml")))


def with_users_rows(extra: Tables, source: str) -> Tables:
    _refuse_newer(extra, source)
    tables = _with_parents_matched(_merged(built_in_tables(), extra)) | {"version": FORMAT_VERSION}
    own = {str(row.get("name")).casefold() for row in _rows_of(extra)}
    names = (row.get("name") for row in _rows_of(tables))
    return tables | {"preferred": [name for name in names if isinstance(name, str) and name.casefold() in own]}


def upgraded(stored: Tables) -> Tables:
    """Give a stored vocabulary what it lacks of today's grammar. Its rows keep their meaning, and it gains no term."""
    if not isinstance(stored, dict):
        return stored
    grammar = _with_files({}, sorted(_DATA.glob("grammar/*.toml")))
    if _are_rows(terms := stored.get("term")):  # Older formats have no `placeholder`, and knew that term by its name.
        stored = stored | {
            "term": [{"placeholder": True} | row if row.get("name") == "tumor" else row for row in terms]
        }
    if stored.get("version", 1) == 1:
        return _merged(grammar, stored | {"clue": []}) | {"version": FORMAT_VERSION}
    tables = {name: stored.get(name, {}) for name in ("words", "spellings")}
    return stored | {name: grammar[name] | table for name, table in tables.items() if isinstance(table, dict)}


def _with_files(tables: Tables, paths: Iterable[Path]) -> Tables:
    for path in paths:
        tables = _merged(tables, tomllib.loads(path.read_text(encoding="utf-8")))
    return tables


def _rows_of(tables: Tables) -> list[Tables]:
    return [row for section in tables.values() if _are_rows(section) for row in section]


def _are_rows(section: object) -> TypeGuard[list[Tables]]:
    return isinstance(section, list) and all(isinstance(row, dict) for row in section)


def read_tables(path: PathLike) -> Tables:
    return read_toml(Path(path), _CURE)


def _merged(base: Tables, extra: Tables) -> Tables:
    """Add the rows of `extra`. One that repeats a name changes the fields that it gives, and adds to the synonyms."""
    tables = dict(base)
    for section, content in extra.items():
        old = base.get(section)
        if isinstance(old, list) and _are_rows(content):
            rows = {row["name"].casefold(): row for row in old}
            for row in content:
                key = str(row.get("name")).casefold()
                rows[key] = _updated(rows[key], row) | {"name": rows[key].get("name")} if key in rows else row
            tables[section] = list(rows.values())
        else:
            tables[section] = _updated(old, content)
    return tables


def _updated(old: Any, new: Any, adding: bool = True) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        replaced = ("write", "values", "range", "derived_from")
        return old | {field: _updated(old.get(field), value, field not in replaced) for field, value in new.items()}
    if adding and isinstance(old, list) and isinstance(new, list):
        return old + [item for item in new if item not in old]
    return new


def _with_parents_matched(tables: Tables) -> Tables:
    """Let people write a parent in any letter case."""
    terms = tables["term"]
    if _are_rows(terms):
        names = {str(row.get("name")).casefold(): row.get("name") for row in terms}
        for row in terms:
            if isinstance(parent := row.get("parent"), str):
                row["parent"] = names.get(parent.casefold(), parent)
    return tables


def checked_rows(tables: Tables, source: str) -> VocabularyRows:
    _refuse_newer(tables, source)
    try:
        rows = VocabularyRows.model_validate(tables)
    except ValidationError as error:
        first = error.errors()[0]
        cause = _IN_TOML_TERMS.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise SlidescribeError(f"{source}: {_place(tables, first['loc'])}: {cause}. {_CURE}") from error
    if fault := next(validation_errors(rows), None):
        raise SlidescribeError(f"{source}: {fault}. {_CURE}")
    return rows


def _refuse_newer(tables: Tables, source: str) -> None:
    version = tables.get("version") if isinstance(tables, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise SlidescribeError(
            f"{source} has vocabulary format {version}, and this Slidescribe reads {FORMAT_VERSION}. Upgrade it."
        )


def _place(tables: Tables, location: tuple[int | str, ...]) -> str:
    match location:
        case (str(section), int(index), *fields) if isinstance(row := tables[section][index], dict):
            which = repr(row["name"]) if row.get("name") else "without a name"
            return ", ".join([f"{section} {which}", *map(str, fields[:1])])
        case _:
            return ", ".join(map(str, location))
