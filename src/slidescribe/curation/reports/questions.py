"""What a pathologist is asked. Like wordings make one question, so that each is answered once."""

import hashlib
import re
from dataclasses import dataclass
from typing import Literal

from slidescribe.cases.ids import fold
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.words import one_line, split_words

KEEP, DROP, EXCLUDE = "keep", "drop", "exclude"

Kind = Literal["phrase", "specimens", "equivocal", "contradictory", "incomplete"]
HOW_TO_ANSWER: dict[Kind, str] = {
    "phrase": f"Write the standard wording (# stands for each report's own number), {DROP} or {EXCLUDE}.",
    "specimens": f"Write the whole report of this slide's specimen alone, or {EXCLUDE}.",
    "equivocal": f"Write the whole report as it should read, {KEEP} or {EXCLUDE}.",
    "contradictory": f"Write the whole report as it should read, or {EXCLUDE}.",
    "incomplete": f"Write the whole report as it should read, or {EXCLUDE}.",
}

_SLOT = "#"
_NUMBER = r"\d+(?:[.,]\d+)?"
_AMOUNT = rf"(?:[<>≤≥]=? ?|{_NUMBER}[-~\N{{EN DASH}}])?{_NUMBER}"
"""A bound or a range goes with its number, or an answer would turn "<5%" into "5%"."""
# Sizes, shares, dates and record numbers differ from report to report. A grade or a type makes another phrase.
_MEASURE = re.compile(rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|{_AMOUNT}(?= ?(?:[cm]m\b|%|x ?\d))|\d{{4,}}")


@dataclass(frozen=True)
class Question:
    code: str
    """The same in every run, and safe from a spreadsheet's reformatting."""
    kind: Kind
    text: str
    why: str


def as_word(answer: str) -> str:
    """For comparing with the words that sheets ask for, which people also write as "Keep." or in quotes."""
    return fold(answer).strip("\"'`\u2018\u2019\u201c\u201d.!")


def is_no_wording(answer: str) -> bool:
    """Put in a phrase's place, "no" would deny the finding before it, and "yes" or a dash would drop the phrase."""
    return as_word(answer) in (KEEP, "yes", "no", "none") or not any(mark.isalnum() or mark == _SLOT for mark in answer)


def about_phrase(phrase: str, why: str, vocabulary: Vocabulary) -> Question:
    general = one_line(phrase)
    if _MEASURE.search(general):
        general = _MEASURE.sub(_SLOT, general.replace(_SLOT, "\N{NUMERO SIGN}"))
    return Question(_code("phrase", general, vocabulary), "phrase", general, why)


def about_report(kind: Kind, text: str, why: str, vocabulary: Vocabulary) -> Question:
    return Question(_code("report", text, vocabulary), kind, text, why)


def about_specimens(text: str, case: str, vocabulary: Vocabulary) -> Question:
    """One for each case, since the slides of all these specimens may have been given the same report."""
    why = "It seems to be about several specimens. Which is on this slide?"
    return Question(_code(f"specimens of {case}", text, vocabulary), "specimens", text, why)


def with_own_numbers(answer: str, phrase: str) -> str:
    numbers = (match[0].replace(",", ".") for match in _MEASURE.finditer(one_line(phrase)))
    return re.sub(_SLOT, lambda slot: next(numbers, slot[0]), answer)


def _code(scope: str, text: str, vocabulary: Vocabulary) -> str:
    words = split_words(text, vocabulary.rows.spellings)
    key = "".join(word.key if word.number is None else f"<{word.number}>" for word in words)
    return f"q{hashlib.sha256(f'{scope} {key}'.encode(errors='replace')).hexdigest()[:12]}"
