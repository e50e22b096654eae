"""The reports of a file, or the drafts of a run, each with its parsed fields, and the count of their labels."""

import logging
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Self

from slidescribe.cases.entries import Columns, Entry, read_reports
from slidescribe.cases.ids import name_some
from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.reports.batches import parse_all
from slidescribe.reports.fields import Json, fields_as_json
from slidescribe.reports.labels import Cause, Label, label_of_case, label_of_specimen, with_organs_alike
from slidescribe.reports.parsing import Parsed
from slidescribe.reports.render import can_be_restyled, render, render_withheld, restyled
from slidescribe.reports.report import Problem, ProblemKind, Report
from slidescribe.reports.styles.loading import style_of
from slidescribe.reports.vocabulary import Vocabulary, load_vocabulary

if TYPE_CHECKING:
    from slidescribe.runs.draft import Draft
    from slidescribe.runs.reviews import Decision
    from slidescribe.runs.run import Run

log = logging.getLogger(__name__)

_REJECTION = re.compile(r"no draft \(rejected\)", re.IGNORECASE)
_SHOWN_CHARACTERS = 100
_FINGERPRINT_DIGITS = 8
_UNSETTLING = (ProblemKind.CONTRADICTION, ProblemKind.UNCLEAR)


@dataclass(frozen=True)
class SpecimenRecord:
    part: str | None
    """Its letter or number in the report."""
    report: Report
    problems: tuple[Problem, ...]
    label: Label
    """What training would take from a slide of this part."""
    is_gravest: bool

    @property
    def usable(self) -> bool:
        return self.label.report is not None


@dataclass(frozen=True)
class Record:
    id: str
    written: str
    """The text as the file has it, as the run shows it or as a reviewer left it: never an unchecked best guess."""
    parsed: Parsed
    specimens: tuple[SpecimenRecord, ...]
    label: Label
    """What training would take from a slide that names no part."""
    vocabulary: Vocabulary
    draft: "Draft | None" = None
    decision: "Decision | None" = None
    is_copied_draft: bool = False
    """Read from a file of drafts, and not from their run."""
    trained_on: bool = False
    warnings: tuple[str, ...] = ()
    """What was wrong with the slides."""
    accession: str | None = None
    part: str | None = None
    parts_in_the_run: tuple[str, ...] = ()
    """All the parts of its accession, of which an export may hold only some."""
    patient: str | None = None
    slides: tuple[str, ...] = ()
    model: str | None = None
    """The name of the model that drafted it, with the start of its fingerprint."""

    def __repr__(self) -> str:
        kinds = list(dict.fromkeys(problem.kind.value for problem in self.problems))
        return f"Record({self.id!r}, {textwrap.shorten(self.written, _SHOWN_CHARACTERS)!r}, problems={kinds})"

    @property
    def report(self) -> Report:
        """The report of the gravest specimen."""
        return self.parsed.report

    @property
    def problems(self) -> tuple[Problem, ...]:
        """The problems of all specimens."""
        return self.parsed.problems

    @property
    def is_unreviewed_draft(self) -> bool:
        return self.is_copied_draft or (self.draft is not None and self.decision is None)

    @property
    def cautions(self) -> list[str]:
        """What a reader must be told beside the text, in the formats that have no field for each."""
        flattered = ["The model was trained on this case."] if self.trained_on and self.is_unreviewed_draft else []
        return [*flattered, *self.warnings, *self.clashes]

    @property
    def clashes(self) -> list[str]:
        """Where its text contradicts itself, or can be read in two ways."""
        return [problem.message for problem in self.problems if problem.kind in _UNSETTLING]

    @property
    def is_signed(self) -> bool:
        """Whether a reviewer accepted or corrected it."""
        return self.decision is not None and self.decision.report is not None

    @property
    def is_rejected(self) -> bool:
        """Whether a reviewer rejected it. That is read from the text, which is all that every export keeps."""
        return bool(_REJECTION.search(self.report.doubt or "")) and not self.report.findings

    @property
    def text(self) -> str:
        """The gravest specimen, rendered from its fields."""
        return render(self.report, self.vocabulary)

    def fields_as_json(self) -> Json:
        return fields_as_json(self.report, self.vocabulary)


def read_records(source: Path, vocabulary_file: PathLike | None, columns: Columns) -> list[Record]:
    if not source.is_dir():
        return records_of(read_reports(source, columns), load_vocabulary(vocabulary_file))
    run = open_run(source, vocabulary_file)
    return [record_of(draft, None, run.vocabulary) for draft in run.drafts]


def records_of(entries: Iterable[Entry], vocabulary: Vocabulary) -> list[Record]:
    entries = list(entries)
    records = _records([(entry.id, entry.report or "") for entry in entries], vocabulary)
    return [
        replace(record, accession=entry.accession, part=entry.part if entry.accession else None, patient=entry.patient)
        if entry.accession or entry.patient
        else record
        for record, entry in zip(records, entries, strict=True)
    ]


def open_run(folder: Path, vocabulary_file: PathLike | None) -> "Run":
    from slidescribe.runs.run import read_run  # Only a run needs NumPy.

    run = read_run(folder)
    if vocabulary_file:
        raise SlidescribeError(f"The run {folder} carries its model's vocabulary. Leave out --vocabulary.")
    return run


def reviewed_records(run: "Run") -> list[Record]:
    """Each case as its reviewer left it, or else as its draft."""
    from slidescribe.runs.reviews import Reviews

    latest = Reviews(run.folder).latest()
    if gone := [id for id, decision in latest.items() if decision.report and id not in run.cases]:
        log.warning("Reviewed cases that the run no longer holds are left out: %s.", name_some(gone))
    warn_of_reopened(run, latest)
    return run_records(run, run.drafts, latest)


def signed_records(run: "Run") -> list[Record]:
    """The accepted and corrected cases. Raises where there is none."""
    if signed := [record for record in reviewed_records(run) if record.is_signed]:
        return signed
    raise SlidescribeError(f"No case of {run.folder} is accepted or corrected yet. Run `slidescribe review` on it.")


def run_records(run: "Run", drafts: Sequence["Draft"], latest: Mapping[str, "Decision"]) -> list[Record]:
    """`drafts` are the run's, or those of whole accessions in it."""
    parts = defaultdict(list)
    for draft in drafts:
        parts[draft.accession].append(draft.part or draft.id)
    return [
        replace(
            record := record_of(draft, latest.get(draft.id), run.vocabulary),
            parts_in_the_run=tuple(parts[draft.accession]) if draft.accession else (),
            patient=run.cases[draft.id].named_patient,
            slides=draft.slides or tuple(source.id for source in run.cases[draft.id].sources),
            model=_model_name(run, record.decision),
        )
        for draft in drafts
    ]


def _model_name(run: "Run", decision: "Decision | None") -> str:
    """Name the model whose draft the reviewer saw, which need not be the one that last drafted the run."""
    fingerprint = decision.model_fingerprint if decision else run.model.fingerprint
    name = run.model.name if fingerprint == run.model.fingerprint else "an earlier one"
    return f"{name} ({fingerprint[:_FINGERPRINT_DIGITS]})"


def warn_of_reopened(run: "Run", latest: Mapping[str, "Decision"]) -> None:
    signed = ((draft, latest[draft.id]) for draft in run.drafts if draft.id in latest and latest[draft.id].report)
    if ids := [draft.id for draft, decision in signed if not decision.is_about(draft)]:
        log.warning("Reviewed cases whose slides have changed are open again: %s.", name_some(ids))


def record_of(draft: "Draft", latest: "Decision | None", vocabulary: Vocabulary) -> Record:
    decision = latest if latest and latest.stands_for(draft) else None
    text = draft.report
    if decision:
        text = decision.report or render_withheld(decision.verdict, "A reviewer rejected the draft.")
    [record] = _records([(draft.id, text)], vocabulary)
    facts = {name: getattr(draft, name) for name in ("trained_on", "warnings", "accession", "part")}
    return replace(record, draft=draft, decision=decision, **facts)


def restyled_records(records: Sequence[Record], vocabulary: Vocabulary) -> list[Record]:
    """Word the records in the vocabulary's style. A text that says more than its fields stays as it was written."""
    style = style_of(vocabulary)
    anew = _records([(one.id, restyled(one.written, vocabulary, style)) for one in records], vocabulary)
    if kept := [one.id for one in records if not can_be_restyled(one.parsed)]:
        log.info("Reports that say more than their fields are kept (%s): %s.", f"{len(kept):,}", name_some(kept))
    return [
        replace(old, written=new.written, parsed=new.parsed, specimens=new.specimens)
        for old, new in zip(records, anew, strict=True)
    ]


def _records(reports: Sequence[tuple[str, str]], vocabulary: Vocabulary) -> list[Record]:
    """Make a record of each case. Each distinct text is parsed once. Whether one needs an organ depends on all."""
    texts = [text for _, text in reports]
    parsed = parse_all(texts, vocabulary)
    of_cases = {text: label_of_case(found, vocabulary) for text, found in parsed.items()}
    of_parts = {text: [label_of_specimen(one, vocabulary) for one in found.specimens] for text, found in parsed.items()}
    alike = iter(with_organs_alike([label for text in texts for label in of_parts[text]]))
    of_parts = {text: [*islice(alike, len(of_parts[text]))] for text in texts}
    specimens = {text: _specimens(found, of_parts[text]) for text, found in parsed.items()}
    return [
        Record(id, text, parsed[text], specimens[text], label, vocabulary)
        for (id, text), label in zip(reports, with_organs_alike([of_cases[text] for text in texts]), strict=True)
    ]


def _specimens(parsed: Parsed, labels: Sequence[Label]) -> tuple[SpecimenRecord, ...]:
    return tuple(
        SpecimenRecord(one.part, one.report, one.problems, label, one is parsed.gravest)
        for one, label in zip(parsed.specimens, labels, strict=True)
    )


@dataclass(frozen=True)
class LabelCounts:
    read: int
    main_tumors: int
    """Those of them that took the main tumor among the parts of a resection."""
    held_back: int
    ids_by_cause: Mapping[Cause, Sequence[str]] = field(repr=False)
    """Of those that were held back, the commonest cause first."""

    @classmethod
    def of(cls, labels: Iterable[tuple[str, Label]]) -> Self:
        read = main_tumors = 0
        ids = defaultdict(list)
        for id, label in labels:
            if label.cause:
                ids[label.cause].append(id)
            else:
                read += 1
                main_tumors += label.is_the_main_tumor
        by_cause = dict(sorted(ids.items(), key=lambda item: -len(item[1])))
        return cls(read, main_tumors, sum(map(len, ids.values())), by_cause)

    def lines(self, verb: str = "read") -> Iterator[str]:
        yield f"Labels: {self.read:,} {verb}, {self.held_back:,} held back."
        if self.main_tumors:
            yield f"  {self.main_tumors:,} took the main tumor of a resection, since the slide names no part."
        for cause, ids in self.ids_by_cause.items():
            yield f"  {len(ids):,} held back, {cause}: {name_some(ids)}"
