"""From a typed Report to text: REG's commonest form, the form that a vocabulary has learned, or a style."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from slidescribe.errors import SlidescribeError
from slidescribe.files import PathLike
from slidescribe.reports.extraction.pipeline import DEFAULT_STAGES
from slidescribe.reports.hedging import hedged
from slidescribe.reports.parsing import AS_WRITTEN, DETAIL, WITHHELD, Parsed, parse, parse_or_refusal
from slidescribe.reports.report import Detail, Finding, Report
from slidescribe.reports.rules import completed
from slidescribe.reports.styles.layout import reads_back, with_fallbacks, write_fields
from slidescribe.reports.styles.loading import load_style
from slidescribe.reports.styles.remarks import restyled_remark
from slidescribe.reports.styles.schema import NO_STYLE, Style, filled
from slidescribe.reports.templates import (
    fill,
    find_template,
    finding_subject,
    is_background,
    layout_subject,
    note_subject,
)
from slidescribe.reports.vocabulary import Vocabulary, load_vocabulary
from slidescribe.reports.wording import word_finding, word_note, word_term
from slidescribe.reports.words import capitalised, one_line


def render(
    report: Report | Parsed, vocabulary: Vocabulary | PathLike | None = None, *, style: Style | PathLike | None = None
) -> str:
    """Write a report, or every specimen of what `parse` gave, so that parsing the text gives the same fields.

    `style` is "cap", "rcpath" or a style file. Without one, the text is in REG's form.
    """
    vocabulary = load_vocabulary(vocabulary)
    style = load_style(style, vocabulary)
    if isinstance(report, Parsed):
        return _render_parts(report, vocabulary, style)
    if not isinstance(report, Report):
        raise SlidescribeError(f"`render` takes a Report, not {type(report).__name__}. Make one with `parse`.")
    if unknown := [
        name
        for name, _ in sum((f.attributes for f in report.findings), report.notes)
        if name not in vocabulary.attributes
    ]:
        raise SlidescribeError(f"The vocabulary has no attribute {unknown[0]!r}. Give the one that it was read with.")
    fields = Report(report.organ, report.procedure, report.findings, report.notes)
    lines = [_styled_body(fields, bool(report.doubt), vocabulary, style) or _body(fields, vocabulary)]
    lines += (f"{AS_WRITTEN} {wording}" for wording in report.unclear)
    lines += (f"{DETAIL} {kind}: {wording}" for kind, wording in report.details)
    remark = report.doubt and restyled_remark(report.doubt, report.organ, vocabulary, style)
    return "\n\n".join(filter(None, ["\n".join(filter(None, lines)), remark]))


@lru_cache(maxsize=16_384)
def restyled(text: str, vocabulary: Vocabulary, style: Style) -> str:
    """Write a text again in a style. One that says more than its fields hold stays as it is, to lose nothing."""
    parsed = parse_or_refusal(text, vocabulary)
    if not can_be_restyled(parsed) or (style is NO_STYLE and all(one.has_standard_header for one in parsed.specimens)):
        return text
    return render(parsed, vocabulary, style=style)


def can_be_restyled(parsed: Parsed) -> bool:
    is_a_draft = bool(parsed.report.doubt) and not parsed.report.unclear and len(parsed.specimens) == 1
    return is_a_draft or (all(one.is_fully_read for one in parsed.specimens) and not parsed.non_diagnostic)


def render_part(report: Report, vocabulary: Vocabulary, style: Style = NO_STYLE) -> str:
    """Write one of several specimens. Unclear wording stays in it: after "As written)" it would go to the gravest."""
    fields = render(replace(report, unrecognised=(), details=(), doubt=None), vocabulary, style=style)
    return "\n  ".join(filter(None, [fields, *report.unclear]))


def _render_parts(parsed: Parsed, vocabulary: Vocabulary, style: Style) -> str:
    if len(parsed.specimens) == 1:
        return render(parsed.report, vocabulary, style=style)
    named = list(zip(parsed.part_names, parsed.specimens, strict=True))
    # Details end the whole report, so each says which part it is about, unless it was such a line already.
    details = tuple(
        Detail(kind, text if one.is_fully_read else f"({name}) {text}")
        for name, one in named
        for kind, text in one.report.details
    )
    trailers = render(Report(None, None, (), doubt=parsed.report.doubt, details=details), vocabulary, style=style)
    parts = joined_parts([(name, render_part(one.report, vocabulary, style)) for name, one in named], vocabulary, style)
    return "\n".join(filter(None, [parts, trailers]))


def joined_parts(parts: Sequence[tuple[str, str]], vocabulary: Vocabulary, style: Style = NO_STYLE) -> str:
    """Put each specimen's text after its letter or number."""
    if style is not NO_STYLE:
        text = "\n\n".join(filled(style.layout.part, body, part=name) for name, body in parts)
        # A part's number can be taken for that of a finding.
        if [one.part for one in parse_or_refusal(text, vocabulary).specimens] == [name for name, _ in parts]:
            return text
    return "\n".join(f"Part {name}: {body}" for name, body in parts)


def render_uncertain(report: Report, alternatives: Sequence[Report], vocabulary: Vocabulary) -> str:
    """Write a best guess so that it cannot be taken for a plain diagnosis, naming what else it could be."""
    return render(hedged(report, alternatives, vocabulary), vocabulary)


def render_withheld(status: str, reason: str) -> str:
    """Say why a case has no draft."""
    return f"{WITHHELD}{status.replace('_', ' ')}): {one_line(reason)}"


@lru_cache(maxsize=16_384)
def _styled_body(fields: Report, is_doubtful: bool, vocabulary: Vocabulary, style: Style) -> str | None:
    """Give the first of the style's layouts that reads back, if one does."""
    if style is NO_STYLE:
        return None
    report = _completed(fields, vocabulary)
    texts = (write_fields(report, vocabulary, one, is_doubtful) for one in with_fallbacks(style))
    return next((text for text in texts if reads_back(text, report, vocabulary, is_doubtful)), None)


def _completed(report: Report, vocabulary: Vocabulary) -> Report:
    return replace(report, findings=tuple(completed(finding, vocabulary) for finding in report.findings))


@lru_cache(maxsize=16_384)
def _body(fields: Report, vocabulary: Vocabulary) -> str:
    report, organ, procedure, notes = _completed(fields, vocabulary), fields.organ, fields.procedure, fields.notes
    if vocabulary.rows.templates:
        # A template can fail to say something, such as a grade group that does not follow from the patterns.
        for text in _in_learned_forms(report, vocabulary):
            if parse(text, vocabulary, DEFAULT_STAGES).report == report:
                return text
    findings = [word_finding(finding, organ, vocabulary) for finding in report.findings]
    return _laid_out(report, [organ, procedure], findings, [word_note(note, vocabulary) for note in notes])


def _in_learned_forms(report: Report, vocabulary: Vocabulary) -> list[str]:
    """Write a report in the learned layout and in the usual one, both with the learned wording."""
    organ = find_template(f"organ|{report.organ}", report.organ, vocabulary) or report.organ
    procedure = find_template(f"procedure|{report.procedure}", report.organ, vocabulary) or report.procedure
    findings = [_learned_finding(finding, report.organ, vocabulary) for finding in report.findings]
    notes = [
        find_template(note_subject(*note), report.organ, vocabulary) or word_note(note, vocabulary)
        for note in report.notes
    ]
    usual = _laid_out(report, [organ, procedure], findings, notes)
    if not (layout := find_template(layout_subject(report), report.organ, vocabulary)):
        return [usual]
    parts = {"organ": organ, "procedure": procedure}
    parts |= {f"finding{index}": text for index, text in enumerate(findings)}
    parts |= {f"note{index}": text.removesuffix(".") for index, text in enumerate(notes)}
    return [capitalised(fill(layout, parts)), usual]


def _learned_finding(finding: Finding, organ: str | None, vocabulary: Vocabulary) -> str:
    if template := find_template(finding_subject(finding, vocabulary), organ, vocabulary):
        return fill(template, dict(finding.attributes))
    bare = replace(finding, accompanied_by=())
    text = word_finding(finding, organ, vocabulary)
    # Keep as much of the learned wording as there is: that of the finding without its features, or of its term.
    starts = [
        (word_finding(bare, organ, vocabulary), find_template(finding_subject(bare, vocabulary), organ, vocabulary))
    ]
    if not vocabulary.term(finding.term, organ).about:
        starts.append(
            (word_term(finding.term, organ, vocabulary, {}), find_template(f"term|{finding.term}", organ, vocabulary))
        )
    for usual, learned in starts:
        if learned and text.startswith(usual) and text != usual:
            text = fill(learned, dict(finding.attributes)).removesuffix(".") + text.removeprefix(usual)
            break
    return text if is_background(finding) else capitalised(text)


def _laid_out(report: Report, header: Sequence[str | None], findings: Sequence[str], notes: Sequence[str]) -> str:
    items: list[str] = []
    for finding, text in zip(report.findings, findings, strict=True):
        if items and is_background(finding) and "\n" not in items[-1]:
            items[-1] += f", {text}"
        else:
            items.append(capitalised(text))
    if len(items) > 1:
        items = [f"{number}. " + item.replace("\n  with", "\n     with") for number, item in enumerate(items, 1)]
    lines = [capitalised(", ".join(filter(None, header))) + ";"] if any(header) else []
    lines += [f"  {item}" for item in items] if lines else items
    return "\n\n".join(filter(None, ["\n".join(lines), "\n".join(f"Note) {note}" for note in notes)]))
