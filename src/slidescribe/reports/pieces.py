"""A text as phrases, with the punctuation between them."""

from collections.abc import Sequence
from dataclasses import dataclass

from slidescribe.reports.lexicon import Meaning, Role
from slidescribe.reports.words import Word


@dataclass(frozen=True, slots=True)
class Gap:
    """The punctuation and spacing before a word."""

    text: str
    depth: int
    """How many brackets are open after it."""
    stops: bool
    """Whether it ends a sentence, so that no phrase reaches across."""


@dataclass(slots=True)
class Piece:
    """A phrase with all that it can mean, or an unknown word with no meaning."""

    words: Sequence[Word]
    meanings: Sequence[Meaning]
    gap: Gap
    start: int
    end: int
    asks: bool = False
    """A colon follows."""

    def meaning(self, *roles: Role) -> Meaning | None:
        for meaning in self.meanings:
            if meaning.role in roles:
                return meaning
        return None
