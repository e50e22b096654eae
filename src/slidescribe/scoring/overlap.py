"""ROUGE and BLEU as REG defines them, quirks included. Neither equals the usual metric of its name."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from rapidfuzz.distance import LCSseq


@dataclass(frozen=True)
class Wording:
    """What both scores need of one text, so that it is split only once."""

    lower_words: list[str]
    four_grams: Counter[tuple[str, ...]]

    @classmethod
    def of(cls, text: str) -> Self:
        words = text.split()
        return cls(text.lower().split(), Counter(zip(words, words[1:], words[2:], words[3:], strict=False)))


def rouge(reference: Wording, prediction: Wording) -> float:
    """F1 of the longest common subsequence of lower-cased words."""
    common = LCSseq.similarity(reference.lower_words, prediction.lower_words)
    return 2 * common / (len(reference.lower_words) + len(prediction.lower_words)) if common else 0.0


def bleu(reference: Wording, prediction: Wording) -> float:
    """Precision of case-sensitive 4-grams. One that both texts repeat counts at every position, so this can pass 1."""
    expected, written = reference.four_grams, prediction.four_grams
    matches = sum(written[gram] * min(written[gram], expected[gram]) for gram in written.keys() & expected.keys())
    return matches / written.total() if matches else 0.0
