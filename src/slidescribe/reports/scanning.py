"""The first step of parsing: from words to the longest phrases of the vocabulary."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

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
    gaps = _gaps(text, words, vocabulary.lexicon)

    def pieces_after(mends: Mapping[int, str]) -> list[Piece]:
        typed = [replace(word, key=mends[word.start], mended=True) if word.start in mends else word for word in words]
        return _pieces(text, typed, gaps, vocabulary.lexicon)

    pieces = _pieces(text, words, gaps, vocabulary.lexicon)
    unknown = {piece.start: piece.words[0].key for piece in pieces if not piece.meanings}
    if mends := {at: meant for at, key in unknown.items() if (meant := mended(key, vocabulary))}:
        pieces = pieces_after(mends)
        alone = {piece.start for piece in pieces if len(piece.words) == 1}
        sure = {at: meant for at, meant in mends.items() if at not in alone or is_plain_alone(unknown[at], meant)}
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


def _gaps(text: str, words: Sequence[Word], lexicon: Lexicon) -> list[Gap]:
    gaps, before, depth = [], Word("", 0, 0), 0
    for word in words:
        between = text[before.end : word.start]
        full_stop = "." in between and _is_a_full_stop(text, before, word, lexicon)
        gap = _gap(between if before.key else f"\n{between}", depth, full_stop)
        if word.number in ITEM_NUMBERS and numbers_a_line(text, word, gap):
            gap = Gap(gap.text, gap.depth, stops=True)
        gaps.append(gap)
        before, depth = word, gap.depth
    return gaps


@lru_cache(maxsize=1024)
def _gap(between: str, depth_before: int, full_stop: bool) -> Gap:
    depth = 0 if full_stop else max(0, depth_before - between.count(")") - between.count("]"))
    opened = between.count("(") + between.count("[") - between.count("()")
    return Gap(between, depth + opened, stops=full_stop or (";" in between and not depth))


def _is_a_full_stop(text: str, word: Word, following: Word, lexicon: Lexicon) -> bool:
    """Whether the point between two words ends a sentence. It does not in "susp. carcinoma" or "no. 2"."""
    between = text[word.end : following.start]
    if not _FULL_STOP.search(between) or word.key in _ABBREVIATIONS:
        return False
    if between != ". " or len(word.key) > _LONGEST_ABBREVIATION:
        return True
    if word.key == "no":
        return following.number is None
    may_be_cut_short = word.key in ("neg", "spp") or word.key not in lexicon.words
    return not (may_be_cut_short and text[following.start].islower())


def _pieces(text: str, words: Sequence[Word], gaps: Sequence[Gap], lexicon: Lexicon) -> list[Piece]:
    count, keys, beginnings = len(words), lexicon.keys, lexicon.beginnings

    def phrases(first: int) -> list[tuple[int, Sequence[Meaning]]]:
        """List where each phrase that starts here ends, and what it means, shortest first."""
        found, key, after = [], words[first].key, first + 1
        while True:
            if key in keys and (meanings := lexicon.look_up(words[first:after], key)):
                found.append((after, meanings))
                # "Dysplasia: no" is a whole answer, whatever the next line starts with.
                answers = ":" in gaps[first].text and meanings[-1].role == "after"
                if answers and _LINE_END.match(text, words[after - 1].end):
                    return found
            if key not in beginnings or after == count or gaps[after].stops:
                return found
            if key == "a" and gaps[after].text.isspace():  # "A typical carcinoid" is no atypical one.
                return found
            key += words[after].key
            after += 1

    def ends_early(cut: int, meanings: Sequence[Meaning], after: int) -> bool:
        """Whether the words from `cut` on belong to what follows, although they would make a longer phrase."""
        is_term = meanings[0].role == "term"
        if "," not in gaps[cut].text:
            # "Urothelial carcinoma" with "Invasive: no" under it, or "Type: solid and comedo" with "Necrosis: absent"
            label = "\n" in gaps[cut].text and _LABEL.match(text, words[after - 1].end)
            return bool(label and (is_term or label[0].strip() == ":"))
        if any(end > after for end, _ in phrases(cut)):  # "carcinoid, tumor volume: 5%"
            return True
        runs_on = is_term and after < count and gaps[after].text == " " and words[after].key.isalpha()
        return runs_on and all(found[0].role == "term" for _, found in phrases(after))  # "tumor, benign margins"

    pieces, first = [], 0
    while first < count:
        shorter = phrases(first)
        after, meanings = shorter.pop() if shorter else (first + 1, ())
        for cut, meanings_to_cut in shorter:
            if gaps[cut].text != " " and ends_early(cut, meanings_to_cut, after):
                after, meanings = cut, meanings_to_cut
                break
        start, end = words[first].start, words[after - 1].end
        asks = text.startswith((":", " :"), end)
        pieces.append(Piece(words[first:after], meanings, gaps[first], start, end, asks))
        first = after
    return pieces
