"""How a report is cut into the pieces that a decoder writes, and read back from them."""

import re
from collections.abc import Sequence
from typing import Any, Protocol, TypeVar

from slidescribe.models.parts.method import Entry
from slidescribe.reports.report import Report

Piece = TypeVar("Piece", bound=str | int)

_WORD = re.compile(r"\s*(?:\w+|[^\w\s]+)")


class Spelling(Protocol[Piece]):
    def cut(self, entry: Entry) -> Sequence[Piece]: ...

    def read(self, pieces: Sequence[Piece]) -> Report | str: ...


class Words:
    """Words and runs of punctuation, each with the white space before it."""

    def cut(self, entry: Entry) -> Sequence[str]:
        return words_of(entry.text)

    def read(self, pieces: Sequence[str]) -> str:
        return "".join(pieces)


class Subwords:
    """A language model's own tokens."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    def cut(self, entry: Entry) -> Sequence[int]:
        return self.encode(entry.text)

    def read(self, pieces: Sequence[int]) -> Report | str:
        return str(self.tokenizer.decode(list(pieces), skip_special_tokens=True))

    def encode(self, text: str) -> tuple[int, ...]:
        # Many tokenizers lose line breaks, and the rest spend tokens on indentation. The parser needs neither.
        return tuple(self.tokenizer.encode(" ".join(text.split()), add_special_tokens=False))


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)
