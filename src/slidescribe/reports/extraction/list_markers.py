"""The letters and numbers that start the items of a list, and the parts of a case."""

import re
from functools import lru_cache
from itertools import pairwise

from slidescribe.reports.extraction.concepts import ListMarker
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.words import DASHES

MAX_ITEMS = 30
"""A larger number that starts a line is more likely a record number."""
_NAME = r"(?:[A-Za-z]|[12]?[1-9]|[123]0)(?!\w)"
_NAMES = rf"(?P<names>{_NAME}(?:\.?(?: ?[{DASHES},&] ?|(?<=[A-Z])[+/]|,? (?i:and|to|through|thru) ){_NAME})*)"
_COLUMN = r"(?:(?<=^[A-Z])|(?<=\n[A-Z]))(?:\t| {2})\s*(?=[A-Z][A-Za-z])"
"""A letter that stands in a column of its own."""
_BETWEEN_NAMES = re.compile(
    rf"\.? ?(?:(?P<range>[{DASHES}]|\b(?:to|through|thru)\b)|[,&+/](?: and\b)?|\band\b) ?", re.IGNORECASE
)
_BRACKET_REACH = 120


@lru_cache(maxsize=16)
def _pattern(vocabulary: Vocabulary) -> re.Pattern[str]:
    part = "|".join(map(re.escape, vocabulary.rows.words["part"]))
    return re.compile(
        rf"(?P<word>(?i:{part})s? {{0,2}}(?:#|(?i:no)\.? )?|# ?)?{_NAMES}"
        rf"(?(word)(?![.,]\d)|(?P<close> ?(?:\.(?!\d)|[):\]])|[ \t]+[{DASHES}](?=[ \t]+[^\W\d])|{_COLUMN}))(?=\W*\w)"
    )


def marker_at(text: str, start: int, end: int, vocabulary: Vocabulary) -> tuple[ListMarker, int] | None:
    """Read the marker that starts here, if one does, and say where its name ends."""
    match = _pattern(vocabulary).match(text, start, end)
    if not match:
        return None
    close = (match["close"] or "").strip()
    if close == ")" and not text.endswith("(", 0, start):
        reach = max(0, start - _BRACKET_REACH)
        if text.rfind("(", reach, start) > text.rfind(")", reach, start):
            return None
    marker = marker_named(match["names"], close, bool(match["word"]))
    return (marker, match.end("names")) if marker else None


@lru_cache(maxsize=1024)
def marker_named(written: str, close: str, names_a_part: bool) -> ListMarker | None:
    name = _BETWEEN_NAMES.sub(lambda joint: "-" if joint["range"] else ",", written)
    names = re.split("[-,]", name)
    if len({one.isdecimal() for one in names}) > 1 or any(a.zfill(2) >= b.zfill(2) for a, b in pairwise(names)):
        return None
    style = ("1" if name[0].isdecimal() else "A" if name[0].isupper() else "a") + (")" if close == ")" else ".")
    successor = str(int(names[-1]) + 1) if names[-1].isdecimal() else chr(ord(names[-1]) + 1)
    return ListMarker(name, style, names_a_part, names[0], successor)
