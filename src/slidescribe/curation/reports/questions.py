"""What a pathologist is asked. Like wordings make one question, so that each is answered once."""

import hashlib
import re
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from slidescribe.cases.ids import fold
from slidescribe.reports.words import one_line, split_words

KEEP, DROP, EXCLUDE, ACCEPT = "keep", "drop", "exclude", "accept"

Kind = Literal["phrase", "specimens", "equivocal", "contradictory", "incomplete", "unconfirmed"]
HOW_TO_ANSWER: dict[Kind, str] = {
    "phrase": f"Write the standard wording (# stands for each report's own number), {DROP} or {EXCLUDE}.",
    "specimens": f"Write the letter of this slide's part, or that part's whole report, or {EXCLUDE}.",
    "equivocal": f"Write the whole report as it should read, {KEEP} or {EXCLUDE}.",
    "contradictory": f"Write the whole report as it should read, or {EXCLUDE}.",
    "incomplete": f"Write the whole report as it should read, or {EXCLUDE}.",
    "unconfirmed": f"Write the whole report as it should read, {KEEP} to take it as it now reads, or {EXCLUDE}.",
}

_SLOT = "#"
_NUMBER = r"\d+(?:[.,]\d+)?"
_AMOUNT = rf"(?:[<>≤≥]=? ?|{_NUMBER}[-~\N{{EN DASH}}])?{_NUMBER}"
"""A bound or a range goes with its number, or an answer would turn "<5%" into "5%"."""
# Sizes, shares, dates and record numbers differ from report to report. A grade or a type makes another phrase.
_MEASURE = re.compile(rf"\d{{1,4}}([-/.])\d\d?\1\d{{1,4}}|{_AMOUNT}(?= ?(?:[cm]m\b|%|x ?\d))|\d{{4,}}")
# Codes are stored, so they must not change with the vocabulary's own spellings. Never add to these.
_SPELLINGS = {
    "tumour": "tumor",
    "tumours": "tumors",
    "favour": "favor",
    "favours": "favors",
    "favoured": "favored",
    "favouring": "favoring",
    "gleasons": "gleason",
    "haemorrhage": "hemorrhage",
    "oedema": "edema",
    "organising": "organizing",
    "keratinising": "keratinizing",
    "necrotising": "necrotizing",
    "caecum": "cecum",
    "histological": "histologic",
    "morphological": "morphologic",
    "biopsies": "biopsy",
    "percent": "%",
}


@dataclass(frozen=True)
class Question:
    code: str
    """The same in every run, and safe from a spreadsheet's reformatting."""
    kind: Kind
    text: str
    why: str
    proposed: str = field(default=EXCLUDE, compare=False)
    """An answer that a pathologist may accept. It is never taken unasked."""


def as_word(answer: str) -> str:
    """For comparing with the words that sheets ask for, which people also write as "Keep." or in quotes."""
    return fold(answer).strip("\"'`\u2018\u2019\u201c\u201d.!")


def is_unusable_wording(answer: str) -> bool:
    """Put in a phrase's place, "no" would deny the finding before it, and "yes" or a dash would drop the phrase."""
    return as_word(answer) in (KEEP, "yes", "no", "none") or not any(mark.isalnum() or mark == _SLOT for mark in answer)


def about_phrase(phrase: str, why: str = "Not in the vocabulary.") -> Question:
    general = one_line(phrase)
    if _MEASURE.search(general):
        general = _MEASURE.sub(_SLOT, general.replace(_SLOT, "\N{NUMERO SIGN}"))
    return Question(_code("phrase", general), "phrase", general, why)


def about_report(kind: Kind, text: str, why: str, case: str = "") -> Question:
    """A question about specimens is one for each case, since all their slides may have been given the same report."""
    return Question(_code(f"specimens of {case}" if kind == "specimens" else "report", text), kind, text, why)


def with_own_numbers(answer: str, phrase: str) -> str:
    numbers = (match[0].replace(",", ".") for match in _MEASURE.finditer(one_line(phrase)))
    return re.sub(_SLOT, lambda slot: next(numbers, slot[0]), answer)


def _code(scope: str, text: str) -> str:
    return f"q{hashlib.sha256(f'{scope} {_key(text)}'.encode(errors='replace')).hexdigest()[:12]}"


@lru_cache(maxsize=1024)
def _key(text: str) -> str:
    return "".join(word.key if word.number is None else f"<{word.number}>" for word in split_words(text, _SPELLINGS))
