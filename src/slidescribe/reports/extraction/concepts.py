"""A text as phrases of the vocabulary and unknown words, with the punctuation between them."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.vocabulary.lexicon import Senses
from slidescribe.reports.words import DASHES

_FULL_STOP = re.compile(r"(?<!\.)\.(?! ?,|\.\.)")
_BULLET = re.compile(rf"(?:\n|[.:][ \t])[ \t]*(?:[{DASHES}*\u2022\u00b7])|\u2022")
_DASH = re.compile(rf"[\u2013\u2014]|\s[{DASHES}]+\s|[{DASHES}]{{2}}")
_QUOTES = '"\u201c\u201d'

Key = TypeVar("Key")
Item = TypeVar("Item")
_WRITTEN_BY_RENDERING = frozenset({"filler", "affirming"})


class Memo(dict[Key, Item]):
    """A cache whose hits cost no Python call, for work that is done once a word."""

    def __init__(self, make: Callable[[Key], Item], most: int = 200_000) -> None:
        self._make, self._most = make, most

    def __missing__(self, key: Key) -> Item:
        if len(self) > self._most:
            self.clear()
        item = self[key] = self._make(key)
        return item


class Span(NamedTuple):
    start: int
    end: int

    @staticmethod
    def over(concepts: Sequence["Concept"]) -> "Span":
        return Span(concepts[0].start, concepts[-1].end)


@dataclass(frozen=True, slots=True)
class Gap:
    """The punctuation and spacing between two words."""

    text: str
    line_ends: int
    full_stop: bool
    semicolon: bool
    colon: bool
    comma: bool
    dash: bool
    """One that stands free, unlike a hyphen."""
    bullet: bool
    opens: int
    closes: int
    """Both count brackets."""
    has_a_quote: bool
    opens_a_quote: bool
    breaks: bool
    """A statement may start after it."""
    is_plain: bool
    """It parts words only."""

    @classmethod
    def of(cls, text: str) -> "Gap":
        def count(characters: str) -> int:
            return sum(map(text.count, characters))

        line_ends, full_stop = text.count("\n"), _FULL_STOP.search(text) is not None
        semicolon, colon, comma = count(";\uff1b") > 0, count(":\uff1a") > 0, count(",\uff0c") > 0
        dash, bullet = _DASH.search(text) is not None, _BULLET.search(text) is not None
        opens, closes = count("([\uff08"), count(")]\uff09")
        breaks = bool(line_ends or full_stop or semicolon or colon or bullet)
        is_plain = not (breaks or comma or dash or opens or closes)
        marks = full_stop, semicolon, colon, comma, dash, bullet
        return cls(
            text, line_ends, *marks, opens, closes, count(_QUOTES) > 0, text.endswith((*_QUOTES,)), breaks, is_plain
        )


GAPS = Memo(Gap.of)


class ListMarker(NamedTuple):
    """What starts an item of a list, or a part of a case: "2.", "b)", "A-F:", "Part 3"."""

    name: str
    style: str
    """The same for the items of one list."""
    names_a_part: bool
    """A word such as "Part" says so."""
    first: str
    successor: str
    """The first letter or number in it, and the one that follows its last."""

    @property
    def is_number(self) -> bool:
        return self.first.isdecimal()


@dataclass(slots=True, eq=False)
class Concept:
    """A phrase with all that it can mean, an unknown word, or a list marker."""

    key: str
    """Its words in lower case, run together."""
    senses: Senses
    start: int
    end: int
    gap: Gap
    """What stands before it."""
    gap_after: Gap
    corrections: tuple[tuple[Span, str], ...] = ()
    """Each misspelt word in it, with the word that was meant."""
    marker: ListMarker | None = None

    def is_a_feature(self, vocabulary: Vocabulary) -> bool:
        return self.senses.term is not None and vocabulary.term(self.senses.term.name).role == "feature"


def is_controlled_language(concepts: Iterable[Concept]) -> bool:
    """Whether the text has only the kinds of words that rendering writes, and so needs no interpretation."""
    for concept in concepts:
        senses = concept.senses
        is_plain = senses.bears_on_findings or senses.before or senses.after or senses.link or concept.marker
        if not is_plain and senses.classes.isdisjoint(_WRITTEN_BY_RENDERING):
            return False
    return True
