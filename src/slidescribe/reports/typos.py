"""Mending a misspelt word, where only one reading is possible."""

from functools import lru_cache

from slidescribe.reports.vocabulary import Vocabulary

_SHORTEST = 5
"""Shorter words are abbreviations (LSIL, HSIL) or small words that carry much meaning (no, not, with)."""
_SHORTEST_FOR_TWO_SLIPS = 9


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
    return None if differs_by_prefix else meant


def _stems(word: str, prefixes: tuple[str, ...]) -> set[str]:
    return {word, *(word.removeprefix(prefix) for prefix in prefixes)}
