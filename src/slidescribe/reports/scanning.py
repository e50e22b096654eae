"""The first step of parsing: from words to the longest phrases of the vocabulary."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from slidescribe.reports.lexicon import Lexicon, Meaning, Role
from slidescribe.reports.typos import mended
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.words import Word, split_words

_FULL_STOP = re.compile(r"\.\W*\s")
_ITEM_MARK = re.compile(r"[.)][ \t]*[^\W\d]")
_LINE_START = re.compile(r"\n[ \t(]*\Z")
_LINE_END = re.compile(r"[ \t.]*\n")
ITEM_NUMBERS = frozenset(range(1, 31))
"""A larger number that starts a line is more likely a record number."""
_ABBREVIATIONS = ("vs", "h", "dr")


@dataclass(frozen=True, slots=True)
class Gap:
    """The punctuation and spacing before a word."""

    text: str
    depth: int
    """How many brackets are open after it."""
    stops: bool
    """Whether it ends a sentence, so that no phrase reaches across."""


@dataclass(frozen=True, slots=True)
class Piece:
    """A phrase with all that it can mean, or an unknown word with no meaning."""

    words: Sequence[Word]
    meanings: Sequence[Meaning]
    gap: Gap

    @property
    def start(self) -> int:
        return self.words[0].start

    @property
    def end(self) -> int:
        return self.words[-1].end

    def meaning(self, *roles: Role) -> Meaning | None:
        for meaning in self.meanings:
            if meaning.role in roles:
                return meaning
        return None


def scan(text: str, vocabulary: Vocabulary) -> list[Piece]:
    words = split_words(text, vocabulary.rows.spellings)
    gaps = list(_gaps(text, words))
    pieces = list(_pieces(text, words, gaps, vocabulary.lexicon))
    unknown = (piece.words[0] for piece in pieces if not piece.meanings)
    mends = {word: meant for word in unknown if (meant := mended(word.key, vocabulary))}
    if not mends:
        return pieces
    words = [word._replace(key=mends[word], mended=True) if word in mends else word for word in words]
    return list(_pieces(text, words, gaps, vocabulary.lexicon))


def numbers_a_line(text: str, word: Word, gap: Gap) -> bool:
    """Whether the word is the "2." or "2)" that starts an item of a list."""
    return (
        word.number in ITEM_NUMBERS
        and _LINE_START.search(gap.text) is not None
        and _ITEM_MARK.match(text, word.end) is not None
        and (text[word.end] == "." or gap.depth <= gap.text.count("("))
    )


def _gaps(text: str, words: Sequence[Word]) -> Iterator[Gap]:
    depth = 0
    for before, word in pairwise([Word("", 0, 0), *words]):
        between = text[before.end : word.start]
        if between == " ":
            yield Gap(between, depth, stops=False)
            continue
        full_stop = before.key not in _ABBREVIATIONS and _FULL_STOP.search(between) is not None
        depth = max(0, depth - between.count(")") - between.count("]")) * (not full_stop)
        stops = full_stop or (";" in between and not depth)
        depth += between.count("(") + between.count("[") - between.count("()")
        gap = Gap(between if before.key else f"\n{between}", depth, stops)
        yield Gap(gap.text, depth, stops=True) if numbers_a_line(text, word, gap) else gap


def _pieces(text: str, words: Sequence[Word], gaps: Sequence[Gap], lexicon: Lexicon) -> Iterator[Piece]:
    def phrases(first: int) -> Iterator[tuple[int, list[Meaning]]]:
        """Yield where each phrase that starts here ends, and what it means, shortest first."""
        key = ""
        for last in range(first, len(words)):
            if last > first and (gaps[last].stops or not lexicon.goes_on(key)):
                return
            key += words[last].key
            if found := lexicon.look_up(key, words[first : last + 1]):
                yield last + 1, found
                # "Dysplasia: no" is a whole answer, whatever the next line starts with.
                if ":" in gaps[first].text and found[-1].role == "after" and _LINE_END.match(text, words[last].end):
                    return

    first = 0
    while first < len(words):
        *shorter, (after, meanings) = list(phrases(first)) or [(first + 1, [])]
        for cut, meanings_to_cut in shorter:
            # In "carcinoid, tumor volume: 5%" the word "tumor" belongs to what follows it.
            if "," in gaps[cut].text and any(end > after for end, _ in phrases(cut)):
                after, meanings = cut, meanings_to_cut
                break
        yield Piece(words[first:after], meanings, gaps[first])
        first = after
