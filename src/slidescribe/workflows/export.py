"""Write reports or drafts for other programs."""

from pathlib import Path

from slidescribe.cases.sheet import USUAL_COLUMNS, Columns
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.runs.exports.formats import FORMATS
from slidescribe.runs.records import Record, read_records


def export(
    source: PathLike,
    to: str,
    output: PathLike,
    *,
    vocabulary: PathLike | None = None,
    id_column: str = USUAL_COLUMNS.id,
    report_column: str = USUAL_COLUMNS.report,
) -> list[Record]:
    """Write a reports file or a run as a submission, json, csv or fhir, and return what was written."""
    source, output = Path(source), Path(output)
    write = FORMATS.get(to.lower())
    if write is None:
        raise SlidescribeError(f"There is no format {to!r}. Choose one of {', '.join(FORMATS)}.")
    records = read_records(source, vocabulary, Columns(id_column, report_column))
    if output.is_dir():
        raise SlidescribeError(f"{output} is a folder. Give the name of a file to -o.")
    if output.exists() and any(path.exists() and output.samefile(path) for path in _inputs(source, vocabulary)):
        raise SlidescribeError(f"Writing {output} would replace what it is made from. Give another name to -o.")
    write(records, output)
    return records


def _inputs(source: Path, vocabulary: PathLike | None) -> list[Path]:
    if not source.is_dir():
        return [source, Path(vocabulary or source)]
    from slidescribe.runs.run import DRAFTS, MANIFEST, REPORTS

    return [*(source / name for name in (DRAFTS, MANIFEST, REPORTS)), *source.glob("*.sqlite")]
