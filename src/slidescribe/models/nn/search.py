"""The search for the likeliest reports, whether they are spelled in tokens or in the options of their fields."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from typing import TypeVar, cast

import numpy as np

from slidescribe.models.recipe import Candidate
from slidescribe.reports.report import Report

END = 0
BEAM_WIDTH = 3
_BRANCHES = 8
_MOST_EXPANSIONS = 2_000
_PRUNED_BELOW = 0.05
"""A beam drops a prefix with less than this share of the probability of the best that is no longer."""

Tokens = tuple[int, ...]
Open = TypeVar("Open")


def likeliest_first(
    next_token: Callable[[Tokens], np.ndarray], beam_width: int | None = None
) -> Iterator[tuple[Tokens, float]]:
    """Whole sequences, without their END, and their probabilities. `next_token` is given each prefix."""
    found = _best_first(lambda tokens: tokens[-1:] == (END,), next_token, beam_width)
    return ((tokens[:-1], probability) for tokens, probability in found)


def likeliest_reports(
    after: Callable[[Tokens], Report | Open], chances: Callable[[Open], np.ndarray], beam_width: int | None = None
) -> Iterator[Candidate]:
    """Search over fields. `after` gives the report that some options make, or the next field that is open."""
    found = _best_first(
        lambda path: isinstance(after(path), Report), lambda path: chances(cast("Open", after(path))), beam_width
    )
    return (Candidate(cast("Report", after(path)), probability) for path, probability in found)


def _best_first(
    is_whole: Callable[[Tokens], bool], next_token: Callable[[Tokens], np.ndarray], beam_width: int | None
) -> Iterator[tuple[Tokens, float]]:
    """With `beam_width`, only that many prefixes of each length are extended. That is beam search (Meister, 2020)."""
    frontier: list[tuple[float, int, Tokens]] = [(-1.0, 0, ())]
    pushed, extended, expansions = count(1), defaultdict[int, int](int), 0
    best_of_length: dict[int, float] = {}
    ended: list[tuple[int, float]] = []
    while frontier and expansions < _MOST_EXPANSIONS:
        negated, _, tokens = heapq.heappop(frontier)
        probability, length = -negated, len(tokens)
        if beam_width:
            best = max([best_of_length.setdefault(length, probability), *(p for n, p in ended if n < length)])
            if probability <= _PRUNED_BELOW * best:
                continue
        if is_whole(tokens):
            ended.append((length, probability))
            yield tokens, probability
        elif not beam_width or extended[length] < beam_width:
            extended[length] += 1
            expansions += 1
            chances = next_token(tokens)
            for token in (-chances).argsort(kind="stable")[: beam_width or _BRANCHES].tolist():
                if chance := chances.item(token):
                    heapq.heappush(frontier, (negated * chance, -next(pushed), (*tokens, token)))
