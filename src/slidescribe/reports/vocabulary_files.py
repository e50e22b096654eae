"""Reading and merging vocabulary files."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.reports.rows import Rows
from slidescribe.reports.toml_files import Tables, read_toml
from slidescribe.reports.vocabulary_faults import faults_of

FORMAT_VERSION = 1
_DATA = Path(__file__).with_name("data")
_CURE = "docs/reports.md describes the fields."
_IN_TOML_TERMS = {
    "tuple_type": "this must be a list: put values in [brackets], and start each row with two, as in [[term]]",
    "extra_forbidden": "there is no such field",
    "missing": "this field is needed",
    "string_pattern_mismatch": "a name needs a letter or a digit, and an attribute's can hold only those and _",
}


def built_in_tables() -> Tables:
    tables: Tables = {}
    for path in sorted(_DATA.glob("*.toml")):
        for section, content in tomllib.loads(path.read_text(encoding="utf-8")).items():
            tables[section] = tables.get(section, []) + content if isinstance(content, list) else content
    for path in sorted(_DATA.glob("general/*.toml")):
        tables = merged(tables, tomllib.loads(path.read_text(encoding="utf-8")), path.name)
    return tables


def read_tables(path: PathLike) -> Tables:
    return read_toml(Path(path), _CURE)


def merged(base: Tables, extra: Tables, source: str) -> Tables:
    """Add the rows of `extra`. One that repeats a name changes the fields that it gives, and adds to the synonyms."""
    _refuse_newer(extra, source)
    tables = dict(base)
    for section, content in extra.items():
        old = base.get(section)
        if isinstance(old, list) and isinstance(content, list) and all(isinstance(row, dict) for row in content):
            rows = {row["name"].casefold(): row for row in old}
            for row in content:
                key = str(row.get("name")).casefold()
                rows[key] = _updated(rows[key], row) | {"name": rows[key].get("name")} if key in rows else row
            tables[section] = list(rows.values())
        else:
            tables[section] = _updated(old, content)
    return _with_parents_matched(tables)


def _updated(old: Any, new: Any, adding: bool = True) -> Any:
    if isinstance(old, dict) and isinstance(new, dict):
        replaced = ("write", "values", "range", "derived_from")
        return old | {field: _updated(old.get(field), value, field not in replaced) for field, value in new.items()}
    return old + new if adding and isinstance(old, list) and isinstance(new, list) else new


def _with_parents_matched(tables: Tables) -> Tables:
    """Let people write a parent in any letter case."""
    terms = tables["term"]
    if isinstance(terms, list) and all(isinstance(row, dict) for row in terms):
        names = {str(row.get("name")).casefold(): row.get("name") for row in terms}
        for row in terms:
            if isinstance(parent := row.get("parent"), str):
                row["parent"] = names.get(parent.casefold(), parent)
    return tables


def checked_rows(tables: Tables, source: str) -> Rows:
    _refuse_newer(tables, source)
    try:
        rows = Rows.model_validate(tables)
    except ValidationError as error:
        first = error.errors()[0]
        cause = _IN_TOML_TERMS.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise SlidescribeError(f"{source}: {_place(tables, first['loc'])}: {cause}. {_CURE}") from error
    if fault := next(faults_of(rows), None):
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
