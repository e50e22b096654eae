"""Tables with a row a specimen, whose columns are set apart by spaces, tabs or bars."""

import re
from collections.abc import Sequence
from itertools import groupby

from slidescribe.reports.extraction.concepts import Concept, Span
from slidescribe.reports.extraction.matching import match_concepts
from slidescribe.reports.vocabulary import Vocabulary

_TWO_CELLS = re.compile(r"[\w)](?: ?[\t|]|  )[ \t|]*\w")
_CELL = re.compile(r"[^\s|](?: ?[^\s|])*")
_PART = re.compile(r"(?:[A-Za-z]|\d\d?)[.)]?")
_LINE = re.compile(r".+")
_LONGEST_ROW = 300


def with_punctuated_tables(text: str, vocabulary: Vocabulary) -> str:
    """Punctuate each row as a header and its diagnosis: "A. Colon, biopsy: Adenoma". No word changes its place."""
    if "  " not in text and "\t" not in text and "|" not in text:
        return text
    marks: dict[int, str] = {}
    for is_a_table, lines in groupby(_LINE.finditer(text), _is_a_row):
        if is_a_table:
            rows = [[Span(*cell.span()) for cell in _CELL.finditer(text, *line.span())] for line in lines]
            marks |= _marks(text, rows, vocabulary) if len(rows) > 1 else {}
    return "".join([marks.get(at, character) for at, character in enumerate(text)]) if marks else text


def _is_a_row(line: re.Match[str]) -> bool:
    row = line[0]
    is_parted = "  " in row or "\t" in row or "|" in row
    return is_parted and len(row) <= _LONGEST_ROW and _TWO_CELLS.search(row) is not None


def _marks(text: str, rows: list[list[Span]], vocabulary: Vocabulary) -> dict[int, str]:
    """Give the characters to replace, or none unless every row has a place and then one column of diagnoses."""

    def concepts(cell: Span) -> list[Concept]:
        return match_concepts(text, cell, vocabulary)

    def is_a_diagnosis(cell: Span) -> bool:
        terms = (vocabulary.term(one.senses.term.name) for one in concepts(cell) if one.senses.term)
        return any(term.role == "diagnosis" for term in terms)

    has_parts = all(_PART.fullmatch(text, *row[0]) for row in rows[1:])
    titles = [] if _names_a_place(concepts(rows[0][int(has_parts)])) else rows.pop(0)
    first = int(has_parts)
    if not all(len(row) > first + 1 and _names_a_place(concepts(row[first])) for row in rows):
        return {}
    # A title such as "Perineural invasion" or "Previous" gives its cells a meaning that they lack alone.
    if any(one.senses.before or one.senses.term for cell in titles for one in concepts(cell)):
        return {}
    width = min(map(len, rows))
    columns = [at for at in range(first + 1, width) if all(is_a_diagnosis(row[at]) for row in rows)]
    if len(columns) != 1:
        return {}
    marks = dict.fromkeys(range(titles[0].start, titles[-1].end), " ") if titles else {}
    for row in rows:
        marks |= {at: " " for at in range(row[0].start - 2, row[-1].end + 2) if text[at : at + 1] == "|"}
        for at, cell in enumerate(row[:-1]):
            if text[cell.end - 1] not in ".,:;" and not (at < first and text[cell.end - 1] == ")"):
                marks[cell.end] = "." if at < first else ":" if at + 1 == columns[0] else ","
    return marks


def _names_a_place(concepts: Sequence[Concept]) -> bool:
    return any(one.senses.names_a_place or one.senses.detail == "side" for one in concepts)
