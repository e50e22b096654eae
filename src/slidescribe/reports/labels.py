"""The only way from text to a training label."""

import re
from dataclasses import replace

from slidescribe.reports.clues import clue_in
from slidescribe.reports.parsing import parse, reading_of
from slidescribe.reports.report import Report
from slidescribe.reports.scanning import scan
from slidescribe.reports.specimens import has_several_specimens
from slidescribe.reports.vocabulary import Vocabulary

_AMENDMENT = re.compile(r"\b(?:amend|correct|revis)(?:ed|ment|ion)\b", re.IGNORECASE)


def label_of(text: str, vocabulary: Vocabulary) -> Report | None:
    """Give the fields that a model may learn. None unless the text is one plain diagnosis of one specimen."""
    report = parse(text, vocabulary).report
    if not report.findings or report.doubt or _AMENDMENT.search(text) or has_several_specimens(text, vocabulary):
        return None
    reading = reading_of(text, vocabulary)
    if any(unread.place == "diagnosis" and unread.span < reading.findings[0].span for unread in reading.unread):
        return None
    for wording in report.unrecognised:
        if clue_in(wording, vocabulary) or any(piece.meaning("term", "values") for piece in scan(wording, vocabulary)):
            return None
    return replace(report, unrecognised=())
