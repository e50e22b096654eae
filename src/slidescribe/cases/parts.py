"""The parts of an accession: their letters or numbers, and the line that ties a whole report to one of them."""

import re
from functools import lru_cache

from slidescribe.cases.ids import fold

_ON_THE_SLIDE = "On the slide: part "
_ONE = r"(?:[a-z]|[1-9]\d?)"
_NAME = re.compile(rf"{_ONE}(?:[-,]{_ONE})*")
_AS_TYPED = re.compile(r"^(?:part|specimen)s? ?#?|\b0+(?=\d)|\.0$|[ .:()]")


@lru_cache(maxsize=4096)
def part_name(cell: str | None) -> str | None:
    """Return "A", "2", "A-F" or "A,C" from a cell such as "Part a." or "02", or None if it names no part."""
    name = _AS_TYPED.sub("", fold(cell or "")).replace("\N{EN DASH}", "-").replace("&", ",").replace("+", ",")
    return name.upper() if _NAME.fullmatch(name) else None


@lru_cache(maxsize=4096)
def part_numbers(name: str | None) -> frozenset[int]:
    """Return the positions that a part's name covers: {2} for "B" and for "2", and {1, 2, 3} for "A-C"."""
    numbers: set[int] = set()
    for span in name.upper().split(",") if name and _NAME.fullmatch(name.lower()) else ():
        ends = [int(end) if end.isdecimal() else ord(end) - ord("A") + 1 for end in span.split("-")]
        numbers.update(range(min(ends), max(ends) + 1))
    return frozenset(numbers)


def part_letter(number: int) -> str:
    """Return the letter of a part's position: "B" for 2."""
    return chr(ord("A") + number - 1)


def about_part(part: str, report: str) -> str:
    """Put a line above a whole report that makes it read as one part.

    The text is not cut, since a header above the part, or an amendment below it, may be about it too.
    """
    return f"{_ON_THE_SLIDE}{part}\n{split_part(report)[1]}" if report.strip() else report


def split_part(text: str) -> tuple[str | None, str]:
    """Undo `about_part`. A text without that line has no part."""
    if not text.startswith(_ON_THE_SLIDE):
        return None, text
    line, _, report = text.partition("\n")
    part = part_name(line.removeprefix(_ON_THE_SLIDE))
    return (part, report) if part else (None, text)
