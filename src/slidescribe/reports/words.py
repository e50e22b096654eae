"""Text as words. Letter case, spacing, hyphens and most punctuation do not change what a phrase means."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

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
    r"(?!\s)([A-HJ-Za-km-z](?:[a-z]++|[A-Z]++)(?=[ ,.:\n])"  # Most words, at once.
    r"|[nN](?<!\w.)/[aA]\b"
    r"|[Il][Il1i]{4,}+(?: ++[Il1i]++\b)*+"  # A scanned bar code.
    r"|(?:[A-Z]{5,}|[a-z])(?=[A-Z][a-z]{3})"  # Scanning joins words: "CARCINOMAPatient", "aPrimary".
    r"|(?:[^\W\d_]+|[\u0300-\u036f])++"
    r"(?:(?<=[A-Za-z]{4})[01](?=[A-Za-z][A-Za-z01]|[yY]\b)[A-Za-z01]*[A-Za-z])?"  # And misreads: "CARC1N0MA".
    rf"(?:[{_APOSTROPHES}][sS]\b)?"
    r"|\d{1,12}(?:\.\d{1,6})?|(?<=[\s:])\.\d{1,6}"
    rf"|[(\uff08] ?[{DASHES}] ?[)\uff09]|(?<=: )[{DASHES}](?= *$|\d)|\( ?\+ ?\)"
    r"|\[ ?\]|\( \)|(?<!_)_{3,9}(?= )"  # The empty box of a checklist.
    rf"|\+/[{DASHES}]|[^{_PUNCTUATION}])",
    re.MULTILINE,
)
_KIND_OF_WORD = re.compile(
    rf"(?P<number>[\d.]{{1,19}}$)|(?P<minus>[(\uff08]? ?[{DASHES}])|(?P<plus>\( ?\+)|(?P<box>\[ ?\]|\( \)|___)"
    rf"|(?P<owner>.+)[{_APOSTROPHES}][sS]$"
)
_AS_LETTERS = str.maketrans({"0": "o", "1": "i", NUMBER: "\N{NUMERO SIGN}"})
_SIGNS = {"number": NUMBER, "minus": MINUS, "plus": "(+)", "box": "[]"}

gaps_and_words = _WORD.split
"""Cut a text into punctuation, word, punctuation and so on. Numbers and signs (%, +, ?) are words."""


class Word(NamedTuple):
    key: str
    """In lower case and American spelling; NUMBER for any number."""
    start: int
    end: int
    number: int | float | None = None


def split_words(text: str, spellings: Mapping[str, str]) -> list[Word]:
    words = []
    for match in _WORD.finditer(text):
        key = key_of(match[0])
        words.append(Word(spellings.get(key, key), *match.span(), number_of(match[0]) if key == NUMBER else None))
    return words


@lru_cache(maxsize=8192)
def key_of(word: str) -> str:
    if not word.isalpha() and (kind := _KIND_OF_WORD.match(word)):
        if kind.lastgroup in _SIGNS:
            return _SIGNS[kind.lastgroup]
        word = kind["owner"]
    key = unicodedata.normalize("NFKC", word).casefold()
    return NUMBER if key in _ROMAN_VALUES else key.translate(_AS_LETTERS)


@lru_cache(maxsize=8192)
def number_of(word: str) -> int | float:
    """Give the value of a word whose key is NUMBER."""
    if not word[-1].isdecimal():
        return _ROMAN_VALUES[unicodedata.normalize("NFKC", re.split(f"[{_APOSTROPHES}]", word)[0]).casefold()]
    value = float(word)
    return int(value) if value.is_integer() else value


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
