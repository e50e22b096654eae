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
_LETTER = r"(?:[^\W\d_]|[\u0300-\u036f])"
_APOSTROPHES = "'`\u00b4\u2018\u2019\u02bc"
DASHES = r"\-\u2010-\u2015\u2212\uff0d"
_INVISIBLE = r"\u00ad\u200b-\u200d\u2060\ufeff"
_PUNCTUATION = (
    rf"\s,;:.()\[\]*_\"\u201c\u201d\u2022\u00b7\uff08\uff09\uff0c\uff1a\uff1b{_APOSTROPHES}{DASHES}{_INVISIBLE}"
)
_WORD = re.compile(
    rf"(?P<minus>[(\uff08] ?[{DASHES}] ?[)\uff09]|(?<=: )[{DASHES}](?= *$|\d))|(?P<plus>\( ?\+ ?\))"
    r"|\[ ?\]|\( \)|(?<!_)_{3,9}(?= )"  # The empty box of a checklist.
    rf"|\+/[{DASHES}]|\b[nN]/[aA]\b"
    rf"|(?P<number>\d{{1,12}}(?:\.\d{{1,6}})?|(?<=[\s:])\.\d{{1,6}})|"
    rf"(?P<letters>{_LETTER}+)(?:[{_APOSTROPHES}][sS]\b)?|[^{_PUNCTUATION}]",
    re.MULTILINE,
)


class Word(NamedTuple):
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
        if digits := match["number"]:
            value = float(digits)
            words.append(Word(NUMBER, *match.span(), int(value) if value.is_integer() else value))
            continue
        key = MINUS if match["minus"] else "(+)" if match["plus"] else _folded(match["letters"] or match[0])
        if key in _ROMAN_VALUES:
            words.append(Word(NUMBER, *match.span(), _ROMAN_VALUES[key]))
        else:
            words.append(Word(spellings.get(key, key), *match.span()))
    return words


@lru_cache(maxsize=4096)
def _folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().replace(NUMBER, "\N{NUMERO SIGN}")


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
