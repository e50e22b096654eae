"""Text as words. Letter case, spacing, hyphens and most punctuation do not change what a phrase means."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import lru_cache

NUMBER = "#"
MINUS = "(-)"
ROMAN = ("I", "II", "III", "IV", "V")
_ROMAN_VALUES = {numeral.lower(): value for value, numeral in enumerate(ROMAN, 1)}
_APOSTROPHES = "'`\u00b4\u2018\u2019\u02bc"
DASHES = r"\-\u2010-\u2015\u2212\uff0d"
_INVISIBLE = r"\u00ad\u200b-\u200d\u2060\ufeff"
_PUNCTUATION = (
    rf"\s,;:.()\[\]*_\"\u201c\u201d\u2022\u00b7\uff08\uff09\uff0c\uff1a\uff1b{_APOSTROPHES}{DASHES}{_INVISIBLE}"
)
_WORD = re.compile(
    r"(?!\s)(?:\b[nN]/[aA]\b"
    rf"|(?P<letters>(?:[^\W\d_]+|[\u0300-\u036f])++)(?:[{_APOSTROPHES}][sS]\b)?"
    rf"|(?P<number>\d{{1,12}}(?:\.\d{{1,6}})?|(?<=[\s:])\.\d{{1,6}})"
    rf"|(?P<minus>[(\uff08] ?[{DASHES}] ?[)\uff09]|(?<=: )[{DASHES}](?= *$|\d))|(?P<plus>\( ?\+ ?\))"
    r"|\[ ?\]|\( \)|(?<!_)_{3,9}(?= )"  # The empty box of a checklist.
    rf"|\+/[{DASHES}]|[^{_PUNCTUATION}])",
    re.MULTILINE,
)


@dataclass(slots=True)
class Word:
    key: str
    """In lower case and American spelling; NUMBER for any number."""
    start: int
    end: int
    number: int | float | None = None
    mended: bool = False


def split_words(text: str, spellings: Mapping[str, str]) -> list[Word]:
    """Find the words, numbers and signs (%, +, ?) of a text. Punctuation is what lies between them."""
    words = []
    for match in _WORD.finditer(text):
        kind = match.lastgroup
        key, number = _key_and_number(kind, match[kind or 0])
        start, end = match.span()
        words.append(Word(spellings.get(key, key), start, end, number))
    return words


@lru_cache(maxsize=8192)
def _key_and_number(kind: str | None, written: str) -> tuple[str, int | float | None]:
    if kind == "number":
        value = float(written)
        return NUMBER, int(value) if value.is_integer() else value
    if kind in ("minus", "plus"):
        return MINUS if kind == "minus" else "(+)", None
    key = unicodedata.normalize("NFKC", written).casefold().replace(NUMBER, "\N{NUMERO SIGN}")
    return (NUMBER, _ROMAN_VALUES[key]) if key in _ROMAN_VALUES else (key, None)


def phrase_key(words: Iterable[Word]) -> str:
    """Run the words together, so that "non-invasive", "non invasive" and "noninvasive" are one."""
    return "".join([word.key for word in words])


def one_line(text: str) -> str:
    return " ".join(text.split())


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def uncapitalised(text: str) -> str:
    """Lower the first letter, unless it starts an abbreviation."""
    return text[:1].lower() + text[1:] if text[1:2].islower() else text
