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

_IN_SEQUENCE = re.compile(
    r"[\n.:](?<!(?i:grade|level|score|stage):)(?:(?<=\n)|[ \t])[ \t(]*+(?P<start>)(?:"
    rf"(?:(?P<block>[A-Z]\d)(?:[{DASHES}][A-Z]?\d\d?)?|(?P<roman>[IVX]{{1,4}}))(?=[.):]\s+\W*[^\W\d])"
    r"|(?P<stroke>[A-L]|\d\d?)/(?= +[A-Z])"
    rf"|(?i:biopsy) #?(?P<named>[A-Z]|\d\d?)(?= ?[.):{DASHES}]\s))"
)
_SIGNS_OF_A_SEQUENCE = ("A1", "II.", "II)", "II:", "/ ", "iopsy ", "IOPSY ")
_OPENINGS = ("A1", "I", "A", "1")
_ROMAN = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
_LETTERED_PART = re.compile(r"^[^\w\n]*A[.):]\s", re.MULTILINE)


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
        reach = max(0, start - _BRACKET_REACH, text.rfind(":\n", max(0, start - _BRACKET_REACH), start))
        if text.rfind("(", reach, start) > text.rfind(")", reach, start):
            return None
    marker = marker_named(match["names"], close, bool(match["word"]))
    return (marker, match.end("names")) if marker else None


@lru_cache(maxsize=4)
def markers_in_sequence(text: str) -> dict[int, tuple[ListMarker, int]]:
    """Find the markers that only their sequence gives away, by where each starts: "A1.", "II.", "2/", "Biopsy B:".

    Alone, "B2." is a category and "II." a grade.
    """
    found: dict[int, tuple[ListMarker, int]] = {}
    lettered = _LETTERED_PART.search(text) if "iopsy 1" in text or "IOPSY 1" in text or " #1" in text else None
    runs: dict[str, list[re.Match[str]]] = {}
    for match in _IN_SEQUENCE.finditer(f"\n{text}") if any(map(text.__contains__, _SIGNS_OF_A_SEQUENCE)) else ():
        form = match.lastgroup or ""
        run = runs.setdefault(form, [])
        if match[form] in _OPENINGS:
            run[:] = [match]
        elif run and _follows(run[-1][form], match[form], form):
            run.append(match)
        else:
            continue
        if form == "named" and match[form].isdecimal() and lettered and lettered.start() < match.start():
            continue  # They count the biopsies of one part.
        for one in run[-2:] if len(run) > 1 or form in ("named", "block") else ():
            name = str(_ROMAN.index(one[form]) + 1) if form == "roman" else one[form][0 : 1 if form == "block" else 2]
            if marker := marker_named(name, ".", names_a_part=form == "named"):
                marker = marker._replace(style="I.") if form == "roman" else marker
                found[one.start("start") - 1] = marker, one.end() - 1
    return found


def _follows(last: str, name: str, form: str) -> bool:
    if form == "roman":
        return name in _ROMAN and _ROMAN.index(name) == _ROMAN.index(last) + 1
    if form == "block":
        return (name[0] == last[0] and name > last) or name == f"{_successor(last[0])}1"
    return name == _successor(last)


def _successor(name: str) -> str:
    return str(int(name) + 1) if name.isdecimal() else chr(ord(name) + 1)


@lru_cache(maxsize=1024)
def marker_named(written: str, close: str, names_a_part: bool) -> ListMarker | None:
    name = _BETWEEN_NAMES.sub(lambda joint: "-" if joint["range"] else ",", written)
    names = re.split("[-,]", name)
    if len({one.isdecimal() for one in names}) > 1 or any(a.zfill(2) >= b.zfill(2) for a, b in pairwise(names)):
        return None
    style = ("1" if name[0].isdecimal() else "A" if name[0].isupper() else "a") + (")" if close == ")" else ".")
    return ListMarker(name, style, names_a_part, names[0], _successor(names[-1]))
