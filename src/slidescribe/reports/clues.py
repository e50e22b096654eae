"""How grave wording from outside the vocabulary is, as far as its words tell."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from slidescribe.reports.pieces import Piece
from slidescribe.reports.rows import Clue
from slidescribe.reports.scanning import scan
from slidescribe.reports.vocabulary import Severity, Stance, Vocabulary


class _Gist(NamedTuple):
    clue: Clue | None
    only_a_site: bool
    severity: Severity


def clue_in(text: str, vocabulary: Vocabulary) -> Clue | None:
    """Find the clue that says most about `text`. A negated or doubted word is no clue."""
    return _gist(text, vocabulary).clue


def severity_in(text: str, vocabulary: Vocabulary) -> Severity:
    return _gist(text, vocabulary).severity


def names_only_a_site(text: str, vocabulary: Vocabulary) -> bool:
    """As "left upper lobe" does."""
    return _gist(text, vocabulary).only_a_site


@lru_cache(maxsize=4096)
def _gist(text: str, vocabulary: Vocabulary) -> _Gist:
    pieces = scan(text, vocabulary)
    asserted = _asserted(pieces, vocabulary)
    only_a_site = all(piece.meaning("site", "organ", "procedure") for piece in pieces)
    spaced = _spaced(asserted)
    for ending, clue in _clues_by_ending(vocabulary):
        if ending in spaced:
            return _Gist(clue, only_a_site, clue.severity)
    if only_a_site:
        return _Gist(None, only_a_site, Severity.NON_NEOPLASTIC)
    if term := vocabulary.lexicon.name_of("term", text):
        return _Gist(None, only_a_site, vocabulary.term(term).severity)
    severities = [vocabulary.term(meaning.name).severity for piece in asserted if (meaning := piece.meaning("term"))]
    return _Gist(None, only_a_site, max([Severity.UNKNOWN, *severities]))


@lru_cache(maxsize=16)
def _clues_by_ending(vocabulary: Vocabulary) -> list[tuple[str, Clue]]:
    return [(f"{ending} ", clue) for clue in vocabulary.rows.clue for ending in clue.endings]


def unsettles(pieces: Sequence[Piece], vocabulary: Vocabulary) -> bool:
    """Whether an unknown clause may take back what stands before it: "..., highly improbable"."""
    first, spaced = pieces[0], _spaced(pieces)
    if only_unsettles(pieces, vocabulary) or (first.meaning("after") and len(first.words) > 1):
        return True
    if any(piece.meaning("term", "values") for piece in pieces):
        return False
    cues = _spaced_cues(vocabulary)
    if first.meaning("before"):  # "No evidence of emboli" is about the emboli.
        return len(first.words) == 1 and spaced.startswith(cues)
    return spaced.startswith(cues) or spaced.endswith(cues)


@lru_cache(maxsize=16)
def _spaced_cues(vocabulary: Vocabulary) -> tuple[str, ...]:
    return tuple(f" {cue} " for cue in vocabulary.rows.words["unsettling"])


def only_unsettles(pieces: Sequence[Piece], vocabulary: Vocabulary) -> bool:
    """Whether some words negate or doubt, and do not say what."""
    if all(piece.meaning("before", "after") for piece in pieces):
        return True
    return not pieces[-1].meanings and _spaced(pieces).strip() in vocabulary.rows.words["unsettling"]


def _asserted(pieces: Sequence[Piece], vocabulary: Vocabulary) -> list[Piece]:
    """Drop what follows a negation, and the clause that one ends."""
    kept: list[Piece] = []
    clause_start = 0
    for index, piece in enumerate(pieces):
        if "," in piece.gap.text or piece.meaning("with", "but"):
            clause_start = index
        qualifier = piece.meaning("before", "after")
        if qualifier and vocabulary.qualifiers[qualifier.name].stance is Stance.ABSENT:
            leads = qualifier.role == "before" and piece.words[0].key != "not" and index + 1 < len(pieces)
            return kept if leads else kept[: clause_start if clause_start < index else 0]
        if not piece.meanings and piece.words[0].key in vocabulary.rows.words["unsettling"]:
            return []
        kept.append(piece)
    return kept


def _spaced(pieces: Iterable[Piece]) -> str:
    return f" {' '.join([word.key for piece in pieces for word in piece.words])} "
