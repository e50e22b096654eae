"""A run, as the page shows it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from slidescribe.cases.case import Source
from slidescribe.files import PathLike
from slidescribe.reports.fields import Json
from slidescribe.reports.render import render
from slidescribe.reports.report import Report
from slidescribe.reports.styles.loading import style_of, with_style
from slidescribe.runs.accessions import by_accession
from slidescribe.runs.exports.printable import printable_page
from slidescribe.runs.records import Record, restyled_records, run_records
from slidescribe.runs.reviews import Decision, Reviews
from slidescribe.runs.run import read_run
from slidescribe.runs.styling import in_style
from slidescribe.web.decisions import decisions_view
from slidescribe.web.editor import form_of_text
from slidescribe.web.review_session import Snapshot
from slidescribe.web.slide_cache import SlideCache
from slidescribe.web.tissue_view import evidence_layers, tissue_view
from slidescribe.web.validation import DecisionRequest, validate_decision
from slidescribe.web.worklist import Priority, Worklist

_ALWAYS_SHOWN = {"status", "report", "reason", "trained_on", "warnings"}
_HIDDEN_IF_WITHHELD = {
    "fields_confidence",
    "field_probabilities",
    "cancer_probability",
    "measurements",
    "alternatives",
    "similar_cases",
}


class RunSnapshot(Snapshot):
    def __init__(
        self, folder: Path, slides_elsewhere: Sequence[Source], mpp: float | None, style: PathLike | None
    ) -> None:
        """`style` words what is shown, in place of the run's own."""
        self._run = run = read_run(folder)
        self._is_restyled = style is not None
        self.cases, self.vocabulary, self.reviews = run.cases, with_style(run.vocabulary, style), Reviews(folder)
        self.slide_cache = SlideCache.of_run(run, run.slide_paths(slides_elsewhere), mpp)
        self._drafts = {draft.id: draft for draft in run.drafts}
        self._worklist = Worklist(run, self.vocabulary)
        self._parts = defaultdict(list)
        for draft in run.drafts:
            self._parts[draft.accession].append(draft)

    def worklist(self, latest: Mapping[str, Decision]) -> Json:
        return {
            "kind": "drafts",
            "title": f"{self._run.folder.resolve().name}, drafted by {self._run.model.name}",
            "warning": next((draft.batch_warning for draft in self._run.drafts if draft.batch_warning), None),
            "groups": list(Priority),
            "cases": self._worklist.rows(latest),
        }

    def changes(self, case_ids: Iterable[str], latest: Mapping[str, Decision]) -> Json:
        rows = [self._worklist.row(id, latest[id]) for id in case_ids]
        a_part_of = {row["accession"]: row["id"] for row in rows if row["accession"]}
        return {"rows": rows, "summaries": [(name, self._summary(id)) for name, id in a_part_of.items()]}

    def case_view(self, case_id: str) -> Json:
        draft, case, history = self._drafts[case_id], self.cases[case_id], self.reviews.history(case_id)
        shown = _ALWAYS_SHOWN if draft.is_withheld else _ALWAYS_SHOWN | _HIDDEN_IF_WITHHELD
        view = in_style(draft, self.vocabulary).model_dump(mode="json", include=shown)
        for alternative in view.get("alternatives", ()):
            alternative["form"] = form_of_text(alternative["report"], self.vocabulary)
        blank = render(Report(case.organ, case.procedure, ()), self.vocabulary, style=style_of(self.vocabulary))
        view["row"] = self._worklist.row(case_id, history[-1] if history else None)
        view["summary"] = draft.accession and self._summary(case_id)
        return view | decisions_view(draft, case, history, blank, self.vocabulary)

    def tissue_view(self, case_id: str) -> Json:
        draft, slide_ids = self._drafts[case_id], [source.id for source in self.cases[case_id].sources]
        if draft.is_withheld:
            return tissue_view(slide_ids, self.slide_cache)
        evidence = self._run.evidence(case_id)
        layers = evidence_layers(draft, evidence, self.vocabulary) if evidence else []
        view = tissue_view(slide_ids, self.slide_cache, evidence, layers)
        by_slide = {one.slide: one.model_dump(exclude={"slide"}) for one in draft.slide_probabilities}
        return view | {"slides": [slide | by_slide.get(slide["id"], {}) for slide in view["slides"]]}

    def decide(self, request: DecisionRequest) -> None:
        draft = self._drafts[request.case]
        ruling = validate_decision(draft, request, self.vocabulary)
        self.reviews.add(ruling, draft, self._run.model.fingerprint, request.after)

    def printable(self, case_id: str) -> str:
        records, _ = self._records(case_id)
        return printable_page(restyled_records(records, self.vocabulary) if self._is_restyled else records)

    def _summary(self, case_id: str) -> Json:
        """Sum up the case's accession. The number of its last decision tells which of two summaries is newer."""
        records, number = self._records(case_id)
        return {"text": by_accession(records)[0].summary, "number": number}

    def _records(self, case_id: str) -> tuple[list[Record], int]:
        """Return the case with any other parts of its accession, and the number of the last decision on them."""
        draft = self._drafts[case_id]
        parts = self._parts[draft.accession] if draft.accession else [draft]
        latest = {decision.case_id: decision for part in parts for decision in self.reviews.history(part.id)}
        return run_records(self._run, parts, latest), max((one.number for one in latest.values()), default=0)
