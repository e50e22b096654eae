"""Tables that a Python caller holds in memory. For the length of a call each goes by a name such as `<reports>`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

from slidescribe.cases.column_aliases import patient_heading, with_usual_names
from slidescribe.cases.ids import fold
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.results import Results, Tabular


class DataFrameLike(Protocol):
    def to_dict(self, *args: Any, **kwargs: Any) -> Any: ...


Table = PathLike | Mapping[Any, Any] | Iterable[Any] | DataFrameLike
"""A file, a dict of id to text or to a record, a list of records, or a pandas DataFrame."""
TableList = Table | Iterable[Table]

_held: ContextVar[Mapping[Path, list[Any]]] = ContextVar("memory_tables")


def held_rows(path: Path) -> list[Any] | None:
    return _held.get({}).get(path)


@contextmanager
def holding(tables: Mapping[Path, list[Any]]) -> Iterator[None]:
    token = _held.set({**_held.get({}), **tables})
    try:
        yield
    finally:
        _held.reset(token)


def is_row(item: object, id_column: str) -> bool:
    """Tell a row from a dict of id to text, which is a table by itself."""
    keys = with_usual_names([fold(str(key)) for key in item], ["id"]) if isinstance(item, Mapping) else []
    return hasattr(item, "as_row") or "id" in keys or fold(id_column) in keys


def as_rows(name: str, table: Any, id_column: str, report_column: str) -> list[Any]:
    """Return records, Slidescribe's own results, or bare ids."""
    if isinstance(table, Tabular) and not isinstance(table, Results):
        return list(table.rows())
    if hasattr(table, "to_dict") and hasattr(table, "notna"):
        table = _from_pandas(name, table, id_column)
    if isinstance(table, Mapping) and table:
        table = _from_mapping(name, table, id_column)
    if not isinstance(table, Iterable) or isinstance(table, bytes):
        raise SlidescribeError(
            f"`{name}` takes a path, a dict, a list of records or a DataFrame, not {type(table).__name__}."
        )

    def as_row(item: Any) -> Any:
        if hasattr(item, "_asdict"):
            return item._asdict()
        match item:
            case (id, Mapping() as facts):
                return {id_column: id, **facts}
            case (id, text):
                return {id_column: id, report_column: text}
        return item

    return [as_row(item) for item in table]


def _from_pandas(name: str, table: Any, id_column: str) -> list[Any]:
    # pandas has several kinds of missing value.
    table = table.astype(object).where(table.notna(), None)
    if table.ndim == 1:
        if name != "exclude":
            return list(table.items())
        return [{"patient": cell} for cell in table] if patient_heading((fold(str(table.name)),)) else list(table)
    if not table.columns.is_unique:
        twice = table.columns[table.columns.duplicated()][0]
        raise SlidescribeError(f"`{name}` has two columns named {twice!r}. Rename or remove one.")
    is_named = any(level is not None for level in table.index.names)
    if (is_named or table.index.dtype.kind != "i") and not is_row(dict.fromkeys(table.columns), id_column):
        table = table.reset_index(names=None if is_named or table.index.nlevels > 1 else id_column)
    return list(table.to_dict("records"))


def _from_mapping(name: str, table: Mapping[Any, Any], id_column: str) -> list[Any]:
    """Return the rows of a dict of ids, of a dict of columns, or of one record."""
    headings = tuple(fold(str(key)) for key in table)
    if not (is_row(table, id_column) or patient_heading(headings)):
        return list(table.items())
    if any(isinstance(column, str) or not isinstance(column, Iterable) for column in table.values()):
        return [table] if fold(id_column) in headings or "patient" in headings else list(table.items())
    columns = [list(column.values() if isinstance(column, Mapping) else column) for column in table.values()]
    if len(set(map(len, columns))) > 1:
        raise SlidescribeError(f"The columns of `{name}` differ in length. Give each a cell for every row.")
    return [dict(zip(table, cells, strict=True)) for cells in zip(*columns, strict=True)]
