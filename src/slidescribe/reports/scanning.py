"""The first step of parsing: from words to the longest phrases of the vocabulary."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

from slidescribe.reports.answers import with_answers_read
from slidescribe.reports.lexicon import Lexicon, Meaning
from slidescribe.reports.pieces import Gap, Piece
from slidescribe.reports.typos import is_plain_alone, mended
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.words import Word, split_words

_FULL_STOP = re.compile(r"\.(?!,)\W*\s")
_ITEM_MARK = re.compile(r"[.)][ \t]*[^\W\d]")
_LINE_START = re.compile(r"\n[ \t(]*\Z")
_LINE_END = re.compile(r"[ \t.]*\n")
_LABEL = re.compile(r"[^\n:]*:")
ITEM_NUMBERS = frozenset(range(1, 31))
"""A larger number that starts a line is more likely a record number."""
_ABBREVIATIONS = ("vs", "h", "dr")
_LONGEST_ABBREVIATION = 4


@lru_cache(maxsize=64)
def scan(text: str, vocabulary: Vocabulary) -> tuple[Piece, ...]:
    words = split_words(text, vocabulary.rows.spellings)
    gaps = list(_gaps(text, words, vocabulary.lexicon))

    def pieces_after(mends: Mapping[Word, str]) -> list[Piece]:
        typed = [word._replace(key=mends[word], mended=True) if word in mends else word for word in words]
        return list(_pieces(text, typed, gaps, vocabulary.lexicon))

    pieces = list(_pieces(text, words, gaps, vocabulary.lexicon))
    unknown = (piece.words[0] for piece in pieces if not piece.meanings)
    if mends := {word: meant for word in unknown if (meant := mended(word.key, vocabulary))}:
        pieces = pieces_after(mends)
        alone = {piece.start for piece in pieces if len(piece.words) == 1}
        sure = {
            word: meant for word, meant in mends.items() if word.start not in alone or is_plain_alone(word.key, meant)
        }
        pieces = pieces if sure == mends else pieces_after(sure)
    return tuple(with_answers_read(text, pieces, vocabulary))


def numbers_a_line(text: str, word: Word, gap: Gap) -> bool:
    """Whether the word is the "2." or "2)" that starts an item of a list."""
    return (
        word.number in ITEM_NUMBERS
        and _LINE_START.search(gap.text) is not None
        and _ITEM_MARK.match(text, word.end) is not None
        and (text[word.end] == "." or gap.depth <= gap.text.count("("))
    )


def _gaps(text: str, words: Sequence[Word], lexicon: Lexicon) -> Iterator[Gap]:
    depth = 0
    for before, word in pairwise([Word("", 0, 0), *words]):
        between = text[before.end : word.start]
        if between == " ":
            yield Gap(between, depth, stops=False)
            continue
        full_stop = _FULL_STOP.search(between) is not None and not _abbreviates(text, before, word, lexicon)
        depth = max(0, depth - between.count(")") - between.count("]")) * (not full_stop)
        stops = full_stop or (";" in between and not depth)
        depth += between.count("(") + between.count("[") - between.count("()")
        gap = Gap(between if before.key else f"\n{between}", depth, stops)
        yield Gap(gap.text, depth, stops=True) if numbers_a_line(text, word, gap) else gap


def _abbreviates(text: str, word: Word, following: Word, lexicon: Lexicon) -> bool:
    """Whether the point after a word ends no sentence: "susp. carcinoma", "no. 2"."""
    if word.key in _ABBREVIATIONS:
        return True
    if text[word.end : following.start] != ". " or len(word.key) > _LONGEST_ABBREVIATION:
        return False
    if word.key == "no":
        return following.number is not None
    return (word.key in ("neg", "spp") or word.key not in lexicon.words) and text[following.start].islower()


def _pieces(text: str, words: Sequence[Word], gaps: Sequence[Gap], lexicon: Lexicon) -> Iterator[Piece]:
    def phrases(first: int) -> Iterator[tuple[int, list[Meaning]]]:
        """Yield where each phrase that starts here ends, and what it means, shortest first."""
        key = ""
        for last in range(first, len(words)):
            if last > first and (gaps[last].stops or not lexicon.goes_on(key)):
                return
            if key == "a" and gaps[last].text.isspace():  # "A typical carcinoid" is no atypical one.
                return
            key += words[last].key
            if found := lexicon.look_up(key, words[first : last + 1]):
                yield last + 1, found
                # "Dysplasia: no" is a whole answer, whatever the next line starts with.
                if ":" in gaps[first].text and found[-1].role == "after" and _LINE_END.match(text, words[last].end):
                    return

    def ends_early(cut: int, meanings: Sequence[Meaning], after: int) -> bool:
        """Whether the words from `cut` on belong to what follows, although they would make a longer phrase."""
        is_term = meanings[0].role == "term"
        if "," not in gaps[cut].text:  # "Urothelial carcinoma", and under it "Invasive: no"
            return is_term and "\n" in gaps[cut].text and _LABEL.match(text, words[after - 1].end) is not None
        if any(end > after for end, _ in phrases(cut)):  # "carcinoid, tumor volume: 5%"
            return True
        runs_on = is_term and after < len(words) and gaps[after].text == " " and words[after].key.isalpha()
        return runs_on and all(found[0].role == "term" for _, found in phrases(after))  # "tumor, benign margins"

    first = 0
    while first < len(words):
        *shorter, (after, meanings) = list(phrases(first)) or [(first + 1, [])]
        for cut, meanings_to_cut in shorter:
            if gaps[cut].text != " " and ends_early(cut, meanings_to_cut, after):
                after, meanings = cut, meanings_to_cut
                break
        yield Piece(words[first:after], meanings, gaps[first], text.startswith((":", " :"), words[after - 1].end))
        first = after
