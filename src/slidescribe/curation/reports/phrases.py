"""Putting a pathologist's answers about phrases into a report."""

import re
from collections.abc import Iterator, Mapping

from slidescribe.curation.reports.questions import DROP, about_phrase, as_word, is_unusable_wording, with_own_numbers
from slidescribe.reports.extraction.concepts import Span
from slidescribe.reports.extraction.matching import match_concepts
from slidescribe.reports.extraction.unparsed import closed, quote
from slidescribe.reports.parsing import Parsed
from slidescribe.reports.vocabulary import Vocabulary

_BETWEEN_MARKS = re.compile(r"[^\s,;:.()](?:[^\n,;:.()]|(?<=\d)[.,](?=\d))*(?<!\s)")
_MOST_CLAUSES = 4
_LONGEST_PHRASE = 200


def unclear_phrases(parsed: Parsed) -> dict[Span, str]:
    """Give the wording that keeps the gravest specimen from having a label, by its place in `parsed.text`."""
    unclear = set(parsed.report.unclear)
    return {span: phrase for span in parsed.gravest.unread if (phrase := quote(parsed.text, span)) in unclear}


def answered_phrases(parsed: Parsed, answers: Mapping[str, str]) -> dict[Span, str]:
    """Give the code of each answered phrase by its place, also where the vocabulary has come to know its words.

    A phrase counts only where it stands alone: an answer about "Karzinom" is none about "kein Karzinom".
    """
    if not answers:
        return {}
    unread = [span for specimen in parsed.specimens for span in specimen.unread]
    found: dict[Span, str] = {}
    for span in [*unread, *_clauses(parsed)]:
        code = about_phrase(quote(parsed.text, span)).code
        if code in answers and not any(span.start < other.end and other.start < span.end for other in found):
            found[span] = code
    return found


def wording_for(phrase: str, answer: str, vocabulary: Vocabulary) -> str | None:
    """Give what takes a phrase's place, or None for an answer in unknown words, such as "ok"."""
    if as_word(answer) == DROP:
        return ""
    wording = with_own_numbers(answer, phrase)
    concepts = match_concepts(wording, Span(0, len(wording)), vocabulary)
    is_known = all(concept.senses.is_known or not concept.key.isalpha() for concept in concepts)
    return wording if is_known and not is_unusable_wording(wording) else None


def edited(text: str, edits: Mapping[Span, str]) -> str:
    for span in sorted(edits, reverse=True):
        text = text[: span.start] + edits[span] + text[span.end :]
    return text


def _clauses(parsed: Parsed) -> Iterator[Span]:
    """Yield the text between punctuation marks that was not set aside, the longest runs first."""
    text = parsed.text
    read = edited(text, {span: "\n" * (span.end - span.start) for _, span in parsed.non_diagnostic})
    spans = [Span(*match.span()) for match in _BETWEEN_MARKS.finditer(read)]
    for count in range(_MOST_CLAUSES, 0, -1):
        for first, last in zip(spans, spans[count - 1 :], strict=False):
            if last.end - first.start <= _LONGEST_PHRASE:
                yield closed(text, Span(first.start, last.end))
