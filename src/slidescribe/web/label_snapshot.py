"""The labels that `train` held back, as the page shows them: each report's text, and what could be read from it."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

from slidescribe.cases.case import Source
from slidescribe.cases.identity import tissue_of
from slidescribe.cases.ids import match_key
from slidescribe.cases.parts import split_part
from slidescribe.errors import SlidescribeError
from slidescribe.features.discovery import FEATURE_SUFFIXES
from slidescribe.reports.fields import Json
from slidescribe.reports.labels import read_label
from slidescribe.reports.parsing import MAX_CHARACTERS, Parsed, Specimen, parse_or_refusal
from slidescribe.reports.render import render
from slidescribe.reports.report import Report
from slidescribe.reports.rules import derive
from slidescribe.reports.words import capitalised, one_line
from slidescribe.runs.draft import Draft, Status
from slidescribe.runs.held_back import HeldBack, read_held_back, write_confirmed
from slidescribe.runs.reviews import Decision, Reviews, Verdict
from slidescribe.web.decisions import UNDECIDED, decisions_view, row_state
from slidescribe.web.editor import form_of_text
from slidescribe.web.review_session import Snapshot
from slidescribe.web.slide_cache import SlideCache
from slidescribe.web.tissue_view import tissue_view
from slidescribe.web.validation import DecisionRequest, validate_decision


class LabelSnapshot(Snapshot):
    def __init__(self, folder: Path, slides_elsewhere: Sequence[Source], mpp: float | None) -> None:
        stored = read_held_back(folder)
        self._folder, self._needs_organ = folder, stored.needs_organ
        counts = Counter(one.cause for one in stored.labels)
        ordered = sorted(stored.labels, key=lambda one: (-counts[one.cause], one.cause))
        self._labels = {one.case.id: one for one in ordered}
        self.cases = {id: one.case for id, one in self._labels.items()}
        self.vocabulary, self.reviews = stored.vocabulary, Reviews(folder)

        sources = [source for case in self.cases.values() for source in case.sources]
        paths = {one.id: one.path for one in sources if not one.path.suffix.lower().startswith(FEATURE_SUFFIXES)}
        found = {match_key(slide.id): slide.path for slide in slides_elsewhere}
        paths |= {one.id: found[match_key(one.id)] for one in sources if match_key(one.id) in found}
        # Training never opened these slides.
        self.slide_cache = SlideCache(sources, paths, mpp, may_crash=lambda _: True)
        if self.reviews.path.exists():
            self._write_confirmed()

    def worklist(self, latest: Mapping[str, Decision]) -> Json:
        return {
            "kind": "labels",
            "title": f"{self._folder.resolve().name}, labels that were held back",
            "groups": list(dict.fromkeys(capitalised(one.cause) for one in self._labels.values())),
            "cases": [self._row(id, latest.get(id)) for id in self._labels],
        }

    def changes(self, case_ids: Iterable[str], latest: Mapping[str, Decision]) -> Json:
        return {"rows": [self._row(id, latest[id]) for id in case_ids]}

    def case_view(self, case_id: str) -> Json:
        label, parsed, draft = self._labels[case_id], self._parsed(case_id), self._draft(case_id)
        history = self.reviews.history(case_id)
        blank = self._proposed(parsed.gravest, label)
        return decisions_view(draft, label.case, history, blank, self.vocabulary) | {
            "row": self._row(case_id, history[-1] if history else None),
            "part": parsed.part,
            "reason": label.reason,
            "passages": list(_passages(parsed)) if parsed.text else [(draft.report, None)],
            "alternatives": [
                {"parts": names, "form": form_of_text(text, self.vocabulary)}
                for text, names in self._parts_to_choose(parsed, label).items()
            ],
        }

    def tissue_view(self, case_id: str) -> Json:
        return tissue_view([source.id for source in self.cases[case_id].sources], self.slide_cache)

    def decide(self, request: DecisionRequest) -> None:
        draft = self._draft(request.case)
        if request.verdict is Verdict.CORRECTED and (objection := self._objection(request.report)):
            raise SlidescribeError(f"A model cannot be trained on this. {objection} Correct it, or leave the case out.")
        self.reviews.add(validate_decision(draft, request, self.vocabulary), draft, "", request.after)
        self._write_confirmed()

    def _write_confirmed(self) -> None:
        def is_current(decision: Decision) -> bool:
            # A case that is no longer listed may be read only because its confirmed label was given to `train`.
            label = self._labels.get(decision.case_id)
            return label is None or decision.tissue == _identity(label)

        write_confirmed(self._folder, is_current)

    def _draft(self, case_id: str) -> Draft:
        """The report stands as the draft's text, and the proposed label as its best guess. No part is proposed."""
        label = self._labels[case_id]
        specimen, *others = self._parsed(case_id).specimens
        proposed = None if others else self._proposed(specimen, label)
        return Draft(
            id=case_id,
            status=Status.UNCERTAIN,
            report=_text(label),
            best_guess=None if proposed is None or self._objection(proposed) else proposed,
            reason=label.reason,
            tissue=_identity(label),
        )

    def _parsed(self, case_id: str) -> Parsed:
        return parse_or_refusal(self.cases[case_id].report or "", self.vocabulary)

    def _proposed(self, specimen: Specimen, label: HeldBack) -> str:
        """Write the fields that were understood and no other word, with each derived grade worked out anew."""
        read, case = specimen.report, label.case
        fields = Report(read.organ or case.organ, read.procedure or case.procedure, read.findings, read.notes)
        return render(derive(fields, self.vocabulary), self.vocabulary)

    def _parts_to_choose(self, parsed: Parsed, label: HeldBack) -> dict[str, list[str]]:
        """Return each label that the slide may have, with the names of the parts that have it."""
        if parsed.part and not parsed.gravest.part:  # The report lacks it, so the slide's name may be wrong.
            parsed = parse_or_refusal(split_part(label.case.report or "")[1], self.vocabulary)
        elif len(parsed.specimens) == 1:
            return {}
        parts: dict[str, list[str]] = {}
        for name, specimen in zip(parsed.part_names, parsed.specimens, strict=True):
            if specimen.report.findings:
                parts.setdefault(self._proposed(specimen, label), []).append(name)
        return parts

    def _objection(self, text: str) -> str | None:
        """Say why `train` would hold this text back too."""
        label = read_label(text, self.vocabulary)
        if label.report and self._needs_organ and not label.report.organ:
            return "It names no organ, as the other reports do."
        return label.reason or None

    def _row(self, case_id: str, latest: Decision | None) -> Json:
        label = self._labels[case_id]
        return {
            "id": case_id,
            "group": capitalised(label.cause),
            "status": label.cause,
            "also": " ".join([label.case.patient, *(source.id for source in label.case.sources)]),
            "organ": None,
            "headline": label.reason,
            **(row_state(self._draft(case_id), latest, self.vocabulary) if latest else UNDECIDED),
            "text": _text(label),
        }


def _text(label: HeldBack) -> str:
    # JSON can hold half of a surrogate pair, which no response or database can.
    return (label.case.report or "")[:MAX_CHARACTERS].encode(errors="replace").decode()


def _identity(label: HeldBack) -> str:
    """A decision stands while the report's text and the names of its slides stay the same."""
    return tissue_of([one_line(_text(label)), *(match_key(source.id) for source in label.case.sources)])


def _passages(parsed: Parsed) -> Iterator[tuple[str, str | None]]:
    """Cut the text into pieces, each of which is "unread", of the slide's "own" part, or neither."""
    text = parsed.text.encode(errors="replace").decode()
    marked = [(span, "unread") for specimen in parsed.specimens for span in specimen.unread]
    marked += [(specimen.span, "own") for specimen in parsed.specimens if parsed.part]
    for start, end in pairwise(sorted({0, len(text), *(edge for span, _ in marked for edge in span)})):
        yield text[start:end], next((kind for span, kind in marked if span.start <= start < span.end), None)
