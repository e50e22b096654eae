"""Telling a report of several specimens from one of several findings. A slide's label must be of one specimen."""

import re
from collections.abc import Sequence
from itertools import pairwise

from slidescribe.reports.lexicon import Role
from slidescribe.reports.pieces import Piece
from slidescribe.reports.scanning import scan
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.words import DASHES

_LETTERED = re.compile(r"\bA[.):]\s.{4,}?[\s(]B[.):]\s", re.DOTALL)
_LETTER_OF_AN_ITEM = re.compile(r"(?:^|[;:.\n])[ \t]*\(?([A-Za-z])[.):]\s")
_AFTER_A_LABEL = re.compile(rf":|\s[{DASHES}]\s")
_LONGEST_MARK = 2

Statement = Sequence[Piece]


def has_several_specimens(text: str, vocabulary: Vocabulary) -> bool:
    """Whether parts are lettered, findings have places of their own, or a further heading follows a finding."""
    statements = _statements(scan(text, vocabulary))
    placed = sum(_has(one, "term") and _has(one, "site") and not _has(one, "procedure") for one in statements)
    if _is_lettered(text, vocabulary) or placed > 1:
        return True
    has_a_finding = under_a_heading = False
    for statement, following in pairwise(statements):
        is_a_label = _AFTER_A_LABEL.search(following[0].gap.text) is not None
        is_a_heading = _names_a_specimen(statement, is_a_label)
        # A heading in unknown words, such as "Part 2:" or "Sigma:", is known by the diagnosis after it.
        may_be_one = is_a_label and following[0].meaning("term") and not _has(statement, "term", "values", "after")
        if has_a_finding and _opens_a_sentence(statement[0]) and (is_a_heading or may_be_one):
            return True
        if not is_a_heading and not is_a_label:
            has_a_finding |= under_a_heading or _has(statement, "term")
        under_a_heading = is_a_heading
    return False


def _is_lettered(text: str, vocabulary: Vocabulary) -> bool:
    """Two letters in a row, each before a diagnosis: "a) Type: solid" is a detail of one."""

    def names_a_diagnosis(item: str) -> bool:
        terms = filter(None, (piece.meaning("term") for piece in scan(item, vocabulary)))
        return any(vocabulary.term(term.name).role == "diagnosis" for term in terms)

    parts = _LETTER_OF_AN_ITEM.split(text)
    items = zip(parts[1::2], parts[2::2], strict=True)
    letters = [ord(letter.lower()) for letter, item in items if names_a_diagnosis(item)]
    return bool(_LETTERED.search(text)) or any(later == letter + 1 for letter, later in pairwise(letters))


def _statements(pieces: Sequence[Piece]) -> list[list[Piece]]:
    """Cut at the ends of lines, sentences and labels, and without the marks of a list or titles like "Diagnosis"."""
    statements: list[list[Piece]] = [[]]
    for piece in pieces:
        if _opens_a_sentence(piece) or _AFTER_A_LABEL.search(piece.gap.text):
            statements.append([])
        statements[-1].append(piece)
    return [
        one
        for one in statements
        if not all(p.meaning("filler") for p in one) and one[-1].end - one[0].start > _LONGEST_MARK
    ]


def _opens_a_sentence(piece: Piece) -> bool:
    return piece.gap.stops or "\n" in piece.gap.text


def _names_a_specimen(statement: Statement, is_a_label: bool) -> bool:
    last = statement[-1]
    ends_in_a_procedure = last.meaning("procedure") is not None and (is_a_label or "," in last.gap.text)
    return ends_in_a_procedure or all(piece.meaning("organ", "procedure", "site", "filler") for piece in statement)


def _has(statement: Statement, *roles: Role) -> bool:
    return any(piece.meaning(*roles) for piece in statement)
