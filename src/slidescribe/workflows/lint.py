"""Check reports: their fields, and all that is wrong with them."""

from pathlib import Path

from slidescribe.cases.entries import Columns
from slidescribe.files import PathLike
from slidescribe.runs.records import Records, read_records
from slidescribe.workflows.steps.arguments import checking_paths


@checking_paths
def lint(
    reports: PathLike,
    *,
    vocabulary: PathLike | None = None,
    id_column: str = "id",
    report_column: str = "report",
) -> Records:
    """Parse each report of a file, or each draft of a run as it is shown.

    Look at `.report`, `.problems`, `.specimens` and `.label`.
    """
    return Records(read_records(Path(reports), vocabulary, Columns(id_column, report_column)))
