"""The second step of parsing: from phrases to sentences of clauses, whatever the layout of lines and lists."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, cast

from slidescribe.reports.answers import is_feature
from slidescribe.reports.clues import only_unsettles
from slidescribe.reports.lexicon import Meaning
from slidescribe.reports.pieces import Piece
from slidescribe.reports.scanning import ITEM_NUMBERS, numbers_a_line
from slidescribe.reports.vocabulary import FAVOR, Vocabulary
from slidescribe.reports.words import DASHES

Link = Literal["start", "none", "comma", "bracket", "with", "and", "or", "but"]

_BULLET = re.compile(rf"\n[ \t]*[{DASHES}*\u2022\u00b7]")
_PAUSE = re.compile(rf"[,;)\]\u2022\uff0c\uff1b\u2013\u2014]|\s[{DASHES}]|[{DASHES}]\s")
_COLON_ENDS_LINE = re.compile(r"[ *_]*:[ \t*_]*\n")
_INLINE_ITEM = re.compile(r"[.)]\s*[^\W\d]")
_LETTERED_ITEM = re.compile(r"[a-f]\)|[A-F][.)]\s+[A-Z]")


@dataclass(slots=True)
class Clause:
    """A clause is understood wholly or not at all: one unknown word can turn its meaning round."""

    link: Link
    """How it is joined to the clause before."""
    start: int
    """Where it starts in the text, with its linking word."""
    pieces: list[Piece] = field(default_factory=list)

    @property
    def end(self) -> int:
        return self.pieces[-1].end


@dataclass(slots=True)
class Sentence:
    numbered: bool
    clauses: list[Clause] = field(default_factory=list)

    @property
    def pieces(self) -> list[Piece]:
        return [piece for clause in self.clauses for piece in clause.pieces]


def split_sentences(text: str, pieces: Sequence[Piece], vocabulary: Vocabulary) -> list[Sentence]:
    splitter = _Splitter(text, vocabulary)
    for piece, mark, following in _without_item_numbers(text, pieces):
        splitter.add(piece, mark, following)
    return splitter.finish()


def _without_item_numbers(text: str, pieces: Sequence[Piece]) -> Iterator[tuple[Piece, str, Piece | None]]:
    """Yield each piece, the mark of the list item that it starts (".", ")", "-" or none) and the piece after it."""
    mark, count = "", 0
    for previous, piece, following in zip((None, *pieces), pieces, (*pieces[1:], None), strict=False):
        word, starts_a_line = piece.words[0], "\n" in piece.gap.text
        is_a_mark = (starts_a_line and _LETTERED_ITEM.match(text, word.start)) or (
            word.number in ITEM_NUMBERS
            and (numbers_a_line(text, word, piece.gap) or _numbers_inline(text, previous, piece, count))
        )
        if is_a_mark and following and not mark and len(piece.words) == 1:
            mark, count = text[word.end], int(word.number or 0)
            continue
        yield piece, mark or ("-" if starts_a_line and _BULLET.search(piece.gap.text) else ""), following
        mark = ""


def _numbers_inline(text: str, previous: Piece | None, piece: Piece, count: int) -> bool:
    """Whether a number starts an item in the middle of a line. `count` is the number of the item before."""
    number, after_a_phrase = piece.words[0].number, previous is None or bool(previous.meanings)
    return (
        not piece.meanings
        and _INLINE_ITEM.match(text, piece.end) is not None
        and piece.gap.depth <= piece.gap.text.count("(")
        and ((count > 0 and number == count + 1) or (after_a_phrase and (count > 0 or number == 1)))
    )


def _ends_a_statement(following: Piece | None) -> bool:
    return following is None or following.gap.stops or "\n" in following.gap.text.partition(":")[0]


def _favors(meaning: Meaning) -> bool:
    return meaning.role == "before" and meaning.name == FAVOR


class _Splitter:
    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self._text, self._vocabulary = text, vocabulary
        self._dangling = vocabulary.rows.words["dangling"]
        self._sentences: list[Sentence] = []
        self._previous: Piece | None = None
        self._linking: Piece | None = None
        """A "with", "and" or "or" that waits for its clause."""
        self._list_mark = ""
        """The mark of a list inside the sentence: "with 1) ... 2) ...". A line end, if its items have none."""

    def add(self, piece: Piece, mark: str, following: Piece | None) -> None:
        link = self._link(piece, mark, following)
        self._previous = piece
        if link == "start":
            self._end_sentence()
            self._sentences.append(Sentence(numbered=mark in (".", ")")))
        clauses = self._sentences[-1].clauses
        if self._linking:
            word = self._linking.meanings[0].role
            clauses.append(Clause(cast("Link", word), self._linking.start, [piece]))
            self._linking = None
        elif clauses and piece.meaning("with", "and", "or", "but"):
            self._linking = piece
        elif link == "none":
            clauses[-1].pieces.append(piece)
        else:
            clauses.append(Clause(link, piece.start, [piece]))

    def finish(self) -> list[Sentence]:
        self._end_sentence()
        sentences = self._sentences[:1]
        for sentence in self._sentences[1:]:
            # "Adenocarcinoma. Not confirmed." is one statement.
            if not sentence.numbered and only_unsettles(sentence.pieces, self._vocabulary):
                sentences[-1].clauses.append(Clause("but", sentence.clauses[0].start, sentence.pieces))
            else:
                sentences.append(sentence)
        return sentences

    def _end_sentence(self) -> None:
        if self._linking:
            self._sentences[-1].clauses.append(Clause("comma", self._linking.start, [self._linking]))
        self._linking, self._list_mark = None, ""

    def _link(self, piece: Piece, mark: str, following: Piece | None) -> Link:
        previous, gap = self._previous, piece.gap
        if previous is None:
            return "start"
        if mark and mark == self._list_mark:
            return "and"
        under_a_colon = ":" in gap.text and _COLON_ENDS_LINE.match(gap.text) is not None
        if (self._awaits_more(previous) or (under_a_colon and self._heads(previous))) and (mark or not gap.stops):
            unmarked = "\n" if under_a_colon and previous.meaning("before", "after") else ""
            self._list_mark = mark or unmarked or self._list_mark
            return "comma" if "," in gap.text else "none"
        if self._list_mark == "\n" and gap.text.count("\n") == 1 and not gap.stops:
            return "comma"
        if mark in (".", ")"):
            return "start"
        if piece.meaning("after") and _ends_a_statement(following) and not (gap.stops and gap.text.count(".") == 1):
            return "comma" if gap.stops or ")" in gap.text else "none"
        if mark or gap.stops or self._ends_header(previous, gap.text):
            return "start"
        if "(" in gap.text or "[" in gap.text:
            return "bracket"
        if _PAUSE.search(gap.text) and ("\n" not in gap.text or "," in gap.text or gap.depth):
            return "comma"
        if piece.words[0].key == "without" or (piece.meanings and _favors(piece.meanings[0])):
            return "comma"
        return "start" if "\n" in gap.text and not self._wraps(previous, piece) else "none"

    def _awaits_more(self, previous: Piece) -> bool:
        if ":" in previous.gap.text and previous.meaning("after"):
            return False
        if previous.meaning("before"):
            return previous.words[0].key != "?" and (not previous.meaning("after") or previous.words[-1].key == "no")
        return self._linking is not None or (len(previous.words) == 1 and previous.words[0].key in self._dangling)

    def _heads(self, label: Piece) -> bool:
        """Whether what stands under a label depends on it: "Margins:", "Not seen:", "Perineural invasion:"."""
        under_the_header = len(self._sentences) > 1 and (not label.meanings or bool(label.meaning("after")))
        return under_the_header or is_feature(label, self._vocabulary)

    def _ends_header(self, previous: Piece, gap: str) -> bool:
        if ":" not in gap and "\n" not in gap:
            return False
        if previous.meaning("procedure"):
            return True
        first, *others = self._sentences
        unknown_header = not others and len(first.clauses) > 1 and not any(p.meaning("term") for p in first.pieces)
        return ":" in gap and (unknown_header or bool(previous.meaning("organ", "site")))

    def _wraps(self, previous: Piece, piece: Piece) -> bool:
        """Whether a line end falls in the middle of a statement."""
        if piece.meaning("with", "and", "or", "but", "affirming") or previous.meaning("filler"):
            return True
        unknown = not previous.meanings or not piece.meanings
        if not unknown or piece.gap.text.count("\n") != 1:
            return False
        # Capitals give no hint, so a negation may go on: "NO EVIDENCE OF RECURRENT", and under it "CARCINOMA".
        in_capitals = not previous.meanings and self._text[previous.start : piece.end].isupper()
        qualified = in_capitals and any(p.meaning("before") for p in self._sentences[-1].clauses[-1].pieces)
        return qualified or self._text[piece.start].islower()
