"""Spelling correction: a misspelt word is corrected where only one reading is possible."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.vocabulary.lexicon import Meaning

_SHORTEST = 5
"""Shorter words are abbreviations (LSIL, HSIL) or small words that carry much meaning (no, not, with)."""
_SHORTEST_FOR_TWO_EDITS = 9
_SHORTEST_ALONE_FOR_A_WRONG_LETTER = 8
_SHORTEST_ALONE_FOR_TWO_EDITS = 12
_LONGEST = 30
_SCANNED_ALIKE = (
    ("m", "in"),
    ("m", "rn"),
    ("rn", "m"),
    ("n", "ri"),
    ("ivl", "m"),
    ("cl", "d"),
    ("d", "ci"),
    ("f", "ti"),
)
"""What text recognition sees, and what was printed."""
_LETTERS_AN_EDIT = 5
_SHORTEST_ANCHOR = 4
_SHORTEST_CUT_OFF = 8
_MOST_ANCHOR_EDITS = 3
_SHORTEST_GARBLED_HEADING = 8
_MARK = r"[!-&(-+.:-@\[-`{-~](?:(?<=[!|]) )?"
_MARK_IN_A_WORD = re.compile(rf"{_MARK}(?=[A-Za-z])")
_BROKEN_WORD = re.compile(rf"[A-Za-z]+(?:{_MARK}[A-Za-z]+)+")
_LETTERS = re.compile("[a-z]+")
_STRAY_MARK = re.compile(r"[A-Za-z][^A-Za-z /-][A-Za-z]")


def corrected(word: str, vocabulary: Vocabulary) -> str | None:
    """Give the vocabulary's word that was meant, or None. `word` is in lower case."""
    lexicon = vocabulary.lexicon
    if not _SHORTEST_ANCHOR <= len(word) <= _LONGEST or word in lexicon.words or word in lexicon.keys:
        return None
    if not word.isalpha():
        return None
    return (_nearest_word(word, vocabulary) if len(word) >= _SHORTEST else None) or _nearest_anchor(word, vocabulary)


def with_broken_words_joined(text: str, vocabulary: Vocabulary) -> str:
    """Put a letter for each stray mark inside an anchor word, so that "CARC)NOMA" is one misspelt word."""
    pieces, done, seen = [], 0, 0
    for mark in _MARK_IN_A_WORD.finditer(text):
        start = mark.start()
        while start > seen and text[start - 1].isalpha():
            start -= 1
        if start >= seen and (word := _BROKEN_WORD.match(text, start)):
            seen = word.end()
            if len(word[0]) <= _LONGEST and (joined := _joined(word[0], vocabulary)):
                pieces += [text[done:start], joined]
                done = seen
    return "".join([*pieces, text[done:]])


@lru_cache(maxsize=8192)
def _joined(broken: str, vocabulary: Vocabulary) -> str | None:
    joined = _MARK_IN_A_WORD.sub(lambda mark: "x" * len(mark[0]), broken)
    has_a_word = any(
        len(piece) > _SHORTEST and piece in vocabulary.lexicon.words for piece in _LETTERS.findall(broken.lower())
    )
    return (
        joined if not has_a_word and len(joined) > _SHORTEST and _nearest_anchor(joined.lower(), vocabulary) else None
    )


def _nearest_anchor(word: str, vocabulary: Vocabulary) -> str | None:
    """Find the anchor word that a scan garbled, or cut off at the edge of its page."""
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    classes, anchors = vocabulary.rows.words, _anchors(vocabulary)
    near = process.extractOne(_as_scanned(word), anchors.keys(), scorer=OSA.distance, score_cutoff=_MOST_ANCHOR_EDITS)
    meant = anchors[near[0]] if near and near[1] <= _edits_allowed(anchors[near[0]]) else None
    if not meant and len(word) >= _SHORTEST_CUT_OFF:
        meant = next((anchor for anchor in classes["anchor"] if anchor.startswith(word)), None)
    if not meant or word in classes["real"] or meant in _stems(word, classes["prefix"]) - {word}:
        return None
    return meant if _suffix(word, classes["suffix"]) in ("", _suffix(meant, classes["suffix"])) else None


def _edits_allowed(anchor: str) -> int:
    return 1 if len(anchor) <= _SHORTEST else 2 if len(anchor) <= _SHORTEST_ALONE_FOR_TWO_EDITS else _MOST_ANCHOR_EDITS


@lru_cache(maxsize=16)
def _anchors(vocabulary: Vocabulary) -> dict[str, str]:
    return {form: anchor for anchor in vocabulary.rows.words["anchor"] for form in (anchor, _as_scanned(anchor))}


def _as_scanned(word: str) -> str:
    return word.replace("rn", "m").replace("cl", "ci").replace("rd", "rci")


def _nearest_word(word: str, vocabulary: Vocabulary) -> str | None:
    lexicon, classes = vocabulary.lexicon, vocabulary.rows.words
    if not word.isascii() and (bare := _without_accents(word)) in lexicon.correctable:
        return bare
    if meant := next((printed for printed in _as_printed(word) if printed in lexicon.correctable), None):
        return meant
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    edits = 1 if len(word) < _SHORTEST_FOR_TWO_EDITS else 2
    near = _candidates(vocabulary, len(word), edits, word[0], word[-1])
    matches = process.extract(word, near, scorer=OSA.distance, score_cutoff=edits, limit=None)
    nearest = sorted(match[0] for match in matches if match[1] == matches[0][1])
    if len({match.removesuffix("s") for match in nearest}) != 1:
        return None
    meant = nearest[0]
    if (
        meant not in lexicon.correctable
        or len(meant) < _SHORTEST
        or (meant in classes["dangling"] and meant != "without")
    ):
        return None
    differs_by_prefix = _stems(word, classes["prefix"]) & _stems(meant, classes["prefix"])
    differs_by_suffix = _suffix(word, classes["suffix"]) not in ("", _suffix(meant, classes["suffix"]))
    return None if differs_by_prefix or differs_by_suffix else meant


@lru_cache(maxsize=4096)
def corrected_phrase(garbled: str, ending: str, name: str, vocabulary: Vocabulary) -> Meaning | None:
    """Give the one term whose key is near to `garbled` and `ending` together, and which is as grave as `name`."""
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    edits = min(len(garbled) // _LETTERS_AN_EDIT, 3)
    if (
        not edits
        or garbled in vocabulary.rows.words["real"]
        or _stems(garbled, vocabulary.rows.words["prefix"]) != {garbled}
    ):
        return None
    near = process.extract(garbled, _beginnings_of(ending, vocabulary), scorer=OSA.distance, score_cutoff=edits)
    terms = {vocabulary.lexicon.senses(key + ending).term for key, distance, _ in near if distance == near[0][1]}
    meant = terms.pop() if len(terms) == 1 else None
    return meant if meant and meant.name != name and vocabulary.is_a(meant.name, name) else None


@lru_cache(maxsize=256)
def _beginnings_of(ending: str, vocabulary: Vocabulary) -> list[str]:
    return sorted([before.rpartition("\n")[2] for before in _keys_as_lines(vocabulary).split(f"{ending}\n")[:-1]])


@lru_cache(maxsize=16)
def _keys_as_lines(vocabulary: Vocabulary) -> str:
    return "\n".join([*vocabulary.lexicon.keys, ""])


def nearest_headings(label: str, headings: Callable[[int], Sequence[str]], vocabulary: Vocabulary) -> list[str]:
    """List the keys that a label may be, of the `headings` of about its length. "Expression" is only itself."""
    words = _LETTERS.findall(label.lower())
    is_known = all(word in vocabulary.lexicon.words or word in vocabulary.rows.spellings for word in words)
    if is_known or len(key := "".join(words)) < _SHORTEST_GARBLED_HEADING:
        return []
    from rapidfuzz import process
    from rapidfuzz.distance import OSA

    edits = 1 + (len(key) >= _SHORTEST_ALONE_FOR_TWO_EDITS or _STRAY_MARK.search(label) is not None)
    near = process.extract(key, headings(len(key)), scorer=OSA.distance, score_cutoff=edits)
    return [heading for heading, distance, _ in near if distance == near[0][1]]


def is_safe_alone(word: str, meant: str) -> bool:
    """Whether a correction is safe outside a longer phrase. "Cancel" and "dysphagia" are words too."""
    from rapidfuzz.distance import OSA

    if OSA.distance(word, meant) > 1:
        is_misscanned = len(word) >= _SHORTEST_FOR_TWO_EDITS and meant in _as_printed(word)
        return is_misscanned or len(word) >= _SHORTEST_ALONE_FOR_TWO_EDITS
    a_wrong_letter = len(word) == len(meant) and sorted(word) != sorted(meant)
    return len(word) >= _SHORTEST_ALONE_FOR_A_WRONG_LETTER or not a_wrong_letter


@lru_cache(maxsize=8192)
def _candidates(vocabulary: Vocabulary, length: int, edits: int, first: str, last: str) -> list[str]:
    """List the words of about this length that start or end alike. Errors at both ends are not corrected."""
    by_end = _by_length_and_end(vocabulary)
    lengths = range(length - edits, length + edits + 1)
    return [word for one in lengths for end in (f"{first}-", f"-{last}") for word in by_end.get((one, end), ())]


@lru_cache(maxsize=16)
def _by_length_and_end(vocabulary: Vocabulary) -> dict[tuple[int, str], list[str]]:
    by_end = defaultdict(list)
    for word in sorted({*vocabulary.lexicon.words, *vocabulary.rows.words["real"]}):
        by_end[len(word), f"{word[0]}-"].append(word)
        by_end[len(word), f"-{word[-1]}"].append(word)
    return by_end


def _as_printed(word: str) -> Iterator[str]:
    for seen, printed in _SCANNED_ALIKE if len(word) > _SHORTEST else ():
        for match in re.finditer(seen, word) if seen in word else ():
            yield word[: match.start()] + printed + word[match.end() :]


def _without_accents(word: str) -> str:
    return "".join(letter for letter in unicodedata.normalize("NFD", word) if not unicodedata.combining(letter))


def _stems(word: str, prefixes: tuple[str, ...]) -> set[str]:
    return {word, *(word.removeprefix(prefix) for prefix in prefixes)}


def _suffix(word: str, suffixes: tuple[str, ...]) -> str:
    return max(filter(word.endswith, suffixes), key=len, default="")
