"""Tokenizers: from a report to the pieces that a decoder writes, and back."""

import re
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from slidescribe.models.nn.heads import ReportClass
from slidescribe.reports.report import Report

Piece = TypeVar("Piece", bound=str | int)

_WORD = re.compile(r"\s*(?:\w+|[^\w\s]+)")


class Tokenizer(Protocol[Piece]):
    def encode(self, entry: ReportClass) -> Sequence[Piece]: ...

    def decode(self, pieces: Sequence[Piece]) -> Report | str: ...


class WordTokenizer:
    """Words and runs of punctuation, each with the white space before it."""

    def encode(self, entry: ReportClass) -> Sequence[str]:
        return words_of(entry.text)

    def decode(self, pieces: Sequence[str]) -> str:
        return "".join(pieces)


class SubwordTokenizer:
    """A language model's own tokens."""

    def __init__(self, pretrained: Any) -> None:
        self.pretrained = pretrained

    def encode(self, entry: ReportClass) -> Sequence[int]:
        return self.encode_text(entry.text)

    def decode(self, pieces: Sequence[int]) -> Report | str:
        return str(self.pretrained.decode(list(pieces), skip_special_tokens=True))

    def encode_text(self, text: str) -> tuple[int, ...]:
        # Many tokenizers lose line breaks, and the rest spend tokens on indentation. The parser needs neither.
        return tuple(self.pretrained.encode(" ".join(text.split()), add_special_tokens=False))


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)
