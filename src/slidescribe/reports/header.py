"""The organ and the procedure that open a report: "Colon, biopsy;"."""

import re
from collections.abc import Sequence
from itertools import groupby

from slidescribe.reports.clues import clue_in
from slidescribe.reports.reading import Place, Reading, Span, Unread
from slidescribe.reports.sentences import Clause, Sentence
from slidescribe.reports.vocabulary import Vocabulary

_HEADER_END = re.compile(r"[\s)]*[;:]")


def read_header(reading: Reading, sentences: list[Sentence], vocabulary: Vocabulary) -> None:
    """Move the header's clauses out of `sentences` and into `reading`."""
    # A title ("DIAGNOSIS:") may stand before it.
    while sentences and all(piece.meaning("filler") for piece in sentences[0].pieces):
        del sentences[0]
    if not sentences:
        return
    if preamble := _preamble_length(reading, sentences, vocabulary):
        span = Span(sentences[0].clauses[0].start, sentences[preamble - 1].clauses[-1].end)
        reading.unread.append(Unread(span))
        del sentences[:preamble]
    clauses = sentences[0].clauses
    length = _header_length(reading, clauses, sentences[1:], vocabulary)
    unknown = [clause for clause in clauses[:length] if not _read_clause(reading, clause)]
    places: dict[int, Place] = {}
    if unknown and unknown[-1] is clauses[length - 1] and not reading.procedure and length > 1:
        places[unknown[-1].start] = "procedure"
    if unknown and not reading.organ:
        places.setdefault(unknown[0].start, "organ")
    for clause in unknown:
        # "Left kidney" teaches the organ "kidney".
        named = [piece for piece in clause.pieces if not piece.meaning("site")] or clause.pieces
        phrase = reading.quote(Span(named[0].start, named[-1].end))
        reading.unread.append(Unread(Span(clause.start, clause.end), places.get(clause.start), phrase))
    del clauses[:length]


def _preamble_length(reading: Reading, sentences: Sequence[Sentence], vocabulary: Vocabulary) -> int:
    """Count the sentences above the header, such as a patient's name. They are kept, and never learned."""
    for count, sentence in enumerate(sentences):
        pieces = sentence.pieces
        has_organ, has_term = any(p.meaning("organ") for p in pieces), any(p.meaning("term") for p in pieces)
        if has_organ or pieces[-1].meaning("procedure"):
            return count if (has_organ or len(sentence.clauses) > 1) and not has_term else 0
        if has_term or clue_in(reading.text[pieces[0].start : pieces[-1].end], vocabulary):
            break
    return 0


def _header_length(
    reading: Reading, clauses: Sequence[Clause], rest: Sequence[Sentence], vocabulary: Vocabulary
) -> int:
    pieces = [piece for clause in clauses for piece in clause.pieces]
    if all(piece.meaning("organ", "procedure", "site", "filler") for piece in pieces):
        return len(clauses)
    closed = bool(rest) and _HEADER_END.match(reading.text, pieces[-1].end) is not None
    if any(piece.meaning("term", "before", "after") for piece in pieces):
        # "Colon polyp, biopsy;" names what was taken, not what was found.
        whole = closed and pieces[-1].meaning("procedure") is not None
        if whole and any(piece.meaning("term") for piece in rest[0].pieces):
            return len(clauses)
    else:
        named = any(piece.meaning("organ", "procedure") for piece in pieces)
        whole = closed or (bool(rest) and (named or len(clauses) == 2))
    if whole and not clue_in(reading.text[clauses[0].start : pieces[-1].end], vocabulary):
        return len(clauses)
    for count, clause in enumerate(clauses, 1):
        if any(piece.meaning("term", "before", "after") for piece in clause.pieces):
            break
        if clause.pieces[-1].meaning("procedure"):
            return count
    return 0


def _read_clause(reading: Reading, clause: Clause) -> bool:
    """Take the organ and the procedure, unless a word beside them could change which it is: "gall bladder"."""
    named: dict[str, tuple[str, Span]] = {}
    for piece in clause.pieces:
        if meaning := piece.meaning("organ", "procedure"):
            if meaning.role in named or meaning.role in reading.specimen:
                return False
            named[meaning.role] = meaning.name, Span(piece.start, piece.end)
        elif not piece.meanings:
            return False
    reading.specimen |= named
    for is_field, run in groupby(clause.pieces, lambda piece: bool(piece.meaning("organ", "procedure", "filler"))):
        pieces = list(run)
        if is_field:
            reading.note_mends(pieces)
        else:
            reading.unread.append(Unread(Span(pieces[0].start, pieces[-1].end)))
    return True
