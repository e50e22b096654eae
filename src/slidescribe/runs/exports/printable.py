"""Reports as one HTML file, with a sheet for each accession or lone case. It has no script, and escapes all text."""

from collections.abc import Sequence
from datetime import date

from slidescribe.runs.accessions import Accession, by_accession
from slidescribe.runs.records import Record

_REVIEWED, _DRAFT = "Reviewed", "Draft, not reviewed"


def printable_page(records: Sequence[Record]) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    templates = Environment(
        loader=PackageLoader("slidescribe.runs.exports"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    templates.filters |= {"stamp": _stamp, "stamp_of_all": _stamp_of_all}
    page = templates.get_template("printable.html").render(
        accessions=by_accession(records), today=date.today().isoformat(), reviewed=_REVIEWED
    )
    # JSON can hold half of a surrogate pair, which no file can.
    return page.encode(errors="replace").decode()


def _stamp(record: Record) -> str | None:
    """A person's report from a file has none."""
    if record.is_signed:
        return _REVIEWED
    if record.is_rejected:
        return "Rejected"
    return _DRAFT if record.is_unreviewed_draft or record.report.doubt else None


def _stamp_of_all(accession: Accession) -> str | None:
    stamps = set(map(_stamp, accession.records))
    if len(stamps) == 1 and not accession.absent_parts:
        return stamps.pop()
    return "Draft, partly reviewed" if _DRAFT in stamps else "Incomplete"
