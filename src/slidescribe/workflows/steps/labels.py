"""The first step of training: read every case's label, say what came of it, and leave it for a person to check."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from pathlib import Path

from slidescribe.cases.case import Case
from slidescribe.cases.entries import FACTS
from slidescribe.cases.ids import match_key
from slidescribe.cases.parts import split_part
from slidescribe.cases.spreadsheet import cut_to_a_cell, write_csv
from slidescribe.errors import SlidescribeError
from slidescribe.progress import stage
from slidescribe.reports.labels import EMPTY, Label, read_labels
from slidescribe.reports.parsing import parse_or_refusal
from slidescribe.reports.render import render
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.runs.held_back import write_held_back
from slidescribe.runs.records import LabelCounts
from slidescribe.workflows.steps.private_folder import PrivateFolder
from slidescribe.workflows.steps.proposed_vocabulary import proposed_rows, write_proposed_vocabulary
from slidescribe.workflows.steps.scoring import as_reference

log = logging.getLogger(__name__)

_HEADERS = ("id", "original", "report", "status", "reason")

Row = dict[str, object]
_rendered = lru_cache(maxsize=4096)(render)


@dataclass(frozen=True)
class CohortLabels:
    by_text: Mapping[str | None, Label]
    counts: LabelCounts
    sheet: Path
    proposed_vocabulary: Path

    def usable(self, cases: Sequence[Case], name: str) -> list[Case]:
        """Those that have a label. Raises where none has."""
        if kept := [case for case in cases if self.by_text[case.report].report]:
            return kept
        raise SlidescribeError(
            f"No case of {name} has a usable label. {cases[0].id}, for one: {self.by_text[cases[0].report].reason} "
            f"Fill in the column `report` of {self.sheet} and give it as the reports, or add terms with --vocabulary."
        )

    def held_back(self, cases: Sequence[Case]) -> list[tuple[str, str]]:
        """The ids of those that have none, and why."""
        return [(case.id, label.reason) for case in cases if not (label := self.by_text[case.report]).report]

    def as_reference(self, case: Case, vocabulary: Vocabulary) -> Case:
        return as_reference(case, self.by_text[case.report].report, vocabulary)


def read_cohort_labels(cases: Sequence[Case], vocabulary: Vocabulary, private: PrivateFolder) -> CohortLabels:
    texts = [case.report for case in cases if case.report]
    with stage("Reading the reports"):
        by_text: dict[str | None, Label] = dict(zip(texts, read_labels(texts, vocabulary), strict=True))
    labelled = [(case, by_text.setdefault(case.report, EMPTY)) for case in cases]
    counts = LabelCounts.of({case.id: label for case, label in labelled}.items())
    log.log(logging.WARNING if counts.held_back else logging.INFO, "%s", "\n".join(counts.lines()))

    sheet = private.write("labels.csv", lambda path: write_label_sheet(path, labelled, vocabulary))
    log.info("Each report stands beside its label in %s. Correct its column `report`, and give it back.", sheet)
    write_held_back(private.path, labelled, vocabulary)
    if counts.held_back:
        log.info("To confirm the held-back labels beside their slides, run `slidescribe review` on %s.", private.path)
    rows = proposed_rows(labelled, vocabulary)
    terms = private.write("proposed-vocabulary.toml", lambda path: write_proposed_vocabulary(path, rows))
    if rows:
        log.info("Frequent unknown terms are proposed in %s, for --vocabulary.", terms)
    return CohortLabels(by_text, counts, sheet, terms)


def write_label_sheet(path: Path, labelled: Iterable[tuple[Case, Label]], vocabulary: Vocabulary) -> None:
    by_key = {match_key(case.id): (case, label) for case, label in labelled}
    cases = [case for case, _ in by_key.values()]
    facts = {fact for case in cases for fact, value in _facts(case).items() if value}
    facts |= {"mpp" for case in cases for slide in case.sources if slide.mpp}
    headers = [*_HEADERS, *(fact for fact in FACTS if fact in facts)]
    slide_rows = (row for case in cases for row in _slide_rows(case))
    rows = chain((_case_row(*pair, vocabulary) for pair in by_key.values()), slide_rows)
    write_csv(path, headers, ([*map(row.get, headers)] for row in rows))


def _case_row(case: Case, label: Label, vocabulary: Vocabulary) -> Row:
    original = case.report or ""
    if label.report and split_part(original)[0]:  # Twelve parts would each repeat the whole report.
        original = parse_or_refusal(original, vocabulary).own_text
    return {
        "id": case.id,
        "original": cut_to_a_cell(original),
        "report": label.report and _rendered(label.report, vocabulary),
        "status": "held back" if label.cause else "main tumor" if label.is_the_main_tumor else "read",
        "reason": label.cause and f"{label.cause}: {label.reason}",
        **(facts := _facts(case)),
        "patient": facts["patient"] or "unknown",  # An empty cell could be read as the patient above.
    }


def _facts(case: Case) -> Row:
    namesake = next((slide for slide in case.sources if match_key(slide.id) == match_key(case.id)), None)
    return {
        "case": None if case.sources == (namesake,) else case.id,
        # Not its own cell: that may number a specimen, and the patient has the links that were found since.
        "patient": case.patient if case.stated_patient else None,
        "site": case.site,
        "organ": case.organ,
        "procedure": case.procedure,
        "mpp": namesake and namesake.mpp,
        "accession": case.accession,
        "part": case.part,
    }


def _slide_rows(case: Case) -> Iterator[Row]:
    """They only say whose slides they are, so that a case's label is corrected in one cell."""
    for slide in case.sources:
        if match_key(slide.id) != match_key(case.id):
            yield {"id": slide.id, "status": "slide of a case", "case": case.id, "mpp": slide.mpp}
