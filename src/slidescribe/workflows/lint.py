"""Check reports: their fields, and all that is wrong with them."""

from slidescribe.cases.entries import Columns
from slidescribe.cases.memory_tables import Table
from slidescribe.files import PathLike
from slidescribe.runs.exports.formats import Records
from slidescribe.runs.records import read_records
from slidescribe.workflows.steps.arguments import checking_arguments, path_of


@checking_arguments
def lint(
    reports: Table,
    *,
    vocabulary: PathLike | None = None,
    id_column: str = "id",
    report_column: str = "report",
) -> Records:
    """Parse each report of a file, or each draft of a run as it is shown.

    Look at `.report`, `.problems`, `.specimens` and `.label`.
    """
    return Records(read_records(path_of(reports), vocabulary, Columns(id_column, report_column)))
