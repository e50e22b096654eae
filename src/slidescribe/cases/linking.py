"""Which cases are one person's, by the tables' cells and the slides' names together."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple


class Clue(NamedTuple):
    """What is known of one case's patient, as keys to match by."""

    stated: str
    """Empty where its rows say nothing."""
    implied: str
    """By its name."""
    is_both: bool
    """A `case_id` may number specimens, so the name counts beside it."""


def patient_keys(clues: Sequence[Clue]) -> list[str]:
    """A key for each, which one person's cases share."""
    stated = defaultdict(set)
    for clue in clues:
        if clue.stated:
            stated[clue.implied].add(clue.stated)
    links = [(clue.stated, clue.implied) for clue in clues if clue.stated and clue.is_both]
    # An empty cell must not part a case from the others of its barcode or slide.
    unstated = (clue.implied for clue in clues if not clue.stated and len(stated.get(clue.implied, ())) == 1)
    links += [(other, implied) for implied in unstated for other in stated[implied]]
    leader_of = leaders(links)
    return [leader_of.get(key := clue.stated or clue.implied, key) for clue in clues]


def leaders(links: Iterable[tuple[str, str]]) -> dict[str, str]:
    """For each key, one that stands for all that chains of links join to it."""
    above: dict[str, str] = {}

    def leader(key: str) -> str:
        while above.setdefault(key, key) != key:
            above[key] = key = above[above[key]]
        return key

    for one, other in links:
        above[leader(other)] = leader(one)
    return {key: leader(key) for key in above}
