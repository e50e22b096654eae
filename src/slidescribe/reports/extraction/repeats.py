"""Reading a repeated part once. An archive's reports all differ, and yet most of their parts are the same few."""

from collections.abc import Hashable
from dataclasses import replace

from slidescribe.reports.extraction.assembly import ExtractedSpecimen
from slidescribe.reports.extraction.concepts import Span
from slidescribe.reports.extraction.specimens import Part
from slidescribe.reports.extraction.unparsed import Unparsed
from slidescribe.reports.vocabulary import Vocabulary

_MOST_REMEMBERED = 8192

_readings: dict[Hashable, ExtractedSpecimen] = {}


def wording_of(part: Part, text: str, organ: str | None, vocabulary: Vocabulary) -> Hashable | None:
    """Give all that a part's reading depends on, if it is a header and the one passage after it."""
    if len(part.headers) != 1 or len(part.passages) != 1 or (part.parent and part.parent.parent):
        return None
    (kind, header, _), (own_kind, body, _) = part.headers[0], part.passages[0]
    if not (part.name and header and body and header[-1].end <= body[0].start):
        return None
    above = [(one.kind, one.concepts) for one in part.parent.headers] if part.parent else []
    return (
        text[header[0].start : body[-1].end],
        (kind, len(header), header[0].gap.text, own_kind, body[-1].gap_after.text, organ, vocabulary),
        *[concept.marker for concept in body],
        *[(kind, text[words[0].start : words[-1].end + 1]) for kind, words in above if words],
    )


def remember(wording: Hashable, reading: ExtractedSpecimen) -> None:
    if len(_readings) >= _MOST_REMEMBERED:
        _readings.clear()
    _readings[wording] = reading


def recall(wording: Hashable, part: Part) -> ExtractedSpecimen | None:
    """Give the earlier reading, with its spans moved here. Its mentions and notes still point into the other text."""
    if (earlier := _readings.get(wording)) is None:
        return None
    concepts = [*part.headers[0].concepts, *part.passages[0].concepts]
    shift = concepts[0].start - earlier.concepts[0].start

    def moved(span: Span) -> Span:
        return Span(span.start + shift, span.end + shift)

    return replace(
        earlier,
        part=part,
        concepts=concepts,
        entries=[replace(entry, span=moved(entry.span)) for entry in earlier.entries],
        unparsed=[Unparsed(kind, moved(span)) for kind, span in earlier.unparsed],
        set_aside=[Unparsed(kind, moved(span)) for kind, span in earlier.set_aside],
    )
