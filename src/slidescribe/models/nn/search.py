"""The search for the likeliest reports, whether they are spelled in tokens or in the options of their fields."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import count
from typing import TypeVar

import numpy as np

from slidescribe.models.recipe import Candidate
from slidescribe.reports.report import Report

END = 0
BEAM_WIDTH = 3
_BRANCHES = 8
_MOST_EXPANSIONS = 2_000
_PRUNED_BELOW = 0.05
"""A beam drops a prefix with less than this share of the probability of the best that is no longer."""

_ENDS, _GOES_ON = np.ones(1), np.zeros(1)
"""The probability of END."""

Tokens = tuple[int, ...]
Open = TypeVar("Open")


def likeliest_first(
    next_token: Callable[[Tokens], np.ndarray], beam_width: int | None = None
) -> Iterator[tuple[Tokens, float]]:
    """Whole sequences, without their END, and their probabilities. `next_token` gives the distribution after a prefix.

    This is best-first search. With `beam_width`, it extends only that many prefixes of each length, and so finds what
    beam search does (Meister et al., 2020).
    """
    frontier: list[tuple[float, int, Tokens]] = [(-1.0, 0, ())]
    pushed, extended = count(1), Counter[int]()
    best_of_length: dict[int, float] = {}
    ended: list[tuple[int, float]] = []
    while frontier and extended.total() < _MOST_EXPANSIONS:
        negated, _, tokens = heapq.heappop(frontier)
        probability, length = -negated, len(tokens)
        if beam_width:
            best = max([best_of_length.setdefault(length, probability), *(p for n, p in ended if n < length)])
            if probability <= _PRUNED_BELOW * best:
                continue
        if tokens[-1:] == (END,):
            ended.append((length, probability))
            yield tokens[:-1], probability
        elif not beam_width or extended[length] < beam_width:
            extended[length] += 1
            chances = next_token(tokens)
            likeliest = (-chances).argsort(kind="stable")[: beam_width or _BRANCHES]
            for token, chance in zip(likeliest.tolist(), chances[likeliest].tolist(), strict=True):
                if chance:
                    heapq.heappush(frontier, (negated * chance, -next(pushed), (*tokens, token)))


def likeliest_reports(
    after: Callable[[Tokens], Report | Open], chances: Callable[[Open], np.ndarray], beam_width: int | None = None
) -> Iterator[Candidate]:
    """Search over fields. `after` gives the report that some options make, or the next field that is open."""

    def reached(tokens: Tokens) -> Report | Open:
        return after(tuple([token - 1 for token in tokens]))

    def next_token(tokens: Tokens) -> np.ndarray:
        return _ENDS if isinstance(step := reached(tokens), Report) else np.concatenate([_GOES_ON, chances(step)])

    for tokens, probability in likeliest_first(next_token, beam_width):
        if isinstance(report := reached(tokens), Report):
            yield Candidate(report, probability)
