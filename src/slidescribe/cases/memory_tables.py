"""Tables that a Python caller holds in memory. For the length of a call each goes by a name such as `<reports>`."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Protocol

from slidescribe.cases.column_aliases import with_usual_names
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
    if hasattr(table, "to_dict"):
        # pandas has several kinds of missing value.
        table = table.astype(object).where(table.notna(), None)
        if table.ndim == 2:
            has_index = table.index.name is not None or table.index.dtype.kind != "i"
            if has_index and not is_row(dict.fromkeys(table.columns), id_column):
                table = table.reset_index(names=table.index.name or id_column)
            return list(table.to_dict("records"))
        table = list(table) if name == "exclude" else list(table.items())
    if isinstance(table, Mapping) and is_row(table, id_column) and not isinstance(next(iter(table.values())), str):
        return [dict(zip(table, cells, strict=True)) for cells in zip(*table.values(), strict=True)]
    if not isinstance(table, Iterable) or isinstance(table, bytes):
        raise SlidescribeError(
            f"`{name}` takes a path, a dict, a list of records or a DataFrame, not {type(table).__name__}."
        )

    def as_row(item: Any) -> Any:
        match item:
            case (id, Mapping() as facts):
                return {id_column: id, **facts}
            case (id, text):
                return {id_column: id, report_column: text}
        return item

    return [as_row(item) for item in (table.items() if isinstance(table, Mapping) else table)]
