"""Keeps a report's details, comments and other specimens while one specimen's fields are edited."""

import re
from collections.abc import Sequence
from dataclasses import replace

from pydantic import BaseModel, Field

from slidescribe.reports.extraction.unparsed import quote
from slidescribe.reports.parsing import MAX_CHARACTERS, extraction_of, parse
from slidescribe.reports.render import render, render_part
from slidescribe.reports.report import Detail, Report
from slidescribe.reports.vocabulary import Vocabulary


class DetailFields(BaseModel, str_max_length=MAX_CHARACTERS):
    kind: str = Field(pattern=r"^[\w -]{1,30}$")
    text: str


class SpecimenText(BaseModel, str_max_length=MAX_CHARACTERS):
    part: str
    text: str | None
    """None for the specimen whose fields are being edited."""


def split_specimens(text: str, vocabulary: Vocabulary) -> tuple[Report, list[SpecimenText]]:
    """Give the gravest specimen with the details of the whole report, and each specimen if there are several."""
    parsed, readings = parse(text, vocabulary), extraction_of(text, vocabulary).specimens
    has_parts, details, specimens = len(readings) > 1, list[Detail](), []
    for part, specimen, reading in zip(parsed.part_names, parsed.specimens, readings, strict=True):
        # Words such as "focal" add nothing to a label, but a reviewer meant them.
        described = [Detail("description", quote(parsed.text, span)) for kind, span in reading.unparsed if not kind]
        for detail in (*described, *specimen.report.details):
            # Details end the whole report, so each says which part it is about, unless it was such a line already.
            is_of_the_part = has_parts and detail in (*described, *reading.report.details)
            details.append(Detail(detail.kind, f"({part}) {detail.text}") if is_of_the_part else detail)
        if has_parts:
            body = None if specimen is parsed.gravest else render_part(specimen.report, vocabulary)
            specimens.append(SpecimenText(part=part, text=body))
    details += (Detail(kind, re.sub(rf"(?i)^{kind} ?: ", "", words)) for kind, words in parsed.set_aside)
    return replace(parsed.report, unrecognised=parsed.report.unclear, details=tuple(details)), specimens


def join_specimens(report: Report, specimens: Sequence[SpecimenText], vocabulary: Vocabulary) -> str:
    if not specimens:
        return render(report, vocabulary)
    parts = [f"Part {one.part}: {(one.text or render_part(report, vocabulary)).strip()}" for one in specimens]
    details = render(Report(None, None, (), details=report.details), vocabulary)
    return "\n".join(filter(None, [*parts, details]))
