"""The likelihood of training reports, given the network's shared logits."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from slidescribe.models.default.prior import FieldPrior
from slidescribe.reports.report import Report


@dataclass(frozen=True)
class FieldTarget:
    """A report's slots that have more than one option, packed into flat arrays."""

    values: NDArray[np.intp]
    """By slot: the right option."""
    option_cells: NDArray[np.intp]
    """(2, options): each option's slot, and its place among that slot's options."""
    log_prior: NDArray[np.float32]
    logit_cells: NDArray[np.intp]
    """(2, links): the same for the option that each of `logit_ids` adds to."""
    logit_ids: NDArray[np.intp]


def field_target(prior: FieldPrior, outline: Report) -> FieldTarget:
    first, *rest = prior.schema.values(outline)
    steps = [first, *(step for step in rest if len(prior.choice(step[0]).options) > 1)]
    choices = [prior.choice(slot) for slot, _ in steps]
    return FieldTarget(
        values=np.array([c.options.index(value) for c, (_, value) in zip(choices, steps, strict=True)]),
        option_cells=_cells([np.arange(len(choice.options)) for choice in choices]),
        log_prior=np.concatenate([prior.log_prior_without(*step) for step in steps]),
        logit_cells=_cells([choice.owners for choice in choices]),
        logit_ids=np.concatenate([choice.logit_ids for choice in choices]),
    )


def field_loss(logits: Tensor, targets: Sequence[FieldTarget], weights: Sequence[float]) -> Tensor:
    """Each view's weighted mean negative log probability of the outlines, given (views, cases, shared logits)."""
    first_rows = np.cumsum([0, *(len(target.values) for target in targets)])
    columns = 1 + np.concatenate([target.option_cells[1] for target in targets]).max()

    def flat(cells: list[NDArray[np.intp]]) -> NDArray[np.intp]:
        rows, places = np.concatenate(cells, axis=1)
        rows = rows + np.repeat(first_rows[:-1], [part.shape[1] for part in cells])
        numbers: NDArray[np.intp] = rows * columns + places
        return numbers

    def tensor(array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(logits.device)

    log_prior = np.full(first_rows[-1] * columns, -np.inf, np.float32)
    log_prior[flat([target.option_cells for target in targets])] = np.concatenate([t.log_prior for t in targets])
    logit_ids = np.concatenate([case * logits.shape[2] + target.logit_ids for case, target in enumerate(targets)])
    cells = flat([target.logit_cells for target in targets])
    added = logits.flatten(1).index_select(1, tensor(logit_ids))
    scores = tensor(log_prior).expand(len(logits), -1).index_add(1, tensor(cells), added)
    values = tensor(np.concatenate([target.values for target in targets])).repeat(len(logits))
    by_slot = functional.cross_entropy(scores.view(-1, columns), values, reduction="none").view(len(logits), -1)
    return by_slot @ tensor(np.repeat(np.array(weights, np.float32), np.diff(first_rows))) / len(targets)


def _cells(places_by_row: Sequence[NDArray[np.intp]]) -> NDArray[np.intp]:
    rows = np.repeat(np.arange(len(places_by_row)), [len(places) for places in places_by_row])
    return np.stack([rows, np.concatenate(places_by_row)])
