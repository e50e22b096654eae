"""Mending a misspelt word, where only one reading is possible."""

from functools import lru_cache

from slidescribe.reports.vocabulary import Vocabulary

_SHORTEST = 5
"""Shorter words are abbreviations (LSIL, HSIL) or small words that carry much meaning (no, not, with)."""
_SHORTEST_FOR_TWO_SLIPS = 9
_SHORTEST_ALONE_FOR_A_WRONG_LETTER = 8
_SHORTEST_ALONE_FOR_TWO_SLIPS = 12


@lru_cache(maxsize=8192)
def mended(word: str, vocabulary: Vocabulary) -> str | None:
    """Give the vocabulary's word that was meant, or None. `word` is in lower case."""
    known, classes = vocabulary.lexicon.words, vocabulary.rows.words
    if len(word) < _SHORTEST or not word.isalpha() or word in known or word in classes["real"]:
        return None
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    slips = 1 if len(word) < _SHORTEST_FOR_TWO_SLIPS else 2
    matches = process.extract(word, [*known, *classes["real"]], scorer=OSA.distance, score_cutoff=slips, limit=None)
    if len({match[0].removesuffix("s") for match in matches}) != 1:
        return None
    meant = min(matches, key=lambda match: (match[1], match[0]))[0]
    if meant not in known or len(meant) < _SHORTEST or meant in classes["dangling"]:
        return None
    differs_by_prefix = _stems(word, classes["prefix"]) & _stems(meant, classes["prefix"])
    differs_by_suffix = _suffix(word, classes["suffix"]) not in ("", _suffix(meant, classes["suffix"]))
    return None if differs_by_prefix or differs_by_suffix else meant


def is_plain_alone(word: str, meant: str) -> bool:
    """Whether a mend needs no neighbouring word to bear it out. "Cancel" and "dysphagia" are words too."""
    from rapidfuzz.distance import OSA

    if OSA.distance(word, meant) > 1:
        return len(word) >= _SHORTEST_ALONE_FOR_TWO_SLIPS
    a_wrong_letter = len(word) == len(meant) and sorted(word) != sorted(meant)
    return len(word) >= _SHORTEST_ALONE_FOR_A_WRONG_LETTER or not a_wrong_letter


def _stems(word: str, prefixes: tuple[str, ...]) -> set[str]:
    return {word, *(word.removeprefix(prefix) for prefix in prefixes)}


def _suffix(word: str, suffixes: tuple[str, ...]) -> str:
    return max(filter(word.endswith, suffixes), key=len, default="")
