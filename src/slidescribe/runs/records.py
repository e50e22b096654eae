"""The reports of a file, or the drafts of a run, each with its parsed fields."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from slidescribe.cases.sheet import Columns, read_reports
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.reports.fields import Json, fields_as_json
from slidescribe.reports.parsing import Parsed, parse
from slidescribe.reports.problems import Problem, ProblemKind
from slidescribe.reports.rendering import render
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Vocabulary, load_vocabulary

if TYPE_CHECKING:
    from slidescribe.runs.draft import Draft


@dataclass(frozen=True)
class Record:
    id: str
    written: str
    """The text as the file has it, or as the run shows it: never an uncertain draft's best guess."""
    report: Report
    problems: tuple[Problem, ...]
    vocabulary: Vocabulary
    draft: "Draft | None" = None

    @property
    def text(self) -> str:
        """The report rendered from its fields."""
        return _rendered(self.report, self.vocabulary)

    def fields_as_json(self) -> Json:
        return fields_as_json(self.report, self.vocabulary)


_rendered = lru_cache(maxsize=4096)(render)


def read_records(source: Path, vocabulary_file: PathLike | None, columns: Columns) -> list[Record]:
    if not source.is_dir():
        vocabulary = load_vocabulary(vocabulary_file)
        return [_record(entry.id, entry.report or "", vocabulary) for entry in read_reports(source, columns)]
    from slidescribe.runs.run import read_run  # Only a run needs NumPy.

    run = read_run(source)
    if vocabulary_file:
        raise SlidescribeError(f"The run {source} carries its model's vocabulary. Leave out --vocabulary.")
    return [_record(draft.id, draft.report, run.vocabulary, draft) for draft in run.drafts]


def _record(id: str, text: str, vocabulary: Vocabulary, draft: "Draft | None" = None) -> Record:
    try:
        parsed = parse(text, vocabulary)
    except SlidescribeError as refusal:
        parsed = Parsed(Report(None, None, ()), (Problem(ProblemKind.TOO_LONG, str(refusal)),), None)
    return Record(id, text, parsed.report, parsed.problems, vocabulary, draft)
