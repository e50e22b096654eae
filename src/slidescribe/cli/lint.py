import sys
import textwrap
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from slidescribe.cli import options
from slidescribe.cli.output import print_table, print_text

if TYPE_CHECKING:
    from slidescribe.reports.report import Problem
    from slidescribe.runs.records import Record, SpecimenRecord

_MAX_REPORTS_SHOWN = 30
_MAX_PROBLEMS_SHOWN_OF_A_KIND = 40
_COMMONEST_PROBLEMS_SHOWN = 10
_MAX_CHARACTERS_SHOWN = 200


def command(
    reports: Annotated[Path, typer.Argument(metavar="REPORTS", help="A JSON, CSV, TSV or xlsx file, or a run.")],
    as_json: options.Json = False,
    vocabulary: options.Vocabulary = None,
    id_column: options.IdColumn = "id",
    report_column: options.ReportColumn = "report",
) -> None:
    """Check reports for contradictions, typos, missing parts and unknown wording."""
    from slidescribe.workflows.lint import lint

    records = lint(reports, vocabulary=vocabulary, id_column=id_column, report_column=report_column)
    if as_json:
        from slidescribe.runs.lint_json import lint_json

        sys.stdout.writelines(lint_json(records))
    else:
        if len(records) <= _MAX_REPORTS_SHOWN:
            _print_fields(records)
        _print_problems(records)
        _print_summary(records)
    if any(record.problems for record in records):
        raise typer.Exit(1)


def _print_fields(records: Sequence["Record"]) -> None:
    for record in records:
        for specimen in record.specimens:
            _print_specimen(record, specimen)
        if not record.label.report and all(one.label != record.label for one in record.specimens):
            print_text(f"  Held back, for a slide that names no part: {record.label.reason}", "yellow")
    print_text()


def _print_specimen(record: "Record", specimen: "SpecimenRecord") -> None:
    report = specimen.report
    details = [f"favor {finding.favored}" for finding in report.findings if finding.favored]
    details += (name for finding in report.findings for name in finding.accompanied_by)
    for name, value in (*(pair for finding in report.findings for pair in finding.attributes), *report.notes):
        attribute = record.vocabulary.attribute(name)
        details.append(f"{attribute.label} {'+'.join(value) if isinstance(value, tuple) else value}{attribute.unit}")
    heading = f"{record.id}, part {specimen.part}" if specimen.part else record.id
    fields = report.organ, report.procedure, "; ".join(finding.term for finding in report.findings)
    print_text("  ·  ".join([heading, *(field or "-" for field in fields)]))
    if details:
        print_text(f"  {', '.join(details)}", "dim")
    if not specimen.usable:
        print_text(f"  Held back: {specimen.label.reason}", "yellow")


def _print_problems(records: Sequence["Record"]) -> None:
    from slidescribe.cases.ids import name_some
    from slidescribe.reports.report import ProblemKind

    ids_by_problem: dict[Problem, list[str]] = defaultdict(list)
    for record in records:
        for problem in record.problems:
            ids_by_problem[problem].append(record.id)
    rows: list[list[object]] = []
    for kind in ProblemKind:
        found = sorted(
            (item for item in ids_by_problem.items() if item[0].kind is kind), key=lambda item: -len(item[1])
        )
        # Prose has thousands of different unknown words, of which only the commonest are worth a line.
        is_brief = len(found) > _MAX_PROBLEMS_SHOWN_OF_A_KIND and kind is not ProblemKind.CONTRADICTION
        most = _COMMONEST_PROBLEMS_SHOWN if is_brief else _MAX_PROBLEMS_SHOWN_OF_A_KIND
        for problem, ids in found[:most]:
            listed = ", ".join(ids) if kind is ProblemKind.CONTRADICTION else name_some(ids)
            rows.append([kind, len(ids), textwrap.shorten(problem.message, _MAX_CHARACTERS_SHOWN), listed])
        if rest := found[most:]:
            rows.append([kind, None, f"And {len(rest):,} more, which --json lists.", None])
    if rows:
        print_table(["problem", "reports", "what", "where"], rows)


def _print_summary(records: Sequence["Record"]) -> None:
    from slidescribe.runs.records import LabelCounts

    for line in LabelCounts.of((record.id, record.label) for record in records).lines("usable"):
        print_text(line)
    if len(specimens := [one for record in records for one in record.specimens]) > len(records):
        usable = sum(one.usable for one in specimens)
        own = "A slide whose name gives its part takes that specimen's label."
        print_text(f"Specimens: {usable:,} usable, {len(specimens) - usable:,} held back. {own}")
    counts = Counter(kind for record in records for kind in sorted({problem.kind for problem in record.problems}))
    found = ", ".join(f"{kind} in {count:,}" for kind, count in counts.most_common()) or "no problems"
    print_text(f"{len(records):,} report{'s' * (len(records) != 1)}: {found}. --json gives every field of each.")
