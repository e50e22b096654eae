"""Laying out a report's fields in a style, and checking that the text reads back."""

from collections import Counter
from functools import lru_cache

from slidescribe.reports.extraction.pipeline import DEFAULT_STAGES
from slidescribe.reports.labels import Cause, label_of_case
from slidescribe.reports.parsing import parse
from slidescribe.reports.report import ProblemKind, Report
from slidescribe.reports.styles.schema import Layout, Style, filled
from slidescribe.reports.templates import is_background
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.wording import word_finding, word_note
from slidescribe.reports.words import capitalised


def write_fields(report: Report, vocabulary: Vocabulary, style: Style, is_doubtful: bool = False) -> str:
    layout, items = style.layout, list[str]()
    for finding in report.findings:
        text = word_finding(finding, report.organ, vocabulary, style)
        if items and is_background(finding):
            items[-1] += f", {text}"
        else:
            items.append(capitalised(text))
    if items and is_doubtful:
        items[0] += style.remarks.pointer
    template = layout.listed if len(items) > 1 else layout.finding
    lines = [_line(template, item, number) for number, item in enumerate(items, 1)]
    lines += [_line(layout.note, word_note(note, vocabulary, style)) for note in report.notes]
    header, body = style.respelled(_header(report, style)), style.respelled("\n".join(lines))
    header = header if layout.capitals == "none" else header.upper()
    # A header that ends in a space has the findings on its own line.
    joint = "" if header.endswith(" ") else "\n"
    return joint.join(filter(None, [header, body.upper() if layout.capitals == "all" else body])).strip("\n")


def _line(template: str, text: str, number: int = 0) -> str:
    return filled(template, text.removesuffix(".") if "{}." in template else text, number=str(number))


def _header(report: Report, style: Style) -> str:
    organ = report.organ and style.organs.get(report.organ, report.organ)
    procedure = report.procedure and style.procedures.get(report.procedure, report.procedure)
    if organ and procedure:
        return capitalised(filled(style.layout.header, organ=organ, procedure=procedure))
    closing = style.layout.header.rpartition("}")[2].lstrip(")")
    return capitalised(either + closing) if (either := organ or procedure) else ""


@lru_cache(maxsize=16)
def with_fallbacks(style: Style) -> list[Style]:
    """List a style, and its words in layouts that are read more literally: numbered, and under REG's header."""
    numbered = style.layout.model_copy(update={"listed": Layout().listed})
    standard = numbered.model_copy(update={"header": "{organ}, {procedure};"})
    return [style, *(style.model_copy(update={"layout": layout}) for layout in (numbered, standard))]


def reads_back(text: str, report: Report, vocabulary: Vocabulary, is_doubtful: bool = False) -> bool:
    """Whether a text gives these fields, and so their label. A doubtful draft has no label, and may change order."""
    parsed = parse(text, vocabulary, DEFAULT_STAGES)
    read = parsed.report
    if len(parsed.specimens) > 1 or read.unrecognised or read.details:
        return False
    if any(problem.kind is ProblemKind.TYPO for problem in parsed.problems):
        return False
    if is_doubtful:
        is_same = (read.organ, read.procedure, read.notes) == (report.organ, report.procedure, report.notes)
        return is_same and Counter(read.findings) == Counter(report.findings)
    is_held_back = label_of_case(parsed, vocabulary).cause in (Cause.HEDGED, Cause.UNCLEAR)
    return read == report and parsed.gravest.is_fully_read and not (is_held_back or parsed.non_diagnostic)
