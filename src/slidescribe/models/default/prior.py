"""Each slot's options, their prior from the training reports, and the shared logits that add to their scores.

An option's score is its log prior plus a sum of logits that other options share: every adenocarcinoma has the logit
"adenocarcinoma", whatever the organ, and grade 3 has the logits "above 1" and "above 2".
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from slidescribe.models.default.schema import FieldSchema, Slot, SlotKind, SlotValue, finding_slot
from slidescribe.reports.report import Report
from slidescribe.reports.vocabulary import Kind, Vocabulary

_SMALLEST_PRIOR = 1e-4
_SHARED_TERMS = 0.8


@dataclass(frozen=True)
class SlotOptions:
    options: tuple[SlotValue, ...]
    log_prior: NDArray[np.float32]
    logit_ids: NDArray[np.intp]
    """The shared logits of all options, one option after another."""
    owners: NDArray[np.intp]
    """The option that each of `logit_ids` belongs to."""

    def probabilities(self, logits: NDArray[np.float32]) -> NDArray[np.float64]:
        scores = self.log_prior + np.bincount(self.owners, logits[self.logit_ids], len(self.options))
        probabilities: NDArray[np.float64] = np.exp(scores - np.logaddexp.reduce(scores))
        return probabilities

    def summed(self, by_logit: NDArray[np.float32]) -> NDArray[np.float32]:
        """(logits, n) to (options, n): the sum of each option's rows."""
        ownership = np.equal.outer(np.arange(len(self.options)), self.owners).astype(np.float32)
        return ownership @ by_logit[self.logit_ids]


class FieldPrior:
    def __init__(self, outlines: Mapping[Report, int], vocabulary: Vocabulary) -> None:
        """`outlines` counts the training reports. The same outlines in the same order number the logits alike."""
        self.schema, self._vocabulary = FieldSchema(outlines, vocabulary), vocabulary
        self.logit_numbers: dict[Hashable, int] = {}
        self._counts: dict[Hashable, Counter[SlotValue]] = defaultdict(Counter)
        self._repeated: set[SlotValue] = set()
        self._choices: dict[Slot, SlotOptions] = {}
        steps: Counter[tuple[Slot, SlotValue]] = Counter()
        for outline, count in outlines.items():
            for step in self.schema.values(outline):
                steps[step] += count
        for (slot, value), count in steps.items():
            for key in _keys(slot):
                self._counts[key][value] += count
            for logit in self._logit_keys(slot, value):
                self.logit_numbers.setdefault(logit, len(self.logit_numbers))
            if value in slot.listed:
                self._repeated.add(value)
        self._terms = _terms_by_organ(outlines)

    def choice(self, slot: Slot) -> SlotOptions:
        if slot not in self._choices:
            options = self._options(slot)
            links = [
                (self.logit_numbers[logit], owner)
                for owner, option in enumerate(options)
                for logit in self._logit_keys(slot, option)
                if logit in self.logit_numbers
            ]
            logit_ids, owners = np.array(links, np.intp).reshape(-1, 2).T
            self._choices[slot] = SlotOptions(options, self._log_prior(slot, options), logit_ids, owners)
        return self._choices[slot]

    def log_prior_without(self, slot: Slot, value: SlotValue) -> NDArray[np.float32]:
        """The leave-one-out prior, so that a training case's own count does not explain its label."""
        return self._log_prior(slot, self.choice(slot).options, Counter([value]))

    def finding_slots(self, organ: str | None, term: str) -> list[Slot]:
        """The slots in which an organ's term is an option: as the first finding, and as one that follows another."""
        if term not in self._terms.get(organ, ()):
            return []
        follows = self._counts[SlotKind.FINDING, "", 1, (organ, True)][term] > 0
        return [finding_slot(organ, None, earlier) for earlier in [(), ("",)][: 1 + follows]]

    def _options(self, slot: Slot) -> tuple[SlotValue, ...]:
        if slot.kind is SlotKind.FINDING:
            terms = [term for term in self._terms[slot.organ] if term not in slot.listed or term in self._repeated]
            return (*terms, None) if slot.listed else tuple(terms)
        seen = tuple(self._counts[next(_keys(slot))])
        # A set is listed in sorted order, so that each has one way to be reached.
        after = str(slot.listed[-1]) if slot.listed else ""
        return tuple(value for value in seen if value is None or str(value) > after)

    def _log_prior(
        self, slot: Slot, options: tuple[SlotValue, ...], without: Counter[SlotValue] | None = None
    ) -> NDArray[np.float32]:
        """Witten-Bell smoothing: each narrower context refines the last, as far as its counts can be trusted."""
        smoothed, last_total = np.full(len(options), 1 / len(options)), 0
        for key in _keys(slot):
            seen = self._counts[key] - without if without else self._counts[key]
            counts = np.array([seen[option] for option in options])
            total, kinds = counts.sum(), np.count_nonzero(counts)
            if total not in (0, last_total):
                smoothed, last_total = (counts + kinds * smoothed) / (total + kinds), total
        log_prior: NDArray[np.float32] = np.log(smoothed + _SMALLEST_PRIOR, dtype=np.float32)
        return log_prior

    def _logit_keys(self, slot: Slot, value: SlotValue) -> Iterator[Hashable]:
        if slot.kind in (SlotKind.ORGAN, SlotKind.PROCEDURE):
            yield slot.kind, value
        elif value is None:
            yield slot.kind, slot.attribute, "ends" if slot.listed else "lacks"
        elif slot.attribute:
            yield slot.attribute, value
            yield slot.attribute, value, slot.term
            row = self._vocabulary.attribute(slot.attribute)
            if row.kind is Kind.ORDINAL and isinstance(value, int | str):
                yield from ((row.name, "above", lower) for lower in row.values[: row.values.index(value)])
        else:
            term = str(value)
            yield "term", term
            if slot.kind is SlotKind.FINDING and not slot.position:
                yield "leads", slot.organ, term
                yield "severity", self._vocabulary.term(term, slot.organ).severity
                yield from (("term", broader) for broader in self._vocabulary.ancestors(term, slot.organ))
            else:
                yield slot.kind, term


def _keys(slot: Slot) -> Iterator[Hashable]:
    return ((slot.kind, slot.attribute, *level) for level in enumerate(slot.contexts))


def _terms_by_organ(outlines: Mapping[Report, int]) -> dict[str | None, list[str]]:
    """An organ's own terms, and those of any organ that has nearly all its diagnoses, as the colon has the rectum's."""
    own: dict[str | None, Counter[str]] = defaultdict(Counter)
    for outline, count in outlines.items():
        own[outline.organ].update({finding.term: count for finding in outline.findings})

    def similar(terms: Counter[str]) -> Iterator[Counter[str]]:
        needed = _SHARED_TERMS * terms.total()
        return (others for others in own.values() if sum(terms[term] for term in others) >= needed)

    return {organ: sorted({term for others in similar(terms) for term in others}) for organ, terms in own.items()}
