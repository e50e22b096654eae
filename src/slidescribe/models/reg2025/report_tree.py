"""The tree of the training reports: organ, then procedure and findings, then each finding's attributes."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from slidescribe.models.default.schema import FieldSchema, Slot, SlotKind, SlotValue, UnfilledSlot
from slidescribe.models.nn.heads import ReportClass
from slidescribe.models.nn.search import BEAM_WIDTH, Tokens, likeliest_reports
from slidescribe.models.recipe import Candidate
from slidescribe.reports.report import Report
from slidescribe.reports.rules import stated
from slidescribe.reports.vocabulary import Vocabulary


class TreeNode(NamedTuple):
    """A slot that training reports fill in more than one way."""

    number: int
    slot: Slot
    options: tuple[SlotValue, ...]


class ReportTree:
    """Sibling attributes are separate nodes, so a path can make a report that training never had."""

    def __init__(self, entries: Sequence[ReportClass], vocabulary: Vocabulary) -> None:
        outlines = {entry.report: stated(entry.report, vocabulary) for entry in entries}
        self._schema = FieldSchema(outlines.values(), vocabulary)
        steps = {report: self._schema.values(outline) for report, outline in outlines.items()}
        seen: dict[Hashable, tuple[Slot, dict[SlotValue, None]]] = {}
        for slot, value in (step for path in steps.values() for step in path):
            seen.setdefault(_place(slot), (slot, {}))[1][value] = None
        self._settled = {place: next(iter(values)) for place, (_, values) in seen.items() if len(values) == 1}
        self._nodes: dict[Hashable, TreeNode] = {}
        for place, (slot, values) in seen.items():
            if len(values) > 1:
                self._nodes[place] = TreeNode(len(self._nodes), slot, tuple(values))
        self.nodes = list(self._nodes.values())
        self.paths = {
            report: [(node, node.options.index(v)) for slot, v in path if (node := self._nodes.get(_place(slot)))]
            for report, path in steps.items()
        }
        """Each training report's nodes, and the option taken at each."""
        self._after = cache(self._follow)

    def search(self, chances: Callable[[TreeNode], np.ndarray]) -> list[Candidate]:
        """The likeliest reports, given the probabilities of each node's options."""
        return list(likeliest_reports(self._after, chances, BEAM_WIDTH))

    def _follow(self, path: Tokens) -> Report | TreeNode:
        options = iter(path)
        return self.walk(lambda _: next(options, None))

    def walk(self, choose: Callable[[TreeNode], int | None]) -> Report | TreeNode:
        """The report that the chosen options lead to, or the first node for which `choose` has none."""

        def value_of(slot: Slot) -> SlotValue:
            if (node := self._nodes.get(_place(slot))) is None:
                return self._settled.get(_place(slot))
            if (option := choose(node)) is None:
                raise UnfilledSlot(slot)
            return node.options[option]

        reached = self._schema.fill(value_of)
        return reached if isinstance(reached, Report) else self._nodes[_place(reached)]


def _place(slot: Slot) -> Hashable:
    is_further_finding = slot.kind is not SlotKind.FINDING and slot.position > 0
    return slot.kind, slot.organ, slot.term, slot.attribute, slot.listed, is_further_finding
