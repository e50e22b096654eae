"""A report as a sequence of slots, each of which depends on the values of those before.

The slots come from the vocabulary's attributes and from what training reports state.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from enum import Enum
from typing import Any, NamedTuple

from slidescribe.reports.report import Finding, Report, Value
from slidescribe.reports.vocabulary import Kind, Vocabulary

SlotValue = int | float | str | None
"""None ends a list, or leaves a field out."""


class SlotKind(Enum):
    ORGAN = "organ"
    PROCEDURE = "procedure"
    FINDING = "finding"
    ATTRIBUTE = "attribute"
    FAVORED = "favored"
    ACCOMPANIMENT = "accompaniment"
    NOTE = "note"

    __hash__ = object.__hash__  # Enum's own is Python code, and slots are looked up all the time.


class Slot(NamedTuple):
    kind: SlotKind
    contexts: tuple[Hashable, ...] = ((),)
    """What is known, from the broadest view to the narrowest. Values seen in the broadest are the options."""
    organ: str | None = None
    term: str | None = None
    attribute: str = ""
    position: int = 0
    """Which of the report's findings it is about."""
    listed: tuple[SlotValue, ...] = ()
    """The values so far, where a list is filled item by item."""


Fill = Callable[[Slot], Any]


class UnfilledSlot(Exception):  # noqa: N818
    """Raised by a `Fill` that has no value for a slot."""

    def __init__(self, slot: Slot) -> None:
        self.slot = slot


class FieldSchema:
    def __init__(self, outlines: Iterable[Report], vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self._most_findings = 0
        self._stated: dict[Hashable, set[str]] = defaultdict(set)
        for report in outlines:
            self._most_findings = max(self._most_findings, len(report.findings))
            self._stated[report.organ].update(dict(report.notes))
            for finding in report.findings:
                self._stated[report.organ, finding.term].update(dict(finding.attributes))
                self._stated[SlotKind.FINDING, finding.term].update(dict(finding.attributes))

    def fill(self, choose: Fill) -> Report | Slot:
        """The report with the values that `choose` gives, or the first slot that it leaves unfilled."""
        try:
            return self._report(choose)
        except UnfilledSlot as stop:
            return stop.slot

    def _report(self, choose: Fill) -> Report:
        organ = choose(Slot(SlotKind.ORGAN))
        procedure = choose(Slot(SlotKind.PROCEDURE, (organ,), organ))
        findings: list[Finding] = []
        while len(findings) < self._most_findings:
            term = choose(finding_slot(organ, procedure, tuple(finding.term for finding in findings)))
            if term is None:
                break
            findings.append(self._finding(Slot(SlotKind.ATTRIBUTE, (), organ, term, position=len(findings)), choose))
        notes: list[tuple[str, Value]] = []
        for name in self._in_order(self._stated.get(organ, ())):
            contexts = ((), organ, (organ, procedure), (organ, procedure, tuple(findings[:1]), tuple(notes)))
            notes += self._attribute(Slot(SlotKind.NOTE, contexts, organ, attribute=name), choose)
        return Report(organ, procedure, tuple(findings), tuple(notes))

    def values(self, outline: Report) -> list[tuple[Slot, SlotValue]]:
        """The slots of a training outline, in order, with their values."""
        steps: list[tuple[Slot, SlotValue]] = []

        def choose(slot: Slot) -> SlotValue:
            steps.append((slot, _value_in(outline, slot)))
            return steps[-1][1]

        self.fill(choose)
        return steps

    def _finding(self, about: Slot, choose: Fill) -> Finding:
        organ, term, role = about.organ, str(about.term), (about.organ, about.term, about.position > 0)
        stated = self._stated.get((organ, term), self._stated[SlotKind.FINDING, term])
        attributes: list[tuple[str, Value]] = []
        for name in self._in_order(stated):
            contexts = ((), term, role, (role, tuple(attributes)))
            attributes += self._attribute(about._replace(contexts=contexts, attribute=name), choose)
        about = about._replace(contexts=(term, role, (role, tuple(attributes))))
        favored = choose(about._replace(kind=SlotKind.FAVORED))
        return Finding(term, tuple(attributes), _items(about._replace(kind=SlotKind.ACCOMPANIMENT), choose), favored)

    def _attribute(self, slot: Slot, choose: Fill) -> list[tuple[str, Value]]:
        is_set = self.vocabulary.attribute(slot.attribute).kind is Kind.SET
        value = (_items(slot, choose) or None) if is_set else choose(slot)
        return [] if value is None else [(slot.attribute, value)]

    def _in_order(self, names: Iterable[str]) -> list[str]:
        """As the vocabulary lists them, but quantities last: whether one is stated depends on the grades."""
        rows = [row for row in self.vocabulary.attributes.values() if row.name in names]
        return [row.name for row in sorted(rows, key=lambda row: row.kind is Kind.QUANTITY)]


def finding_slot(organ: str | None, procedure: str | None, earlier: tuple[str, ...]) -> Slot:
    contexts = (organ, (organ, bool(earlier)), (organ, earlier[-1:]), (organ, earlier, procedure))
    return Slot(SlotKind.FINDING, contexts, organ, position=len(earlier), listed=earlier)


def _items(slot: Slot, choose: Fill) -> tuple[str, ...]:
    broadest, *narrower = slot.contexts
    items: tuple[str, ...] = ()
    while True:
        contexts = (broadest, *((context, items) for context in narrower))
        item = choose(slot._replace(contexts=contexts, listed=items))
        if item is None:
            return items
        items += (item,)


def _value_in(report: Report, slot: Slot) -> SlotValue:
    value: Value | None
    match slot.kind:
        case SlotKind.ORGAN:
            value = report.organ
        case SlotKind.PROCEDURE:
            value = report.procedure
        case SlotKind.FINDING:
            value = tuple(finding.term for finding in report.findings)
        case SlotKind.NOTE:
            value = dict(report.notes).get(slot.attribute)
        case SlotKind.ATTRIBUTE:
            value = report.findings[slot.position].get(slot.attribute)
        case SlotKind.FAVORED:
            value = report.findings[slot.position].favored
        case SlotKind.ACCOMPANIMENT:
            value = report.findings[slot.position].accompanied_by
    return next(iter(value[len(slot.listed) :]), None) if isinstance(value, tuple) else value
