"""The likelihood of a report under a network's evidence, and the search for the likeliest reports."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from slidescribe.models.default.prior import FieldPrior, SlotOptions
from slidescribe.models.default.schema import Slot, SlotKind, SlotValue, UnfilledSlot
from slidescribe.models.recipe import Candidate
from slidescribe.reports.report import Report

_FEWEST_CANDIDATES, _MOST_CANDIDATES = 5, 24
_ENOUGH_PROBABILITY = 0.995
_MOST_EXPANSIONS = 2_000
_OPTIONS_FOLLOWED = 8

Path = tuple[SlotValue, ...]


@dataclass(frozen=True)
class FieldTarget:
    """A report's questions that have more than one option, packed into flat arrays."""

    answers: NDArray[np.intp]
    """By question: the right option."""
    option_cells: NDArray[np.intp]
    """(2, options): each option's question and its place among that question's options."""
    log_prior: NDArray[np.float32]
    logit_cells: NDArray[np.intp]
    """(2, clues): the same for the option that each clue belongs to."""
    logit_ids: NDArray[np.intp]


class FieldDecoder:
    """Evidence is one number a clue. A report's probability is the product of those of its answers."""

    def __init__(self, prior: FieldPrior) -> None:
        self.prior = prior
        self._next: dict[Path, tuple[SlotKind, SlotOptions] | Report] = {}

    def loss(self, evidence: Tensor, targets: Sequence[FieldTarget], weights: Sequence[float]) -> Tensor:
        """The weighted mean negative log probability of training outlines, given (cases, clues) of evidence."""
        first_rows = np.cumsum([0, *(len(target.answers) for target in targets)])
        columns = 1 + np.concatenate([target.option_cells[1] for target in targets]).max()

        def flat(cells: list[NDArray[np.intp]]) -> NDArray[np.intp]:
            rows, places = np.concatenate(cells, axis=1)
            rows = rows + np.repeat(first_rows[:-1], [part.shape[1] for part in cells])
            numbers: NDArray[np.intp] = rows * columns + places
            return numbers

        def tensor(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(evidence.device)

        log_prior = np.full(first_rows[-1] * columns, -np.inf, np.float32)
        log_prior[flat([target.option_cells for target in targets])] = np.concatenate([t.log_prior for t in targets])
        logit_ids = np.concatenate([case * evidence.shape[1] + target.logit_ids for case, target in enumerate(targets)])
        cells = flat([target.logit_cells for target in targets])
        scores = tensor(log_prior).index_add(0, tensor(cells), evidence.flatten().index_select(0, tensor(logit_ids)))
        answers = tensor(np.concatenate([target.answers for target in targets]))
        by_slot = functional.cross_entropy(scores.view(-1, columns), answers, reduction="none")
        return by_slot @ tensor(np.repeat(np.array(weights, np.float32), np.diff(first_rows))) / len(targets)

    def search(self, evidence: NDArray[np.float32], given: Mapping[SlotKind, str | None]) -> list[Candidate]:
        """The likeliest outlines, in order. No answer is final until a whole report has beaten all other beginnings."""
        found: list[Candidate] = []
        covered = 0.0
        for candidate in self._best_first(evidence, given):
            found.append(candidate)
            covered += candidate.probability
            if len(found) >= (_FEWEST_CANDIDATES if covered >= _ENOUGH_PROBABILITY else _MOST_CANDIDATES):
                break
        return found

    def _best_first(self, evidence: NDArray[np.float32], given: Mapping[SlotKind, str | None]) -> Iterator[Candidate]:
        frontier: list[tuple[float, int, Path]] = [(-1.0, 0, ())]
        pushed = 0
        for _ in range(_MOST_EXPANSIONS):
            if not frontier:
                return
            negated, _, path = heapq.heappop(frontier)
            step = self._after(path)
            if isinstance(step, Report):
                yield Candidate(step, -negated)
                continue
            for answer, probability in _branches(step[1], evidence, given.get(step[0])):
                pushed += 1
                heapq.heappush(frontier, (negated * probability, -pushed, (*path, answer)))

    def _after(self, path: Path) -> tuple[SlotKind, SlotOptions] | Report:
        """The next open question, or the finished outline. A path holds only the answers that were in question."""
        if path not in self._next:
            answers = iter(path)

            def ask(slot: Slot) -> SlotValue:
                options = self.prior.choice(slot).options
                for answer in answers if len(options) > 1 else options:
                    return answer
                raise UnfilledSlot(slot)

            try:
                self._next[path] = self.prior.schema.fill(ask)
            except UnfilledSlot as stop:
                self._next[path] = stop.slot.kind, self.prior.choice(stop.slot)
        return self._next[path]

    def target(self, outline: Report) -> FieldTarget:
        first, *rest = self.prior.schema.answers(outline)
        steps = [first, *(step for step in rest if len(self.prior.choice(step[0]).options) > 1)]
        prior = [self.prior.choice(slot) for slot, _ in steps]
        return FieldTarget(
            answers=np.array([c.options.index(answer) for c, (_, answer) in zip(prior, steps, strict=True)]),
            option_cells=_cells([np.arange(len(choice.options)) for choice in prior]),
            log_prior=np.concatenate([self.prior.log_prior_without(*step) for step in steps]),
            logit_cells=_cells([choice.owners for choice in prior]),
            logit_ids=np.concatenate([choice.logit_ids for choice in prior]),
        )


def _cells(places_by_row: Sequence[NDArray[np.intp]]) -> NDArray[np.intp]:
    rows = np.repeat(np.arange(len(places_by_row)), [len(places) for places in places_by_row])
    return np.stack([rows, np.concatenate(places_by_row)])


def _branches(choice: SlotOptions, evidence: NDArray[np.float32], given: str | None) -> list[tuple[SlotValue, float]]:
    if given is not None and given in choice.options:
        return [(given, 1.0)]
    branches = zip(choice.options, choice.probabilities(evidence).tolist(), strict=True)
    return sorted(branches, key=lambda branch: -branch[1])[:_OPTIONS_FOLLOWED]
