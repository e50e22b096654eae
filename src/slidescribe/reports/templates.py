"""Templates: how a set of reports words and lays out its fields.

A template is taken only from words that state a finding, with typos corrected and values replaced by slots. So it holds
the vocabulary's words and punctuation alone, and no name or number can travel in it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from slidescribe.reports.extraction.concepts import Span
from slidescribe.reports.extraction.entries import FindingEntry
from slidescribe.reports.extraction.pipeline import Extraction
from slidescribe.reports.extraction.unparsed import closed
from slidescribe.reports.labels import label_of_case
from slidescribe.reports.parsing import extraction_of, parse_or_refusal
from slidescribe.reports.report import Finding, Report, Value
from slidescribe.reports.rules import stated_values
from slidescribe.reports.vocabulary import ARISING_FROM, Vocabulary
from slidescribe.reports.vocabulary.lexicon import SLOT
from slidescribe.reports.words import ROMAN, capitalised, split_words

_ANY_ORGAN = "*"
Edit = tuple[Span, str]
_SEPARATORS = " \n,(-"
_ITEM_MARKER = re.compile(r"\d\d?[.)]")


def find_template(subject: str, organ: str | None, vocabulary: Vocabulary) -> str | None:
    """Find the template for `subject` in this organ, or else in any."""
    return next(filter(None, map(vocabulary.rows.templates.get, template_keys(subject, organ))), None)


def template_keys(subject: str, organ: str | None) -> tuple[str, str]:
    return f"{organ}|{subject}", f"{_ANY_ORGAN}|{subject}"


def finding_subject(finding: Finding, vocabulary: Vocabulary) -> str:
    """Give a finding's template key. Findings that differ only in their numbers share one."""
    values = stated_values(finding, vocabulary).items()
    described = (name if isinstance(value, int | float) else f"{name}={value}" for name, value in values)
    return "|".join(["finding", finding.term, finding.favored or "", *finding.accompanied_by, *described])


def note_subject(name: str, value: Value) -> str:
    return f"note|{name}={value}"


def layout_subject(report: Report) -> str:
    findings = "".join("b" if is_background(finding) else "f" for finding in report.findings)
    return f"layout|{bool(report.organ)}|{bool(report.procedure)}|{findings}|{len(report.notes)}"


def is_background(finding: Finding) -> bool:
    """Whether a finding is written on the line of the one before: "..., arising from an adenoma"."""
    return finding.term.startswith(ARISING_FROM)


def fill(template: str, values: Mapping[str, object]) -> str:
    def written(name: str, form: str | None) -> str:
        value = values[name]
        return (
            ROMAN[value - 1] if form == "roman" and isinstance(value, int) and 0 < value <= len(ROMAN) else str(value)
        )

    return SLOT.sub(
        lambda slot: written(slot["name"], slot["unspoken"]) if slot["name"] in values else slot[0], template
    )


def with_templates(vocabulary: Vocabulary, texts: Iterable[str]) -> Vocabulary:
    """Give a vocabulary that writes each thing as most of these reports do."""
    # Spacing is voted on last: it must not split the votes of one wording.
    votes: dict[str, dict[tuple[str, ...], Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for text, count in Counter(texts).items():
        parsed = parse_or_refusal(text, vocabulary)
        # A report of several parts, or one that says more than its label, is no model for a draft.
        is_prose = parsed.gravest.is_a_resection and bool(parsed.report.details)
        if len(parsed.specimens) > 1 or is_prose or not label_of_case(parsed, vocabulary).report:
            continue
        for subject, template in _TemplateExtractor(extraction_of(text, vocabulary)).templates(
            parsed.report, vocabulary
        ):
            for key in template_keys(subject, parsed.report.organ):
                votes[key][tuple(template.split())][template] += count
    templates = {
        key: max(wordings.values(), key=Counter.total).most_common(1)[0][0] for key, wordings in sorted(votes.items())
    }
    return vocabulary.changed(templates=templates)


class _TemplateExtractor:
    def __init__(self, found: Extraction) -> None:
        self._text, self._reading = found.text, found.gravest
        reading = self._reading
        markers = (Span(concept.start, concept.end) for concept in reading.concepts if concept.marker)
        self._excluded = [
            *(one.span for one in (*reading.unparsed, *reading.set_aside, *found.set_aside)),
            *(span for span in markers if not _ITEM_MARKER.match(self._text, span.start)),
        ]
        self._stated = [Span(concept.start, concept.end) for concept in reading.concepts]

    def templates(self, report: Report, vocabulary: Vocabulary) -> Iterator[tuple[str, str]]:
        """Yield each subject that the text has a way of writing, with its template."""
        reading, text = self._reading, self._text
        parts: list[Edit] = []
        subjects: list[tuple[str, Span, Sequence[Edit]]] = []
        for part, concept in reading.header.items():
            parts.append((Span(concept.start, concept.end), f"{{{part}}}"))
            subjects.append((f"{part}|{getattr(report, part)}", parts[-1][0], ()))
        for index, (entry, finding) in enumerate(zip(reading.entries, report.findings, strict=True)):
            span, concept = self._with_full_stop(closed(text, entry.span)), entry.mention.concept
            parts.append((span, f"{{finding{index}}}"))
            subjects.append(
                (finding_subject(finding, vocabulary), span, self._number_slots(entry, finding, vocabulary))
            )
            if concept.senses.term and concept.senses.term.name == finding.term and not concept.senses.term.values:
                subjects.append((f"term|{finding.term}", closed(text, Span(concept.start, concept.end)), ()))
        for index, (name, value) in enumerate(report.notes):
            parts.append((reading.notes[name], f"{{note{index}}}"))
            subjects.append((note_subject(name, value), reading.notes[name], ()))
        if parts and not reading.part.name and len(reading.header) == bool(report.organ) + bool(report.procedure):
            end = self._with_full_stop(max((span for span, _ in parts), key=lambda span: span.end)).end
            subjects.append(
                (layout_subject(report), Span(self._start_of_layout(), end), [*parts, *self._header_cuts()])
            )
        for subject, span, slots in subjects:
            if template := self._template(span, slots):
                yield subject, template

    def _start_of_layout(self) -> int:
        """Leave off all that stands above the specimen, but for a bare title such as "FINAL DIAGNOSIS:"."""
        first = min(span.start for span in self._stated)
        above = [span.end for span in self._excluded if span.end <= first]
        return first if above or any(map(str.isdigit, self._text[:first])) or "(" in self._text[:first] else 0

    def _with_full_stop(self, span: Span) -> Span:
        return Span(span.start, span.end + self._text.startswith(".", span.end))

    def _number_slots(self, entry: FindingEntry, finding: Finding, vocabulary: Vocabulary) -> list[Edit]:
        refined = {row.refines: row.name for row in vocabulary.refinements if finding.get(row.name) is not None}
        slots = []
        for meaning, concept in entry.worded_values:
            words = [
                word for word in split_words(self._text[concept.start : concept.end], {}) if word.number is not None
            ]
            for number, word in zip(meaning.numbers, words, strict=False):
                if name := refined.get(number.attribute, number.attribute):
                    form = "" if self._text[concept.start + word.start].isdigit() else ":roman"
                    slots.append((Span(concept.start + word.start, concept.start + word.end), f"{{{name}{form}}}"))
        return slots

    def _header_cuts(self) -> Iterator[Edit]:
        """Cut out of the layout what the header says besides organ and procedure, such as the side."""
        first_finding = min((entry.span.start for entry in self._reading.entries), default=0)
        for start, end in (one.span for one in self._reading.unparsed if one.span.end < first_finding):
            if self._text[self._start_of_layout() : start].strip(_SEPARATORS):
                yield closed(self._text, Span(len(self._text[:start].rstrip(_SEPARATORS)), end)), ""
            else:
                yield Span(start, len(self._text) - len(self._text[end:].lstrip(_SEPARATORS))), ""

    def _template(self, span: Span, slots: Sequence[Edit]) -> str | None:
        for start, end in (barred for barred in self._excluded if _overlap(span, barred)):
            if not any(slot.start <= start and end <= slot.end for slot, _ in slots):
                return None
        corrections = (edit for edit in self._corrections() if not any(_overlap(edit[0], slot) for slot, _ in slots))
        edits = sorted(edit for edit in (*slots, *corrections) if _overlap(edit[0], span))
        if any(_overlap(first, second) for (first, _), (second, _) in pairwise(edits)):
            return None
        template, position = "", span.start
        for (start, end), replacement in edits:
            template += self._text[position:start] + replacement
            position = end
        return template + self._text[position : span.end]

    def _corrections(self) -> Iterator[Edit]:
        for concept in self._reading.concepts:
            for span, meant in concept.corrections:
                typed = self._text[span.start : span.end]
                yield span, meant.upper() if typed.isupper() else capitalised(meant) if typed[0].isupper() else meant


def _overlap(first: Span, second: Span) -> bool:
    return first.start < second.end and second.start < first.end
