"""How a set of reports words and lays out its fields, as templates.

A template is cut from text that was wholly understood, with typos mended and values replaced by slots. So it holds
only the vocabulary's words and punctuation, and no stray name can travel in it.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from slidescribe.reports.lexicon import SLOT
from slidescribe.reports.reading import Reading, Span, Written
from slidescribe.reports.report import Finding, Report, Value
from slidescribe.reports.rules import stated_values
from slidescribe.reports.vocabulary import ARISING_FROM, Vocabulary
from slidescribe.reports.words import ROMAN, capitalised

Edit = tuple[Span, str]
_ANY_ORGAN = "*"
_SEPARATORS = " \n,(-"


def habit(subject: str, organ: str | None, vocabulary: Vocabulary) -> str | None:
    """Find the template for `subject` in this organ, or else in any."""
    return next(filter(None, map(vocabulary.rows.habits.get, habit_keys(subject, organ))), None)


def habit_keys(subject: str, organ: str | None) -> tuple[str, str]:
    return f"{organ}|{subject}", f"{_ANY_ORGAN}|{subject}"


def finding_subject(finding: Finding, vocabulary: Vocabulary) -> str:
    """Findings that differ only in their numbers share a template."""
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


def habits_of(reading: Reading, report: Report, vocabulary: Vocabulary) -> Iterator[tuple[str, str]]:
    """Yield each subject that a text has a way of writing, with its template."""
    parts: list[Edit] = []
    subjects: list[tuple[str, Span, Sequence[Edit]]] = []
    for part, (name, span) in reading.specimen.items():
        parts.append((span, f"{{{part}}}"))
        subjects.append((f"{part}|{name}", span, ()))
    for index, written in enumerate(reading.findings):
        span = _with_full_stop(reading, reading.closed(written.span))
        parts.append((span, f"{{finding{index}}}"))
        subjects.append((finding_subject(written.finding, vocabulary), span, _number_slots(reading, written)))
        subjects.append((f"term|{written.finding.term}", reading.closed(written.term_span), ()))
    for index, (name, (value, span)) in enumerate(sorted(reading.notes.items())):
        parts.append((span, f"{{note{index}}}"))
        subjects.append((note_subject(name, value), span, ()))
    if parts:
        end = _with_full_stop(reading, max((span for span, _ in parts), key=lambda span: span.end)).end
        subjects.append((layout_subject(report), Span(0, end), [*parts, *_header_cuts(reading)]))

    for subject, span, slots in subjects:
        if template := _template(reading, span, slots):
            yield subject, template


def _with_full_stop(reading: Reading, span: Span) -> Span:
    return Span(span.start, span.end + reading.text.startswith(".", span.end))


def _number_slots(reading: Reading, written: Written) -> list[Edit]:
    return [
        (Span(word.start, word.end), f"{{{name}}}" if reading.text[word.start].isdigit() else f"{{{name}:roman}}")
        for name, word in written.numbers
    ]


def _header_cuts(reading: Reading) -> Iterator[Edit]:
    """Cut out of the layout what the header says besides organ and procedure, such as the side."""
    first_finding = reading.findings[0].span.start if reading.findings else 0
    for start, end in (unread.span for unread in reading.unread if unread.span.end < first_finding):
        if before := reading.text[:start].rstrip(_SEPARATORS):
            yield reading.closed(Span(len(before), end)), ""
        else:
            yield Span(0, len(reading.text) - len(reading.text[end:].lstrip(_SEPARATORS))), ""


def _template(reading: Reading, span: Span, slots: Sequence[Edit]) -> str | None:
    for start, end in (unread.span for unread in reading.unread if _overlap(span, unread.span)):
        if not any(slot.start <= start and end <= slot.end for slot, _ in slots):
            return None
    mends = (edit for edit in _mends(reading) if not any(_overlap(edit[0], slot) for slot, _ in slots))
    edits = sorted(edit for edit in (*slots, *mends) if _overlap(edit[0], span))
    if any(_overlap(first, second) for (first, _), (second, _) in pairwise(edits)):
        return None
    template, position = "", span.start
    for (start, end), replacement in edits:
        template += reading.text[position:start] + replacement
        position = end
    return template + reading.text[position : span.end]


def _mends(reading: Reading) -> Iterable[Edit]:
    for word in reading.mends:
        typed = reading.text[word.start : word.end]
        cased = word.key.upper() if typed.isupper() else capitalised(word.key) if typed[0].isupper() else word.key
        yield Span(word.start, word.end), cased


def _overlap(first: Span, second: Span) -> bool:
    return first.start < second.end and second.start < first.end
