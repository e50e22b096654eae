"""Reading, merging and checking vocabulary files."""

import tomllib
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike, read_text
from slidescribe.reports.lexicon import SLOT
from slidescribe.reports.rows import Kind, Rows

FORMAT_VERSION = 1
_DATA = Path(__file__).with_name("data")
_CURE = "docs/reports.md describes the fields."
_IN_TOML_TERMS = {
    "tuple_type": "this must be a list: put values in [brackets], and start each row with two, as in [[term]]",
    "extra_forbidden": "there is no such field",
    "missing": "this field is needed",
}

Tables = dict[str, Any]


def built_in_tables() -> Tables:
    tables: Tables = {}
    for path in sorted(_DATA.glob("*.toml")):
        for section, content in tomllib.loads(path.read_text(encoding="utf-8")).items():
            tables[section] = tables.get(section, []) + content if isinstance(content, list) else content
    return tables


def read_tables(path: PathLike) -> Tables:
    try:
        # Text that is pasted from a web page or a word processor brings these.
        return tomllib.loads(read_text(Path(path)).replace("\N{NO-BREAK SPACE}", " "))
    except OSError as error:
        raise SlidescribeError(f"Cannot read the vocabulary {path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise SlidescribeError(f"{path} is not valid TOML: {error}. {_CURE}") from error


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
            if str(row.get("parent")).casefold() in names and "parent" in row:
                row["parent"] = names[row["parent"].casefold()]
    return tables


def checked_rows(tables: Tables, source: str) -> Rows:
    _refuse_newer(tables, source)
    try:
        rows = Rows.model_validate(tables)
    except ValidationError as error:
        first = error.errors()[0]
        cause = _IN_TOML_TERMS.get(first["type"], first["msg"].removeprefix("Value error, "))
        raise SlidescribeError(f"{source}: {_place(tables, first['loc'])}: {cause}. {_CURE}") from error
    if fault := next(_faults(rows), None):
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
            return ", ".join([f"{section} {row.get('name', '')!r}", *map(str, fields[:1])])
        case _:
            return ", ".join(map(str, location))


def _faults(rows: Rows) -> Iterator[str]:
    terms = {term.name for term in rows.term}
    organs = {organ.name for organ in rows.organ}
    attributes = {attribute.name for attribute in rows.attribute}

    def undefined(owner: str, kind: str, names: Iterable[str | None], known: set[str]) -> Iterator[str]:
        return (
            f"{owner!r} refers to the {kind} {name!r}, which has no row" for name in names if name and name not in known
        )

    def slots(patterns: Iterable[str], owner: str) -> list[str]:
        return [slot["name"] or owner for pattern in patterns for slot in SLOT.finditer(pattern)]

    parents = {term.name: {term.parent, *(m.parent for m in term.in_organ.values())} - {None} for term in rows.term}
    for organ in rows.organ:
        yield from undefined(organ.name, "organ", [organ.part_of], organs)
    for term in rows.term:
        wordings = sum((there.write for there in term.in_organ.values()), term.synonyms + term.write)
        yield from undefined(term.name, "term", (*parents[term.name], term.negates, *term.rules_out), terms)
        yield from undefined(term.name, "organ", term.in_organ, organs)
        yield from undefined(term.name, "attribute", slots(wordings, "{}"), attributes)
    for attribute in rows.attribute:
        yield from undefined(attribute.name, "term", (*attribute.of, *attribute.asserts.values()), terms)
        yield from undefined(attribute.name, "organ", attribute.organs, organs)
        referred = (*attribute.derived_from, *slots(attribute.read + attribute.write, attribute.name))
        yield from undefined(attribute.name, "attribute", referred, attributes)
        if not any(slots([wording], attribute.name) == [attribute.name] for wording in attribute.write):
            yield f"{attribute.name!r} needs a wording of its own under write, such as ', {attribute.label} {{}}'"
        if bool(attribute.values) == (attribute.kind is Kind.QUANTITY):
            yield f"{attribute.name!r} needs values, or a range alone if it is a quantity"
        inputs = [row for row in rows.attribute if row.name in attribute.derived_from]
        if any(row.derived_from or not row.values or not row.is_numeric for row in inputs):
            yield f"{attribute.name!r} can be derived only from numbered grades that are not derived themselves"
    for rule in rows.rule:
        yield from undefined(rule.name, "term", [rule.term], terms)
        yield from undefined(rule.name, "attribute", [rule.attribute, *rule.when], attributes)
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        yield f"{error.args[1][0]!r} is its own ancestor"
