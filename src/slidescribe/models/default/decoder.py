"""The search for the likeliest reports, given the network's shared logits."""

from collections.abc import Mapping
from functools import cache

import numpy as np
from numpy.typing import NDArray

from slidescribe.models.default.prior import FieldPrior, SlotOptions
from slidescribe.models.default.schema import Slot, SlotKind, SlotValue, UnfilledSlot
from slidescribe.models.nn.search import Tokens, likeliest_reports
from slidescribe.models.recipe import Candidate
from slidescribe.reports.report import Report

_FEWEST_CANDIDATES, _MOST_CANDIDATES = 5, 24
_ENOUGH_PROBABILITY = 0.995


class FieldDecoder:
    """Autoregressive over slots: a report's probability is the product of those of its slots' values."""

    def __init__(self, prior: FieldPrior) -> None:
        self.prior = prior
        self._after = cache(self._walk)

    def search(self, logits: NDArray[np.float32], given: Mapping[SlotKind, str | None]) -> list[Candidate]:
        """The likeliest outlines, in order, until they cover nearly all the probability."""
        found: list[Candidate] = []
        covered = 0.0

        def chances(step: tuple[SlotKind, SlotOptions]) -> np.ndarray:
            kind, choice = step
            value = given.get(kind)
            if value is not None and value in choice.options:
                return np.array([option == value for option in choice.options], float)
            return choice.probabilities(logits)

        for candidate in likeliest_reports(self._after, chances):
            found.append(candidate)
            covered += candidate.probability
            if len(found) >= (_FEWEST_CANDIDATES if covered >= _ENOUGH_PROBABILITY else _MOST_CANDIDATES):
                break
        return found

    def _walk(self, path: Tokens) -> Report | tuple[SlotKind, SlotOptions]:
        """The outline or the next open slot. A path holds the option of each slot that has more than one."""
        taken = iter(path)

        def choose(slot: Slot) -> SlotValue:
            options = self.prior.choice(slot).options
            for option in taken if len(options) > 1 else range(len(options)):
                return options[option]
            raise UnfilledSlot(slot)

        reached = self.prior.schema.fill(choose)
        return reached if isinstance(reached, Report) else (reached.kind, self.prior.choice(reached))
