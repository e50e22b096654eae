"""Results that turn into a pandas DataFrame, and show as a table in Jupyter. pandas is needed only for the first."""

from collections.abc import Iterator, Mapping
from html import escape
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from slidescribe.errors import SlidescribeError

if TYPE_CHECKING:
    import pandas

Row = Mapping[str, Any]

_SHOWN_ROWS, _SHOWN_CHARACTERS = 10, 300


class Tabular:
    def rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def to_dataframe(self) -> "pandas.DataFrame":
        try:
            import pandas
        except ImportError:
            raise SlidescribeError("to_dataframe needs pandas. Run: pip install pandas") from None
        return pandas.DataFrame(list(self.rows()))

    def _repr_html_(self) -> str:
        rows = list(islice(self.rows(), _SHOWN_ROWS + 1))
        return html_table(rows[:_SHOWN_ROWS]) + (
            "<p>to_dataframe() has the other rows.</p>" * (len(rows) > _SHOWN_ROWS)
        )


class HasRow(Protocol):
    def as_row(self) -> Row: ...


Item = TypeVar("Item", bound=HasRow)


class Results(list[Item], Tabular):
    """A list with a row an item."""

    def rows(self) -> Iterator[Row]:
        return (item.as_row() for item in self)


def html_table(rows: list[Row]) -> str:
    """Every cell is escaped. Columns that are empty in these rows are left out."""
    names = list(dict.fromkeys(name for row in rows for name, value in row.items() if value not in (None, "")))
    head = "".join(f"<th>{escape(name)}</th>" for name in names)
    body = "".join(f"<tr>{''.join(_cell(row.get(name)) for name in names)}</tr>" for row in rows)
    # The classes keep MathJax from reading dollar signs as formulas.
    return f'<table class="tex2jax_ignore mathjax_ignore"><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>'


def _cell(value: object) -> str:
    text = "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)
    shown = text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}…"
    return f'<td style="text-align: left; white-space: pre-wrap">{escape(shown)}</td>'
