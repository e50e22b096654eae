"""Reports filled in as forms, where a term is a question: "LVI -", "Perineural invasion  no", "Carcinoma:"."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from slidescribe.reports.pieces import Gap, Piece
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.words import DASHES, MINUS, Word

_TRAILING_DASH = re.compile(rf" ?([{DASHES}])(?:(?P<closed>[ \t]*(?:[,;.)]|\s*\Z))|[ \t]*\n|(?<=\w.) )")
_LEFT_BLANK = re.compile(r" ?:\s*(?:\Z|\n[^\n:]*:[ \t]*$)", re.MULTILINE)
_BEFORE_AN_ANSWER = re.compile(rf"[ \t{DASHES}]*")


def with_answers_read(text: str, pieces: Sequence[Piece], vocabulary: Vocabulary) -> Iterator[Piece]:
    """Tell an answer from a word about what follows, and take the meaning from whatever could be either."""
    padded = (None, *pieces, None)
    for previous, piece, following in zip(padded, pieces, padded[2:], strict=False):
        if piece.meaning("term"):
            yield replace(piece, meanings=()) if _LEFT_BLANK.match(text, piece.end) else piece
            if dash := _TRAILING_DASH.match(text, piece.end):
                yield from _minus_sign(dash, piece, following, vocabulary)
        elif previous and following and len(piece.meanings) > 1 and _may_answer(previous, piece):
            yield _as_an_answer(previous, piece, following, vocabulary)
        else:
            yield piece


def is_feature(piece: Piece, vocabulary: Vocabulary) -> bool:
    return (term := piece.meaning("term")) is not None and vocabulary.term(term.name).role == "feature"


def _minus_sign(dash: re.Match[str], term: Piece, following: Piece | None, vocabulary: Vocabulary) -> Iterator[Piece]:
    """A dash that leads nowhere denies a feature. After a diagnosis it is too little to go on."""
    closed = dash["closed"] is not None
    minus = Piece([Word(MINUS, *dash.span(1))], (), Gap("", term.gap.depth, stops=False), *dash.span(1))
    if not is_feature(term, vocabulary):
        yield from [minus] if closed else ()
    elif closed or following is None or is_feature(following, vocabulary):
        yield replace(minus, meanings=vocabulary.lexicon.look_up(minus.words))
    elif (dash[0].endswith("\n") or following.meaning("term")) and not following.meaning("after", "affirming"):
        yield minus


def _may_answer(previous: Piece, piece: Piece) -> bool:
    both_ways = piece.meaning("before") and piece.meaning("after") and piece.words[0].key != "?"
    return bool(both_ways and previous.meaning("term") and _BEFORE_AN_ANSWER.fullmatch(piece.gap.text))


def _as_an_answer(term: Piece, piece: Piece, following: Piece, vocabulary: Vocabulary) -> Piece:
    a_question = is_feature(term, vocabulary)
    if "\n" in following.gap.text and (a_question or "\n" in term.gap.text):
        return replace(piece, meanings=[meaning for meaning in piece.meanings if meaning.role == "after"])
    # "LVI absent PNI present"
    return (
        replace(piece, meanings=())
        if a_question and is_feature(following, vocabulary) and following.gap.text.isspace()
        else piece
    )
