"""The one search: a beam over sequences of numbered tokens, be they words or the answers on a path through a tree."""

from collections.abc import Callable, Sequence

import numpy as np

END = 0
BEAM_WIDTH = 3
_HOPELESS = 0.05
"""A beginning with less than this share of the likeliest one's probability is dropped."""

Tokens = tuple[int, ...]
Following = Callable[[Sequence[Tokens]], Sequence[np.ndarray]]
"""For each beginning, the probability of each token that may come next."""


def beam_search(following: Following, longest: int, width: int = BEAM_WIDTH) -> dict[Tokens, float]:
    """The sequences that ended, without their END, likeliest first."""
    beam: dict[Tokens, float] = {(): 1.0}
    ended: dict[Tokens, float] = {}
    for _ in range(longest + 1):
        extended = [
            (probability * float(chances[token]), start, token)
            for (start, probability), chances in zip(beam.items(), following(list(beam)), strict=True)
            for token in np.argsort(-chances, kind="stable")[:width].tolist()
        ]
        extended.sort(key=lambda option: -option[0])
        least = _HOPELESS * max([extended[0][0], *ended.values()])
        ended |= {start: p for p, start, token in extended if token == END and p > least}
        beam = dict([((*start, token), p) for p, start, token in extended if token != END and p > least][:width])
        if not beam:
            break
    return dict(sorted(ended.items(), key=lambda item: -item[1]))
