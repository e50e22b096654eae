"""Reports as one HTML file that prints a sheet a case. It has no script, and the template escapes all it is given."""

from collections.abc import Sequence

from slidescribe.runs.records import Record


def printable_page(records: Sequence[Record]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("slidescribe.runs.exports"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    # JSON can hold half of a surrogate pair, which no file can.
    return templates.get_template("printable.html").render(records=records).encode(errors="replace").decode()
